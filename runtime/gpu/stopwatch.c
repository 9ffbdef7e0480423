/* Timing with events, on a stream of its own. */
#include "gpu.h"
#include "graph.h"

typedef struct stopwatch {
  rt_gpu *gpu;
  rt_work *work;
  void *argument;
  void *stream, *start, *stop, *graph;
} stopwatch;

static rt_status enqueue(const stopwatch *watch) {
  if (!watch->graph) return watch->work(watch->argument);
  return rt_gpu_replay(&watch->gpu->device, watch->graph);
}

static rt_status measure(stopwatch *watch, int32_t count, double *microseconds) {
  rt_gpu *gpu = watch->gpu;
  RT_TRY(rt_gpu_select(gpu));
  RT_TRY(RT_HIP(gpu, StreamCreate, &watch->stream));
  RT_TRY(RT_HIP(gpu, EventCreate, &watch->start));
  RT_TRY(RT_HIP(gpu, EventCreate, &watch->stop));
  gpu->device.stream = watch->stream;
  RT_TRY(rt_gpu_record(&gpu->device, watch->work, watch->argument, &watch->graph));
  for (int32_t i = 0; i < count; i++) {
    /* The first run keeps the GPU busy while the host enqueues the timed one. */
    RT_TRY(enqueue(watch));
    RT_TRY(RT_HIP(gpu, EventRecord, watch->start, watch->stream));
    RT_TRY(enqueue(watch));
    RT_TRY(RT_HIP(gpu, EventRecord, watch->stop, watch->stream));
    RT_TRY(RT_HIP(gpu, EventSynchronize, watch->stop));
    float milliseconds = 0;
    RT_TRY(RT_HIP(gpu, EventElapsedTime, &milliseconds, watch->start, watch->stop));
    microseconds[i] = milliseconds * 1e3;
  }
  return RT_OK;
}

rt_status rt_gpu_time(rt_device *device, rt_work *work, void *argument, int32_t count,
                      double *microseconds) {
  stopwatch watch = {.gpu = (rt_gpu *)device, .work = work, .argument = argument};
  void *callers_stream = device->stream;
  const rt_status status = measure(&watch, count, microseconds);
  device->stream = callers_stream;

  const rt_hip_calls *hip = &watch.gpu->hip;
  if (watch.stream) hip->StreamSynchronize(watch.stream);
  if (watch.graph) rt_gpu_discard(device, watch.graph);
  if (watch.stop) hip->EventDestroy(watch.stop);
  if (watch.start) hip->EventDestroy(watch.start);
  if (watch.stream) hip->StreamDestroy(watch.stream);
  return status;
}
