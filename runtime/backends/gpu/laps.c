/* Timing some work, or each part of it, with events on a stream of its own.
 *
 * The host takes longer to enqueue a short kernel than the GPU to run it. So a graph of untimed
 * runs goes first, long enough for the whole timed run to be waiting behind it. */
#include <math.h>
#include <stdlib.h>

#include "gpu.h"
#include "platform/host_clock.h"

enum { SPARE_LEAD_MICROSECONDS = 100, MOST_LEAD_RUNS = 64 };

typedef struct lap_timer {
  rt_lap_clock clock; /* First, so that its function can find the rest. */
  rt_gpu *gpu;
  const rt_laps *laps;
  void **events; /* The start, and the end of each lap. */
  int32_t recorded;
  int32_t lead_runs;
  void *lead_graph;
} lap_timer;

static rt_status record_event(rt_lap_clock *clock) {
  lap_timer *timer = (lap_timer *)clock;
  const rt_gpu *gpu = timer->gpu;
  return RT_HIP(gpu, EventRecord, timer->events[timer->recorded++], gpu->device.stream);
}

static rt_status repeat_untimed(void *argument) {
  const lap_timer *timer = argument;
  for (int32_t i = 0; i < timer->lead_runs; i++)
    RT_TRY(timer->laps->work(timer->laps->argument, NULL));
  return RT_OK;
}

static rt_status enqueue_lead(lap_timer *timer) {
  if (!timer->lead_graph) return repeat_untimed(timer);
  return rt_gpu_replay(&timer->gpu->device, timer->lead_graph);
}

/* A whole run is timed as a second lead, which is then one run long. */
static rt_status enqueue_timed(lap_timer *timer, bool whole) {
  timer->recorded = 0;
  RT_TRY(record_event(&timer->clock));
  if (!whole) return timer->laps->work(timer->laps->argument, &timer->clock);
  RT_TRY(enqueue_lead(timer));
  return record_event(&timer->clock);
}

static rt_status time_run(lap_timer *timer, bool whole, int32_t run) {
  void **events = timer->events;
  RT_TRY(enqueue_lead(timer));
  RT_TRY(enqueue_timed(timer, whole));
  RT_TRY(RT_HIP(timer->gpu, EventSynchronize, events[timer->recorded - 1]));
  for (int32_t i = 0; i + 1 < timer->recorded; i++) {
    float milliseconds = 0;
    RT_TRY(RT_HIP(timer->gpu, EventElapsedTime, &milliseconds, events[i], events[i + 1]));
    *rt_lap_time(timer->laps, i, run) = milliseconds * 1e3;
  }
  return RT_OK;
}

static rt_status lengthen_lead(lap_timer *timer) {
  rt_gpu *gpu = timer->gpu;
  RT_TRY(time_run(timer, true, 0));
  const double on_device = *rt_lap_time(timer->laps, 0, 0);
  const int64_t start = rt_host_nanoseconds();
  RT_TRY(enqueue_timed(timer, false));
  const double wanted = 2 * rt_microseconds_since(start) + SPARE_LEAD_MICROSECONDS;
  RT_TRY(RT_HIP(gpu, StreamSynchronize, gpu->device.stream));
  timer->lead_runs = (int32_t)fmin(ceil(wanted / fmax(on_device, 1)), MOST_LEAD_RUNS);
  rt_gpu_discard(&gpu->device, timer->lead_graph);
  return rt_gpu_record(&gpu->device, repeat_untimed, timer, &timer->lead_graph);
}

static rt_status measure(lap_timer *timer) {
  rt_gpu *gpu = timer->gpu;
  const rt_laps *laps = timer->laps;
  for (int32_t i = 0; i <= laps->count; i++) RT_TRY(RT_HIP(gpu, EventCreate, &timer->events[i]));
  RT_TRY(rt_gpu_record(&gpu->device, repeat_untimed, timer, &timer->lead_graph));
  if (timer->lead_graph && !laps->whole) RT_TRY(lengthen_lead(timer));
  for (int32_t run = 0; run < laps->runs; run++) RT_TRY(time_run(timer, laps->whole, run));
  return RT_OK;
}

static rt_status measure_on_own_stream(lap_timer *timer) {
  rt_gpu *gpu = timer->gpu;
  void *callers_stream = gpu->device.stream, *own_stream = NULL;
  RT_TRY(RT_HIP(gpu, StreamCreate, &own_stream));
  gpu->device.stream = own_stream;
  const rt_status status = measure(timer);
  gpu->device.stream = callers_stream;
  gpu->hip.StreamSynchronize(own_stream);
  gpu->hip.StreamDestroy(own_stream);
  return status;
}

rt_status rt_gpu_time_laps(rt_device *device, const rt_laps *laps) {
  rt_gpu *gpu = (rt_gpu *)device;
  RT_ON_GPU(gpu);
  void **events = (void **)calloc((size_t)laps->count + 1, sizeof *events);
  if (!events) return rt_out_of_host_memory(device->error);
  lap_timer timer = {{record_event}, gpu, laps, events, .lead_runs = 1};
  const rt_status status = measure_on_own_stream(&timer);
  if (timer.lead_graph) rt_gpu_discard(device, timer.lead_graph);
  for (int32_t i = 0; i <= laps->count && events[i]; i++) gpu->hip.EventDestroy(events[i]);
  free((void *)events);
  return status;
}
