/* The user's own HIP runtime, found when the first context needs it. */
#ifndef RUNTIME_BACKENDS_AMD_LIBRARY_H
#define RUNTIME_BACKENDS_AMD_LIBRARY_H

#include "backends/gpu/gpu.h"

/* hipDeviceProp_t was rearranged in HIP 6, but the plain name of its call keeps HIP 5's layout. */
enum {
  RT_HIP_PROPERTIES_BYTES = 792,
  RT_HIP_MEMORY_OFFSET = 256,
  RT_HIP_ARCHITECTURE_OFFSET = 396,
  RT_HIP_ATTRIBUTE_INTEGRATED = 16,
  RT_HIP_ATTRIBUTE_COMPUTE_UNITS = 63,
  RT_HIP_ATTRIBUTE_LDS_BYTES = 74,
};

#define RT_AMD_CALLS(X)                                                                            \
  X(int, RuntimeGetVersion, (int *))                                                               \
  X(int, GetDeviceProperties, (void *, int))                                                       \
  X(int, DeviceGetAttribute, (int *, int, int))                                                    \
  X(int, ModuleLoadData, (void **, const void *))                                                  \
  X(int, ModuleGetFunction, (void **, void *, const char *))                                       \
  X(int, ModuleLaunchKernel,                                                                       \
    (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *,         \
     void **, void **))

typedef struct rt_amd_library {
  rt_hip_calls shared;
  RT_AMD_CALLS(RT_HIP_FIELD)
  const char *path;
  int major, minor;
} rt_amd_library;

/* Loads the library that the environment names, or else the best to be found, for good. */
rt_status rt_amd_load_library(rt_error *error, const rt_environment *environment,
                              rt_amd_library *library);

#endif
