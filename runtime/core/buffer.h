/* Device memory that grows to the largest size asked of it. */
#ifndef RUNTIME_CORE_BUFFER_H
#define RUNTIME_CORE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

#include "onnx-to-hip/runtime.h"

/* Starts zeroed. */
typedef struct rt_buffer {
  void *data;
  size_t bytes;
  bool captured;              /* A caller's graph may point at data, so growing keeps it. */
  struct rt_buffer *outgrown; /* Those kept for that reason. */
} rt_buffer;

/* Call before every use, also when the size is known to fit. Growing loses the contents. */
rt_status rt_buffer_reserve(rt_context *context, rt_buffer *buffer, size_t bytes);
void rt_buffer_release(rt_context *context, rt_buffer *buffer);

#endif
