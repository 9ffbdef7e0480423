/* The AMD driver. It registers the kernels by hand, so that nothing links against one HIP version.
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "library.h"

/* HIP keeps one registry for the process, so these are set once and then never change. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static rt_amd_library library;
static bool loaded;
static struct wrapper {
  uint32_t magic, version;
  const void *bundle, *unused;
} wrappers[RT_MODULE_COUNT];
static void *modules[RT_MODULE_COUNT];
static rt_kernel_info registered[RT_KERNEL_COUNT];

rt_status rt_driver_load(rt_gpu *gpu, const rt_environment *environment) {
  pthread_mutex_lock(&lock);
  const rt_status status =
      loaded ? RT_OK : rt_amd_load_library(gpu->device.error, environment, &library);
  loaded = status == RT_OK;
  gpu->hip = library.shared;
  pthread_mutex_unlock(&lock);
  return status;
}

/* A kernel's handle is any address of our own; we use that of its entry. */
static bool register_module(int32_t index) {
  if (modules[index]) return true;
  wrappers[index] = (struct wrapper){0x48495046, 1, rt_gpu_modules[index], NULL};
  modules[index] = library.RegisterFatBinary(&wrappers[index]);
  for (int32_t id = 0; modules[index] && id < RT_KERNEL_COUNT; id++) {
    const rt_kernel_info info = rt_describe_kernel(id);
    if (info.module != index || info.row >= RT_PORTABLE_KERNEL_COUNT) continue;
    registered[id] = info;
    library.RegisterFunction(modules[index], &registered[id], registered[id].symbol,
                             registered[id].symbol, UINT32_MAX, NULL, NULL, NULL, NULL, NULL);
  }
  return modules[index] != NULL;
}

static bool register_kernels(void) {
  bool accepted = true;
  pthread_mutex_lock(&lock);
  for (int32_t index = 0; accepted && index < RT_MODULE_COUNT; index++)
    accepted = register_module(index);
  pthread_mutex_unlock(&lock);
  return accepted;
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

#define TARGET(chip, family, wave, lds, registers, flushes, ...)                                   \
  gpu->flushes_subnormals |= (flushes) && strcmp(architecture, #chip) == 0;
#include "tables/targets.def"
  RT_TRY(read_attribute(gpu, RT_HIP_ATTRIBUTE_LANES, &gpu->lanes));
  RT_TRY(read_attribute(gpu, RT_HIP_ATTRIBUTE_COMPUTE_UNITS, &gpu->compute_units));
  RT_TRY(read_attribute(gpu, RT_HIP_ATTRIBUTE_LDS_BYTES, &gpu->lds_bytes));
  if (!register_kernels())
    return rt_fail(gpu->device.error, RT_DEVICE_ERROR,
                   "the HIP runtime refused the kernels for %s; AMD_LOG_LEVEL=1 makes it say why",
                   gpu->device.name);
  for (int32_t id = 0; id < RT_KERNEL_COUNT; id++)
    gpu->kernels[id] = *registered[id].symbol ? &registered[id] : NULL;
  return RT_OK;
}

int rt_driver_launch(const rt_gpu *gpu, const rt_launch *launch) {
  void *arguments[] = {(void *)launch->argument};
  return library.LaunchKernel(
      gpu->kernels[launch->kernel], (rt_dim3){launch->groups_x, launch->groups_y, 1},
      (rt_dim3){launch->threads, 1, 1}, arguments, launch->lds_bytes, gpu->device.stream);
}
