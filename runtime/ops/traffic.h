/* The bytes that an operator call has to move. Scratch memory and second readings do not count. */
#ifndef RUNTIME_OPS_TRAFFIC_H
#define RUNTIME_OPS_TRAFFIC_H

#include "core/observer.h"
#include "profile.h"

/* Fills in all but the time. Where the bytes depend on a tensor's values, it waits for the device
 * and reads them, so it must come before the next call is enqueued. */
rt_status rt_describe_call(rt_context *context, rt_call_kind kind, const void *args, rt_call *call);

#endif
