/* Memory on the host and the device. Every function exits with a message when it fails. */
#ifndef HIP_BENCH_ALLOCATION_H
#define HIP_BENCH_ALLOCATION_H

#include <stddef.h>

#include "onnx-to-hip/runtime.h"

void require(rt_context *context, rt_status status);
/* Zeroed. */
void *allocate(size_t bytes);
void *upload(rt_context *context, const void *host, uint64_t bytes);

#endif
