#include <stdlib.h>

#include "gpu.h"

rt_status rt_gpu_check(const rt_gpu *gpu, int code, const char *what) {
  if (code == RT_HIP_SUCCESS) return RT_OK;
  gpu->hip.GetLastError(); /* Or the caller's own next check would find our error. */
  return rt_fail(gpu->device.error,
                 code == RT_HIP_OUT_OF_MEMORY ? RT_OUT_OF_MEMORY : RT_DEVICE_ERROR,
                 "%s failed on the GPU: %s", what, gpu->hip.GetErrorString(code));
}

rt_status rt_gpu_enter(const rt_gpu *gpu, rt_gpu_visit *visit) {
  RT_TRY(RT_HIP(gpu, GetDevice, &visit->callers_device));
  if (visit->callers_device == gpu->index) return RT_OK;
  RT_TRY(RT_HIP(gpu, SetDevice, gpu->index));
  visit->gpu = gpu;
  return RT_OK;
}

void rt_gpu_leave(const rt_gpu_visit *visit) {
  if (visit->gpu) visit->gpu->hip.SetDevice(visit->callers_device);
}

static bool fits_lds(const rt_gpu *gpu, const rt_matmul_kernel *kernel) {
  return rt_gpu_lds_bytes(gpu->device.family, kernel, 4, kernel->waves) <= gpu->lds_bytes &&
         rt_gpu_lds_bytes(gpu->device.family, kernel, 8, kernel->waves) <= gpu->lds_bytes;
}

static rt_status count_gpus(const rt_gpu *gpu, int *count) {
  const int code = gpu->hip.GetDeviceCount(count);
  if (code == RT_HIP_NO_DEVICE || (code == RT_HIP_SUCCESS && !*count))
    return rt_fail(gpu->device.error, RT_UNAVAILABLE,
                   "its runtime finds no GPU that it knows and that you may use");
  return rt_gpu_check(gpu, code, "GetDeviceCount");
}

static rt_status list_gpus(const rt_environment *environment, rt_error *error,
                           rt_inventory *inventory) {
  rt_gpu gpu = {.device.error = error};
  const rt_status loaded = rt_driver_load(&gpu, environment);
  rt_driver_name_software(inventory);
  RT_TRY(loaded);
  int count = 0;
  RT_TRY(count_gpus(&gpu, &count));
  for (; gpu.index < count && gpu.index < RT_MOST_CARDS; gpu.index++)
    RT_TRY(rt_driver_describe(&gpu, &inventory->cards[gpu.index]));
  inventory->count = gpu.index;
  return RT_OK;
}

static rt_status start(rt_gpu *gpu, const rt_environment *environment) {
  rt_device *device = &gpu->device;
  RT_TRY(rt_driver_load(gpu, environment));
  int count = 0;
  RT_TRY(count_gpus(gpu, &count));
  if (gpu->index < 0 || gpu->index >= count)
    return rt_fail(device->error, RT_INVALID_ARGUMENT, "device is %d, expected 0 to %d", gpu->index,
                   count - 1);
  RT_ON_GPU(gpu);
  RT_TRY(rt_driver_describe(gpu, &device->card));
  RT_TRY(rt_driver_open(gpu));
  gpu->lanes = device->family->lanes;
  gpu->compute_units = device->card.compute_units;

  for (int32_t row = 0; row < device->family->count; row++) {
    const rt_matmul_kernel *kernel = &device->family->kernels[row];
    if (fits_lds(gpu, kernel) &&
        (!environment->kernel || rt_names_kernel(environment->kernel, kernel->name)))
      device->allowed_kernels |= 1U << row;
  }
  if (!device->allowed_kernels)
    return rt_fail(device->error, RT_INVALID_ARGUMENT, "%s names a kernel that %s cannot run",
                   RT_KERNEL_VARIABLE, device->card.name);
  return RT_OK;
}

