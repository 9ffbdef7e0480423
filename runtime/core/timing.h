/* Timing for our own tools. libruntime exports it under a private version, with no promise. */
#ifndef RUNTIME_CORE_TIMING_H
#define RUNTIME_CORE_TIMING_H

#include "onnx-to-hip/runtime.h"

/* The median of count timings of work, after a run to warm up. Work may only enqueue on the
 * context; a back end that has graphs captures it once and times replays. */
rt_status rt_private_time(rt_context *context, rt_status (*work)(void *argument), void *argument,
                          int32_t count, double *median_microseconds);

#endif
