/* The AMD driver. It registers the kernels by hand, so that nothing links against one HIP version.
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "library.h"

extern const char rt_gpu_code[];

/* HIP keeps one registry for the process, so these are set once and then never change. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static rt_amd_library library;
static bool loaded;
static void *module;

enum { BUILT_KERNELS = RT_FIRST_MATMUL + RT_ZP_KINDS * RT_PORTABLE_KERNEL_COUNT };

rt_status rt_driver_load(rt_gpu *gpu, const rt_environment *environment) {
  pthread_mutex_lock(&lock);
  const rt_status status =
      loaded ? RT_OK : rt_amd_load_library(gpu->device.error, environment, &library);
  loaded = status == RT_OK;
  gpu->hip = library.shared;
  pthread_mutex_unlock(&lock);
  return status;
}

/* A kernel's handle is any address of our own; we use that of its name. */
static bool register_kernels(void) {
  static const struct {
    uint32_t magic, version;
    const void *bundle, *unused;
  } wrapper = {0x48495046, 1, rt_gpu_code, NULL};
  pthread_mutex_lock(&lock);
  if (!module) {
    module = library.RegisterFatBinary(&wrapper);
    for (int id = 0; module && id < BUILT_KERNELS; id++)
      library.RegisterFunction(module, (const void *)&rt_kernel_symbols[id], rt_kernel_symbols[id],
                               rt_kernel_symbols[id], UINT32_MAX, NULL, NULL, NULL, NULL, NULL);
  }
  const bool registered = module != NULL;
  pthread_mutex_unlock(&lock);
  return registered;
}

static rt_status read_attribute(const rt_gpu *gpu, int attribute, int32_t *value) {
  return rt_gpu_check(gpu, library.DeviceGetAttribute(value, attribute, gpu->index),
                      "DeviceGetAttribute");
}

rt_status rt_driver_open(rt_gpu *gpu) {
  _Alignas(16) char properties[RT_HIP_PROPERTIES_BYTES] = "";
  RT_TRY(rt_gpu_check(gpu, library.GetDeviceProperties(properties, gpu->index),
                      "GetDeviceProperties"));
  const char *name = properties;
  char *architecture = properties + RT_HIP_ARCHITECTURE_OFFSET;
  architecture[strcspn(architecture, ":")] = '\0'; /* Features follow, as in gfx942:xnack-. */
  snprintf(gpu->device.name, sizeof gpu->device.name, "%.255s (%.32s)", name, architecture);

  /* Checked first, because some HIP versions abort on code that they cannot run. */
  char word[40];
  snprintf(word, sizeof word, " %.32s ", architecture);
  if (!strstr(" " RT_AMD_TARGETS " ", word))
    return rt_fail(gpu->device.error, RT_UNSUPPORTED,
                   "no code was built for %s, only for " RT_AMD_TARGETS
                   "; add %s to the CMake option ONNX_TO_HIP_AMD_TARGETS",
                   gpu->device.name, architecture);

  RT_TRY(read_attribute(gpu, RT_HIP_ATTRIBUTE_LANES, &gpu->lanes));
  RT_TRY(read_attribute(gpu, RT_HIP_ATTRIBUTE_COMPUTE_UNITS, &gpu->compute_units));
  RT_TRY(read_attribute(gpu, RT_HIP_ATTRIBUTE_LDS_BYTES, &gpu->lds_bytes));
  if (!register_kernels())
    return rt_fail(gpu->device.error, RT_DEVICE_ERROR,
                   "the HIP runtime refused the kernels for %s; AMD_LOG_LEVEL=1 makes it say why",
                   gpu->device.name);
  for (int id = 0; id < BUILT_KERNELS; id++)
    gpu->kernels[id] = (const void *)&rt_kernel_symbols[id];
  return RT_OK;
}

int rt_driver_launch(const rt_gpu *gpu, const rt_launch *launch) {
  void *arguments[] = {(void *)launch->argument};
  return library.LaunchKernel(
      gpu->kernels[launch->kernel], (rt_dim3){launch->groups_x, launch->groups_y, 1},
      (rt_dim3){launch->threads, 1, 1}, arguments, launch->lds_bytes, gpu->device.stream);
}
