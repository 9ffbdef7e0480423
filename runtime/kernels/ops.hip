/* The kernels of the operators around QMoE. */
#include "kernels/attention/attention_general.h"
#include "kernels/attention/attention_tiled.h"
#include "kernels/attention/cache.h"
#include "kernels/pointwise/axis.h"
#include "kernels/pointwise/dense_tiled.h"
#include "kernels/pointwise/map.h"
#include "kernels/pointwise/norm.h"
#include "kernels/pointwise/norm_row.h"
#include "kernels/recurrent/convolution.h"
#include "kernels/recurrent/one_token.h"
#include "kernels/recurrent/scan.h"
#include "kernels/recurrent/steps.h"
#include "kernels/sampling/draw.h"

RT_DEVICE void each_element(const rt_portable_job &job, const Grid &grid) {
  for (int64_t index = grid.firstThread(); index < job.any.count; index += grid.allThreads()) {
    rt_fault fault = {};
#define PORTABLE_JOB(name)                                                                         \
  if (job.kind == RT_EACH_##name) fault = rt_##name##_element(&job.name, index);
#include "tables/calls.def"
    if (fault.kind) raiseFault(job.any.fault, fault.kind, fault.name, fault.found, fault.limit);
  }
}

#define RT_DEFINE_OP(name, Job, threads, resident, ldsBytes, startsEarly)                          \
  RT_KERNEL(threads, resident) rt_##name(RT_IN_PLACE const rt_##name##_call given) {               \
    const rt_##name##_call &call = arch::argumentInPlace(given);                                   \
    if (!(startsEarly)) takeTurn();                                                                \
    name(call.job, Grid{call.grid});                                                               \
  }
RT_OP_KERNELS(RT_DEFINE_OP)
