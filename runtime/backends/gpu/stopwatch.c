/* Timing with events, on a stream of its own. */
#include "gpu.h"
#include "graph.h"

typedef struct stopwatch {
  rt_gpu *gpu;
  rt_work *work;
  void *argument;
  int32_t count;
  double *microseconds;
  void *start, *stop, *graph;
} stopwatch;

rt_status rt_gpu_on_own_stream(rt_gpu *gpu, rt_work *work, void *argument) {
  void *callers_stream = gpu->device.stream, *own_stream = NULL;
  RT_TRY(RT_HIP(gpu, StreamCreate, &own_stream));
  gpu->device.stream = own_stream;
  const rt_status status = work(argument);
  gpu->device.stream = callers_stream;
  gpu->hip.StreamSynchronize(own_stream);
  gpu->hip.StreamDestroy(own_stream);
  return status;
}

rt_status rt_gpu_elapsed(const rt_gpu *gpu, void *start, void *stop, double *microseconds) {
  float milliseconds = 0;
  RT_TRY(RT_HIP(gpu, EventElapsedTime, &milliseconds, start, stop));
  *microseconds = milliseconds * 1e3;
  return RT_OK;
}

static rt_status enqueue(const stopwatch *watch) {
  if (!watch->graph) return watch->work(watch->argument);
  return rt_gpu_replay(&watch->gpu->device, watch->graph);
}

static rt_status measure(void *argument) {
  stopwatch *watch = argument;
  rt_gpu *gpu = watch->gpu;
  RT_TRY(RT_HIP(gpu, EventCreate, &watch->start));
  RT_TRY(RT_HIP(gpu, EventCreate, &watch->stop));
  RT_TRY(rt_gpu_record(&gpu->device, watch->work, watch->argument, &watch->graph));
  for (int32_t i = 0; i < watch->count; i++) {
    /* The first run keeps the GPU busy while the host enqueues the timed one. */
    RT_TRY(enqueue(watch));
    RT_TRY(RT_HIP(gpu, EventRecord, watch->start, gpu->device.stream));
    RT_TRY(enqueue(watch));
    RT_TRY(RT_HIP(gpu, EventRecord, watch->stop, gpu->device.stream));
    RT_TRY(RT_HIP(gpu, EventSynchronize, watch->stop));
    RT_TRY(rt_gpu_elapsed(gpu, watch->start, watch->stop, &watch->microseconds[i]));
  }
  return RT_OK;
}

rt_status rt_gpu_time(rt_device *device, rt_work *work, void *argument, int32_t count,
                      double *microseconds) {
  rt_gpu *gpu = (rt_gpu *)device;
  RT_ON_GPU(gpu);
  stopwatch watch = {gpu, work, argument, count, .microseconds = microseconds};
  const rt_status status = rt_gpu_on_own_stream(gpu, measure, &watch);
  if (watch.graph) rt_gpu_discard(device, watch.graph);
  if (watch.stop) gpu->hip.EventDestroy(watch.stop);
  if (watch.start) gpu->hip.EventDestroy(watch.start);
  return status;
}
