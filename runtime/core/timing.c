#include "timing.h"

#include <stdlib.h>

#include "base/median.h"
#include "checks.h"
#include "context.h"

rt_status rt_private_time(rt_context *context, rt_status (*work)(void *argument), void *argument,
                          int32_t count, double *median_microseconds) {
  RT_TRY(rt_context_check(context));
  RT_TRY(rt_check_range(&context->error, "the count of timings", count, 1, INT32_MAX));
  RT_TRY(work(argument));
  RT_TRY(rt_context_synchronize(context));
  double *times = calloc((size_t)count, sizeof *times);
  if (!times) return rt_out_of_host_memory(&context->error);
  const rt_status status = context->backend->time(context->device, work, argument, count, times);
  *median_microseconds = rt_median(times, count);
  free(times);
  return status;
}
