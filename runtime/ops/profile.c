#include "profile.h"

#include <stdlib.h>

#include "base/median.h"
#include "core/checks.h"
#include "traffic.h"

typedef struct profiler {
  rt_observer observer; /* First, so that its function can find the rest. */
  rt_context *context;
  rt_work *work;
  void *argument;
  rt_profile *profile;
  int32_t room; /* For calls. */
  rt_lap_clock *clock;
} profiler;

static rt_status list_call(rt_observer *observer, rt_call_kind kind, const void *args) {
  profiler *own = (profiler *)observer;
  rt_profile *profile = own->profile;
  if (profile->count == own->room) {
    own->room = 2 * own->room + 16;
    rt_call *calls = realloc(profile->calls, (size_t)own->room * sizeof *calls);
    if (!calls) return rt_out_of_host_memory(&own->context->error);
    profile->calls = calls;
  }
  return rt_describe_call(own->context, kind, args, &profile->calls[profile->count++]);
}

static rt_status end_lap(rt_observer *observer, rt_call_kind kind, const void *args) {
  (void)kind, (void)args;
  rt_lap_clock *clock = ((profiler *)observer)->clock;
  return clock->end_lap(clock);
}

static rt_status run_observed(profiler *own) {
  own->context->observer = &own->observer;
  const rt_status status = own->work(own->argument);
  own->context->observer = NULL;
  return status;
}

static rt_status run_laps(void *argument, rt_lap_clock *clock) {
  profiler *own = argument;
  own->clock = clock;
  return clock ? run_observed(own) : own->work(own->argument);
}

static rt_status time_calls(profiler *own, int32_t runs) {
  rt_context *context = own->context;
  rt_profile *profile = own->profile;
  double *times = calloc((size_t)profile->count * (size_t)runs, sizeof *times);
  if (!times) return rt_out_of_host_memory(&context->error);
  own->observer.after_call = end_lap;
  const rt_laps laps = {run_laps, own, profile->count, runs, times};
  const rt_status status = context->backend->time_laps(context->device, &laps);
  for (int32_t i = 0; i < profile->count; i++)
    profile->calls[i].microseconds = rt_median(rt_lap_time(&laps, i, 0), runs);
  free(times);
  return status;
}

rt_status rt_private_profile(rt_context *context, rt_status (*work)(void *argument), void *argument,
                             int32_t runs, rt_profile *profile) {
  *profile = (rt_profile){0};
  RT_TRY(rt_context_check(context));
  RT_TRY(rt_check_range(&context->error, "the count of runs", runs, 1, INT32_MAX));
  profiler own = {.observer = {list_call},
                  .context = context,
                  .work = work,
                  .argument = argument,
                  .profile = profile};
  RT_TRY(rt_wait_after(context, run_observed(&own)));
  return profile->count ? time_calls(&own, runs) : RT_OK;
}
