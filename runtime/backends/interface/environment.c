#include "environment.h"

#include <stdlib.h>
#include <string.h>

#include "tables/tiles.h"

/* An empty variable counts as unset. */
static const char *variable(const char *name) {
  const char *value = secure_getenv(name);
  return value && *value ? value : NULL;
}

/* A row's name starts with its family's, so one comparison serves both. */
static uint64_t kernels_named(const char *name) {
  const size_t length = strlen(name);
  uint64_t rows = 0;
  for (int row = 0; row < RT_MATMUL_KERNEL_COUNT; row++) {
    const char *own = rt_matmul_kernels[row].name;
    if (strncmp(own, name, length) == 0 && (!own[length] || own[length] == '_'))
      rows |= UINT64_C(1) << row;
  }
  return rows;
}

rt_status rt_read_environment(rt_environment *environment, rt_error *error) {
  const char *rocm = variable(RT_ROCM_VARIABLE);
  *environment = (rt_environment){.allowed_kernels = UINT64_MAX,
                                  .hip_library = variable(RT_HIP_LIBRARY_VARIABLE),
                                  .rocm_folder = rocm ? rocm : "/opt/rocm"};

  const char *kernel = variable(RT_KERNEL_VARIABLE);
  if (kernel && strcmp(kernel, "auto") != 0) environment->allowed_kernels = kernels_named(kernel);
  if (!environment->allowed_kernels)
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
