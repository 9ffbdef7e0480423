/* The kernels of the operators around QMoE. */
#include "kernels/attention/attention_general.h"
#include "kernels/attention/attention_tiled.h"
#include "kernels/pointwise/axis.h"
#include "kernels/pointwise/dense.h"
#include "kernels/pointwise/gather.h"
#include "kernels/pointwise/map.h"
#include "kernels/pointwise/norm.h"

#define RT_DEFINE_OP(name, Job, threads, resident, ldsBytes)                                       \
  RT_KERNEL(threads, resident) rt_##name(const rt_##name##_call call) {                            \
    arch::awaitPreviousKernel();                                                                   \
    arch::admitNextKernel();                                                                       \
    name(call.job, Grid{call.grid});                                                               \
  }
RT_OP_KERNELS(RT_DEFINE_OP)
