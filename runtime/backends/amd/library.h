/* The user's own HIP runtime, found when the first context needs it. */
#ifndef RUNTIME_BACKENDS_AMD_LIBRARY_H
#define RUNTIME_BACKENDS_AMD_LIBRARY_H

#include "backends/gpu/gpu.h"

typedef struct rt_dim3 {
  uint32_t x, y, z;
} rt_dim3;

/* hipDeviceProp_t was rearranged in HIP 6, but the plain name of its call keeps HIP 5's layout. */
enum {
  RT_HIP_PROPERTIES_BYTES = 792,
  RT_HIP_ARCHITECTURE_OFFSET = 396,
  RT_HIP_ATTRIBUTE_COMPUTE_UNITS = 63,
  RT_HIP_ATTRIBUTE_LDS_BYTES = 74,
  RT_HIP_ATTRIBUTE_LANES = 87,
};

#define RT_AMD_CALLS(X)                                                                            \
  X(int, GetDeviceProperties, (void *, int))                                                       \
  X(int, DeviceGetAttribute, (int *, int, int))                                                    \
  X(int, LaunchKernel, (const void *, rt_dim3, rt_dim3, void **, size_t, void *))

/* What a HIP compiler's own start-up code calls. */
#define RT_AMD_REGISTRATION_CALLS(X)                                                               \
  X(void *, RegisterFatBinary, (const void *))                                                     \
  X(void, RegisterFunction,                                                                        \
    (void *, const void *, const char *, const char *, unsigned, void *, void *, void *, void *,   \
     int *))

typedef struct rt_amd_library {
  rt_hip_calls shared;
  RT_AMD_CALLS(RT_HIP_FIELD)
  RT_AMD_REGISTRATION_CALLS(RT_HIP_FIELD)
} rt_amd_library;

/* Loads the library that the environment names, or else the best to be found, for good. */
rt_status rt_amd_load_library(rt_error *error, const rt_environment *environment,
                              rt_amd_library *library);

#endif