static rt_status open_gpu(int32_t index, const rt_environment *environment, rt_error *error,
                          rt_device **device) {
  rt_gpu *gpu = calloc(1, sizeof *gpu);
  if (!gpu) return rt_out_of_host_memory(error);
  gpu->device.error = error;
  gpu->index = index;
  const rt_status status = start(gpu, environment);
  if (status == RT_OK)
    *device = &gpu->device;
  else
    free(gpu);
  return status;
}

static void close_gpu(rt_device *device) { free(device); }

static rt_status allocate(rt_device *device, size_t bytes, void **memory) {
  const rt_gpu *gpu = (rt_gpu *)device;
  RT_ON_GPU(gpu);
  const rt_status status = RT_HIP(gpu, Malloc, memory, bytes);
  if (status != RT_OUT_OF_MEMORY) return status;
  return rt_fail(device->error, status, "%s has no room for %zu more bytes", device->card.name,
                 bytes);
}

static void release(rt_device *device, void *memory) {
  const rt_gpu *gpu = (rt_gpu *)device;
  rt_gpu_visit visit = {0};
  rt_gpu_end_stretch(gpu);
  if (rt_gpu_enter(gpu, &visit) == RT_OK) gpu->hip.Free(memory);
  rt_gpu_leave(&visit);
}

static rt_status count_free(rt_device *device, uint64_t *bytes) {
  const rt_gpu *gpu = (rt_gpu *)device;
  size_t all = 0;
  RT_ON_GPU(gpu);
  return RT_HIP(gpu, MemGetInfo, bytes, &all);
}

static rt_status copy(rt_device *device, void *to, const void *from, size_t bytes,
                      rt_direction direction) {
  static const int kinds[] = {[RT_TO_DEVICE] = RT_HIP_HOST_TO_DEVICE,
                              [RT_TO_HOST] = RT_HIP_DEVICE_TO_HOST,
                              [RT_ON_DEVICE] = RT_HIP_DEVICE_TO_DEVICE};
  const rt_gpu *gpu = (rt_gpu *)device;
  RT_ON_GPU(gpu);
  return RT_HIP(gpu, MemcpyAsync, to, from, bytes, kinds[direction], device->stream);
}

static rt_status synchronize(rt_device *device) {
  const rt_gpu *gpu = (rt_gpu *)device;
  RT_ON_GPU(gpu);
  return RT_HIP(gpu, StreamSynchronize, device->stream);
}

/* The default stream cannot be captured, and asking about it may spoil another's capture. */
static bool is_capturing(rt_device *device) {
  const rt_gpu *gpu = (rt_gpu *)device;
  int state = RT_HIP_NOT_CAPTURING;
  return device->stream && gpu->hip.StreamIsCapturing(device->stream, &state) == RT_HIP_SUCCESS &&
         state != RT_HIP_NOT_CAPTURING;
}

const rt_backend rt_loadable_backend = {
    .version = RT_BACKEND_VERSION,
    .list = list_gpus,
    .open = open_gpu,
    .close = close_gpu,
    .alloc = allocate,
    .free = release,
    .count_free = count_free,
    .copy = copy,
    .synchronize = synchronize,
    .is_capturing = is_capturing,
    .time_laps = rt_gpu_time_laps,
    .record = rt_gpu_record,
    .replay = rt_gpu_replay,
    .discard = rt_gpu_discard,
    .run_logged = rt_gpu_run_logged,
    .free_log = rt_gpu_free_log,
    .offloading = &rt_gpu_offloading,
    .collectives = &rt_gpu_collectives,
    .plan = rt_gpu_plan,
    .matmul = rt_gpu_matmul,
    .level = rt_gpu_level,
    .attention_workspace = rt_gpu_attention_workspace,
    .recurrence_workspace = rt_gpu_recurrence_workspace,
#define JOB(name, Job) .name = rt_gpu_##name,
#include "tables/calls.def"
};
