/* Timing each part of some work, with an event between one and the next.
 *
 * The host takes longer to enqueue a short kernel than the GPU to run it. So a graph of untimed
 * runs goes first, long enough for the whole timed run to be waiting behind it. */
#include <math.h>
#include <stdlib.h>

#include "gpu.h"
#include "graph.h"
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

static rt_status enqueue_timed(lap_timer *timer) {
  timer->recorded = 0;
  RT_TRY(record_event(&timer->clock));
  return timer->laps->work(timer->laps->argument, &timer->clock);
}

static rt_status enqueue_lead(void *argument) {
  const lap_timer *timer = argument;
  for (int32_t i = 0; i < timer->lead_runs; i++)
    RT_TRY(timer->laps->work(timer->laps->argument, NULL));
  return RT_OK;
}

static rt_status record_lead(lap_timer *timer) {
  rt_gpu *gpu = timer->gpu;
  double on_device = 0;
  RT_TRY(rt_gpu_time(&gpu->device, enqueue_lead, timer, 1, &on_device));
  const int64_t start = rt_host_nanoseconds();
  RT_TRY(enqueue_timed(timer));
  const double wanted = 2 * rt_microseconds_since(start) + SPARE_LEAD_MICROSECONDS;
  RT_TRY(RT_HIP(gpu, StreamSynchronize, gpu->device.stream));
  timer->lead_runs = (int32_t)fmin(ceil(wanted / fmax(on_device, 1)), MOST_LEAD_RUNS);
  return rt_gpu_record(&gpu->device, enqueue_lead, timer, &timer->lead_graph);
}

static rt_status measure(void *argument) {
  lap_timer *timer = argument;
  rt_gpu *gpu = timer->gpu;
  const rt_laps *laps = timer->laps;
  void **events = timer->events;
  for (int32_t i = 0; i <= laps->count; i++) RT_TRY(RT_HIP(gpu, EventCreate, &events[i]));
  if (gpu->hip.GraphLaunch) RT_TRY(record_lead(timer));
  for (int32_t run = 0; run < laps->runs; run++) {
    RT_TRY(timer->lead_graph ? rt_gpu_replay(&gpu->device, timer->lead_graph)
                             : enqueue_lead(timer));
    RT_TRY(enqueue_timed(timer));
    RT_TRY(RT_HIP(gpu, EventSynchronize, events[laps->count]));
    for (int32_t i = 0; i < laps->count; i++)
      RT_TRY(rt_gpu_elapsed(gpu, events[i], events[i + 1], rt_lap_time(laps, i, run)));
  }
  return RT_OK;
}

rt_status rt_gpu_time_laps(rt_device *device, const rt_laps *laps) {
  rt_gpu *gpu = (rt_gpu *)device;
  RT_ON_GPU(gpu);
  void **events = (void **)calloc((size_t)laps->count + 1, sizeof *events);
  if (!events) return rt_out_of_host_memory(device->error);
  lap_timer timer = {{record_event}, gpu, laps, events, .lead_runs = 1};
  const rt_status status = rt_gpu_on_own_stream(gpu, measure, &timer);
  if (timer.lead_graph) rt_gpu_discard(device, timer.lead_graph);
  for (int32_t i = 0; i <= laps->count && events[i]; i++) gpu->hip.EventDestroy(events[i]);
  free((void *)events);
  return status;
}
