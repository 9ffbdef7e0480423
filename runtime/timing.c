#include "timing.h"

#include <stdlib.h>

#include "checks.h"
#include "context.h"

static int ascending(const void *left, const void *right) {
  const double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

rt_status rt_private_time(rt_context *context, rt_status (*work)(void *argument), void *argument,
                          int32_t count, double *median_microseconds) {
  RT_TRY(rt_context_check(context));
  RT_TRY(rt_check_range(&context->error, "the count of timings", count, 1, INT32_MAX));
  RT_TRY(work(argument));
  RT_TRY(rt_context_synchronize(context));
  double *times = calloc((size_t)count, sizeof *times);
  if (!times) return rt_fail(&context->error, RT_OUT_OF_MEMORY, "out of host memory");
  const rt_status status = context->backend->time(context->device, work, argument, count, times);
  qsort(times, (size_t)count, sizeof *times, ascending);
  *median_microseconds = (times[(count - 1) / 2] + times[count / 2]) / 2;
  free(times);
  return status;
}
