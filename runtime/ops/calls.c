/* The exported function of each call, which hands its own copy of the arguments on. */
#include "base/sized_struct.h"
#include "operands.h"

#define OWN_CALL(op, symbol, label, bytes, traffic)                                                \
  rt_status symbol(rt_context *context, const rt_##op##_args *args) {                              \
    RT_TRY(rt_context_check(context));                                                             \
    rt_##op##_args own;                                                                            \
    RT_TRY(rt_read_sized(&context->error, "rt_" #op "_args", args, bytes, &own, sizeof own));      \
    rt_status status = rt_enqueue_##op(context, &own);                                             \
    if (status == RT_OK && context->observer)                                                      \
      status = rt_observe_call(context, own.name, label, rt_traffic_of_##traffic, &own);           \
    return rt_locate(&context->error, status, own.name);                                           \
  }
#include "tables/calls.def"
