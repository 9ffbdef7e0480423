/* The kernels of the operators around QMoE. */
#include "attention.h"
#include "attention_general.h"
#include "axis.h"
#include "dense.h"
#include "gather.h"
#include "map.h"
#include "norm.h"

#define RT_DEFINE_OP(name, Job, threads, resident, ldsBytes)                                       \
  RT_KERNEL(threads, resident) rt_##name(const rt_##name##_call call) {                            \
    arch::awaitPreviousKernel();                                                                   \
    arch::admitNextKernel();                                                                       \
    name(call.job, Grid{call.grid});                                                               \
  }
RT_OP_KERNELS(RT_DEFINE_OP)
