/* Timing with events, on a stream of its own since the default one cannot be captured. */
#include "gpu.h"

typedef struct stopwatch {
  rt_gpu *gpu;
  rt_work *work;
  void *argument;
  void *stream, *start, *stop, *graph, *replay;
} stopwatch;

static rt_status capture(stopwatch *watch) {
  const rt_gpu *gpu = watch->gpu;
  RT_TRY(RT_HIP(gpu, StreamBeginCapture, watch->stream, RT_HIP_CAPTURE_THREAD_LOCAL));
  const rt_status status = watch->work(watch->argument);
  const int ended = gpu->hip.StreamEndCapture(watch->stream, &watch->graph);
  RT_TRY(status);
  RT_TRY(rt_gpu_check(gpu, ended, "StreamEndCapture"));
  return RT_HIP(gpu, GraphInstantiateWithFlags, &watch->replay, watch->graph, 0);
}

static rt_status enqueue(const stopwatch *watch) {
  if (!watch->replay) return watch->work(watch->argument);
  return RT_HIP(watch->gpu, GraphLaunch, watch->replay, watch->stream);
}

static rt_status measure(stopwatch *watch, int32_t count, double *microseconds) {
  rt_gpu *gpu = watch->gpu;
  RT_TRY(rt_gpu_select(gpu));
  RT_TRY(RT_HIP(gpu, StreamCreate, &watch->stream));
  RT_TRY(RT_HIP(gpu, EventCreate, &watch->start));
  RT_TRY(RT_HIP(gpu, EventCreate, &watch->stop));
  gpu->device.stream = watch->stream;
  if (gpu->hip.GraphLaunch) RT_TRY(capture(watch));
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
  if (watch.replay) hip->GraphExecDestroy(watch.replay);
  if (watch.graph) hip->GraphDestroy(watch.graph);
  if (watch.stop) hip->EventDestroy(watch.stop);
  if (watch.start) hip->EventDestroy(watch.start);
  if (watch.stream) hip->StreamDestroy(watch.stream);
  return status;
}
