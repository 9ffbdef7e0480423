#include "profile.h"

#include <stdlib.h>

#include "base/median.h"
#include "checks.h"
#include "context.h"

typedef struct rt_observer {
  rt_context *context;
  rt_work *work;
  void *argument;
  rt_profile *profile;
  int32_t room;        /* For calls. */
  rt_lap_clock *clock; /* NULL while they are being listed. */
} profiler;

rt_status rt_observe_call(rt_context *context, const char *name, const char *operation,
                          rt_traffic *traffic, const void *args) {
  profiler *own = context->observer;
  if (context->dry_run) return RT_OK;
  if (own->clock) return own->clock->end_lap(own->clock);
  rt_profile *profile = own->profile;
  if (profile->count == own->room) {
    own->room = 2 * own->room + 16;
    rt_call *calls = realloc(profile->calls, (size_t)own->room * sizeof *calls);
    if (!calls) return rt_out_of_host_memory(&context->error);
    profile->calls = calls;
  }
  rt_call *call = &profile->calls[profile->count++];
  *call = (rt_call){name ? name : "", operation, .bytes = context->operand_bytes};
  return traffic ? traffic(context, args, call) : RT_OK;
}

static rt_status run_observed(profiler *own) {
  own->context->observer = own;
  const rt_status status = own->work(own->argument);
  own->context->observer = NULL;
  return status;
}

static rt_status run_laps(void *argument, rt_lap_clock *clock) {
  profiler *own = argument;
  own->clock = clock;
  return clock ? run_observed(own) : own->work(own->argument);
}

static rt_status time_calls(profiler *own, int32_t runs, bool whole) {
  rt_context *context = own->context;
  rt_profile *profile = own->profile;
  RT_TRY(rt_check_range(&context->error, "the count of runs", runs, 1, INT32_MAX));
  double *times = calloc((size_t)profile->count * (size_t)runs, sizeof *times);
  if (!times) return rt_out_of_host_memory(&context->error);
  const rt_laps laps = {run_laps, own, profile->count, runs, times, whole};
  const rt_status status = context->backend->time_laps(context->device, &laps);
  for (int32_t i = 0; i < profile->count; i++)
    profile->calls[i].microseconds = rt_median(rt_lap_time(&laps, i, 0), runs);
  free(times);
  return status;
}

rt_status rt_private_time(rt_context *context, rt_status (*work)(void *argument), void *argument,
                          int32_t runs, double *median_microseconds) {
  RT_TRY(rt_context_check(context));
  RT_TRY(rt_wait_after(context, work(argument)));
  rt_call all = {0};
  profiler own = {context, work, argument, .profile = &(rt_profile){&all, 1}};
  RT_TRY(time_calls(&own, runs, true));
  *median_microseconds = all.microseconds;
  return RT_OK;
}

rt_status rt_private_profile(rt_context *context, rt_status (*work)(void *argument), void *argument,
                             int32_t runs, rt_profile *profile) {
  *profile = (rt_profile){0};
  RT_TRY(rt_context_check(context));
  profiler own = {context, work, argument, .profile = profile};
  RT_TRY(rt_wait_after(context, run_observed(&own)));
  return profile->count ? time_calls(&own, runs, false) : RT_OK;
}
