/* Profiles for our own tools. libruntime exports this under a private version, with no promise. */
#ifndef RUNTIME_OPS_PROFILE_H
#define RUNTIME_OPS_PROFILE_H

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

/* Gives each operator call of work its median time over some runs, after one that counts the bytes
 * and warms up. Work has run before, only enqueues, and makes the same calls each time. */
rt_status rt_private_profile(rt_context *context, rt_status (*work)(void *argument), void *argument,
                             int32_t runs, rt_profile *profile);

#endif
