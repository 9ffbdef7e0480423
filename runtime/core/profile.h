/* Timing for our own tools. libruntime exports it under a private version, with no promise. */
#ifndef RUNTIME_CORE_PROFILE_H
#define RUNTIME_CORE_PROFILE_H

#include "onnx-to-hip/runtime.h"

typedef struct rt_call {
  const char *name; /* The node's, which lives as long as its program. Never NULL. */
  const char *operation;
  int64_t bytes; /* Of the operands that it reads and writes, each byte once. */
  double microseconds;
} rt_call;

typedef struct rt_profile {
  rt_call *calls; /* In their order. The caller frees them, after a failure too. */
  int32_t count;
} rt_profile;

/* The median time of work, after a run to warm up. Work may only enqueue on the context; a back end
 * that has graphs captures it once and times replays. */
rt_status rt_private_time(rt_context *context, rt_status (*work)(void *argument), void *argument,
                          int32_t runs, double *median_microseconds);

/* Gives each operator call of work its median time over some runs, after one that counts the bytes
 * and warms up. Work has run before, only enqueues, and makes the same calls each time. */
rt_status rt_private_profile(rt_context *context, rt_status (*work)(void *argument), void *argument,
                             int32_t runs, rt_profile *profile);

/* Sets a call's bytes, which start as those of its operands, and may refine its operation. Where
 * they depend on a tensor's values, it waits for the device and reads them. */
typedef rt_status rt_traffic(rt_context *context, const void *args, rt_call *call);

/* The last step of a call that has been enqueued while the context has an observer. */
rt_status rt_observe_call(rt_context *context, const char *name, const char *operation,
                          rt_traffic *traffic, const void *args);

#endif
