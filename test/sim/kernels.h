#ifndef SIM_KERNELS_H
#define SIM_KERNELS_H

#include "backends/gpu/gpu.h"
#include "machine.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sim_family {
  int32_t family, lds_bytes;
  bool flushes_subnormals;
  sim_kernel *kernels[RT_KERNEL_COUNT];
} sim_family;

extern const sim_family sim_this_family;

#ifdef __cplusplus
}
#endif
#endif
