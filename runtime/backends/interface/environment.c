#include "environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tables/tiles.h"

/* An empty variable counts as unset. */
static const char *variable(const char *name) {
  const char *value = secure_getenv(name);
  return value && *value ? value : NULL;
}

static bool is_any_kernel(const char *name) {
  for (const rt_gpu_family *family = rt_gpu_families; family < rt_gpu_families + RT_FAMILY_COUNT;
       family++)
    for (int row = 0; row < family->count; row++)
      if (rt_names_kernel(name, family->kernels[row].name)) return true;
  return false;
}

/* Leaves the path empty without the variable. */
static void path_under(const char *name, const char *rest, char path[PATH_MAX]) {
  const char *folder = variable(name);
  if (folder && snprintf(path, PATH_MAX, "%s%s", folder, rest) >= PATH_MAX) *path = '\0';
}

static void find_tuning_folder(char folder[PATH_MAX]) {
  path_under("XDG_CACHE_HOME", "/onnx-to-hip/tuning", folder);
  if (*folder != '/') {
    *folder = '\0';
    path_under("HOME", "/.cache/onnx-to-hip/tuning", folder);
  }
  path_under(RT_TUNING_VARIABLE, "", folder);
  if (strcmp(folder, "off") == 0) *folder = '\0';
}

rt_status rt_read_environment(rt_environment *environment, rt_error *error) {
  const char *rocm = variable(RT_ROCM_VARIABLE), *kernel = variable(RT_KERNEL_VARIABLE);
  *environment = (rt_environment){.kernel = kernel && strcmp(kernel, "auto") != 0 ? kernel : NULL,
                                  .hip_library = variable(RT_HIP_LIBRARY_VARIABLE),
                                  .rocm_folder = rocm ? rocm : "/opt/rocm"};
  path_under("VIRTUAL_ENV", "", environment->python_prefixes[0]);
  path_under("CONDA_PREFIX", "", environment->python_prefixes[1]);
  path_under("HOME", "/.local", environment->python_prefixes[2]);
  find_tuning_folder(environment->tuning_folder);

  if (environment->kernel && !is_any_kernel(kernel))
    return rt_fail(error, RT_INVALID_ARGUMENT,
                   "%s is \"%s\", expected auto, gemv, wmma, general or one kernel's name",
                   RT_KERNEL_VARIABLE, kernel);

  const char *threads = variable(RT_THREADS_VARIABLE);
  if (threads) {
    char *end = NULL;
    const long count = strtol(threads, &end, 10);
    if (*end || count < 1 || count > RT_MAX_THREADS)
      return rt_fail(error, RT_INVALID_ARGUMENT, "%s is \"%s\", expected a number from 1 to %d",
                     RT_THREADS_VARIABLE, threads, RT_MAX_THREADS);
    environment->threads = (int32_t)count;
  }
  return RT_OK;
}
