/* Lets a profile see each operator call of a run. */
#ifndef RUNTIME_CORE_OBSERVER_H
#define RUNTIME_CORE_OBSERVER_H

#include "context.h"

/* The call's arguments are the rt_NAME_args of the same name. */
typedef enum rt_call_kind {
  RT_CALL_qmoe,
  RT_CALL_matmul_nbits,
  RT_CALL_attention,
  RT_CALL_norm,
  RT_CALL_map,
  RT_CALL_axis,
  RT_CALL_gather,
  RT_CALL_dense,
  RT_CALL_fill,
  RT_CALL_copy,
} rt_call_kind;

typedef struct rt_copy_args {
  const char *name; /* Of the output. */
  uint64_t bytes;
} rt_copy_args;

typedef struct rt_observer {
  /* The call's checks have passed, and its work is enqueued. */
  rt_status (*after_call)(struct rt_observer *observer, rt_call_kind kind, const void *args);
} rt_observer;

/* The last step of every operator, whose status it takes and passes on. */
static inline rt_status rt_end_call(rt_context *context, rt_status status, rt_call_kind kind,
                                    const void *args) {
  if (!context->observer || context->dry_run || status != RT_OK) return status;
  return context->observer->after_call(context->observer, kind, args);
}

#endif
