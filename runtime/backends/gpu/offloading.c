/* Pinned memory, a second stream and events, for experts that stay in host memory. */
#include "gpu.h"

/* HIP makes such memory fine-grained, so neither side keeps stale copies of it past a mark. */
static void *pin(rt_device *device, void *memory, size_t bytes) {
  const rt_gpu *gpu = (rt_gpu *)device;
  rt_gpu_visit visit = {0};
  void *mapped = NULL;
  if (gpu->hip.HostRegister && rt_gpu_enter(gpu, &visit) == RT_OK &&
      gpu->hip.HostRegister(memory, bytes, RT_HIP_HOST_REGISTER_MAPPED) == RT_HIP_SUCCESS &&
      gpu->hip.HostGetDevicePointer(&mapped, memory, 0) != RT_HIP_SUCCESS) {
    gpu->hip.HostUnregister(memory);
    mapped = NULL;
  }
  if (!mapped) gpu->hip.GetLastError();
  rt_gpu_leave(&visit);
  return mapped;
}

static void unpin(rt_device *device, void *memory) {
  const rt_gpu *gpu = (rt_gpu *)device;
  rt_gpu_visit visit = {0};
  if (rt_gpu_enter(gpu, &visit) == RT_OK) gpu->hip.HostUnregister(memory);
  rt_gpu_leave(&visit);
}

/* A blocking stream would take turns with the default one. */
static rt_status open_side(rt_device *device, rt_side_stream *side) {
  const rt_gpu *gpu = (rt_gpu *)device;
  RT_ON_GPU(gpu);
  RT_TRY(RT_HIP(gpu, StreamCreateWithFlags, &side->stream, RT_HIP_STREAM_NON_BLOCKING));
  for (int i = 0; i < RT_MARKS; i++)
    RT_TRY(RT_HIP(gpu, EventCreateWithFlags, &side->marks[i], RT_HIP_EVENT_DISABLE_TIMING));
  return RT_OK;
}

static void close_side(rt_device *device, const rt_side_stream *side) {
  const rt_gpu *gpu = (rt_gpu *)device;
  rt_gpu_visit visit = {0};
  if (side->stream && rt_gpu_enter(gpu, &visit) == RT_OK) {
    gpu->hip.StreamSynchronize(side->stream);
    for (int i = 0; i < RT_MARKS && side->marks[i]; i++) gpu->hip.EventDestroy(side->marks[i]);
    gpu->hip.StreamDestroy(side->stream);
  }
  rt_gpu_leave(&visit);
}

static rt_status set_mark(rt_device *device, void *mark) {
  const rt_gpu *gpu = (rt_gpu *)device;
  RT_ON_GPU(gpu);
  return RT_HIP(gpu, EventRecord, mark, device->stream);
}

static rt_status await_mark(rt_device *device, void *mark) {
  const rt_gpu *gpu = (rt_gpu *)device;
  RT_ON_GPU(gpu);
  return RT_HIP(gpu, StreamWaitEvent, device->stream, mark, 0);
}

static rt_status wait_for_mark(rt_device *device, void *mark) {
  const rt_gpu *gpu = (rt_gpu *)device;
  RT_ON_GPU(gpu);
  return RT_HIP(gpu, EventSynchronize, mark);
}

const rt_offloading rt_gpu_offloading = {pin,      unpin,      open_side,     close_side,
                                         set_mark, await_mark, wait_for_mark, rt_gpu_interpose};
