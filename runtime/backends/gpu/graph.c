/* Recording work once, to replay it with one launch. */
#include "gpu.h"

static rt_status capture(const rt_gpu *gpu, rt_work *work, void *argument, void **graph) {
  void *stream = gpu->device.stream, *nodes = NULL;
  RT_TRY(RT_HIP(gpu, StreamBeginCapture, stream, RT_HIP_CAPTURE_THREAD_LOCAL));
  rt_status status = work(argument);
  const int ended = gpu->hip.StreamEndCapture(stream, &nodes);
  if (status == RT_OK) status = rt_gpu_check(gpu, ended, "StreamEndCapture");
  if (status == RT_OK) status = RT_HIP(gpu, GraphInstantiateWithFlags, graph, nodes, 0);
  if (status != RT_OK) *graph = NULL;
  if (nodes) gpu->hip.GraphDestroy(nodes);
  return status;
}

/* On a stream of its own, since the default one cannot be captured. While a blocking stream is
 * captured, another thread's use of the default one would fail. */
rt_status rt_gpu_make_graph(rt_gpu *gpu, rt_work *work, void *argument, void **graph) {
  rt_device *device = &gpu->device;
  void *callers_stream = device->stream, *own_stream = NULL;
  RT_ON_GPU(gpu);
  RT_TRY(RT_HIP(gpu, StreamCreateWithFlags, &own_stream, RT_HIP_STREAM_NON_BLOCKING));
  device->stream = own_stream;
  const rt_status status = capture(gpu, work, argument, graph);
  device->stream = callers_stream;
  gpu->hip.StreamDestroy(own_stream);
  return status;
}

rt_status rt_gpu_record(rt_device *device, rt_work *work, void *argument, void **graph) {
  rt_gpu *gpu = (rt_gpu *)device;
  *graph = NULL;
  if (!gpu->hip.GraphLaunch || device->graph_bans) return RT_OK;
  return rt_gpu_make_graph(gpu, work, argument, graph);
}

rt_status rt_gpu_replay(rt_device *device, void *graph) {
  const rt_gpu *gpu = (rt_gpu *)device;
  RT_ON_GPU(gpu);
  return RT_HIP(gpu, GraphLaunch, graph, device->stream);
}

void rt_gpu_discard(rt_device *device, void *graph) {
  const rt_gpu *gpu = (rt_gpu *)device;
  rt_gpu_visit visit = {0};
  if (rt_gpu_enter(gpu, &visit) == RT_OK) gpu->hip.GraphExecDestroy(graph);
  rt_gpu_leave(&visit);
}
