/* Every kernel, for every GPU. This file is compiled for the device alone; gpu/ launches by name.
 */
#include "combine.h"
#include "gemv.h"
#include "general.h"
#include "grouping.h"
#include "table.h"
#include "wmma.h"

RT_KERNEL(RT_ROUTE_THREADS, 24) rt_route(const rt_group_job job) {
  arch::awaitPreviousKernel();
  arch::admitNextKernel();
  const int token = arch::groupX() * (RT_ROUTE_THREADS / arch::kLanes) + arch::wave();
  if (token < job.tokens) routeToken(job, token);
}

RT_KERNEL(RT_GROUP_THREADS, 32) rt_group(const rt_group_launch launch) {
  arch::awaitPreviousKernel();
  arch::admitNextKernel();
  const int stager = arch::groupX() - launch.slices;
  if (stager < 0)
    groupRows(launch.job, arch::groupX() * RT_SLICE_ROWS);
  else if (arch::thread() < launch.staging_threads)
    stage(launch.job, stager * launch.staging_threads + arch::thread());
}

RT_KERNEL(RT_COMBINE_THREADS, 40) rt_combine(const rt_combine_job job) {
  arch::awaitPreviousKernel();
  arch::admitNextKernel();
  combine(job);
}

template <rt_family kOwnFamily, int kOwnRows, int kOwnWaves, int kOwnDepth, int kOwnAhead,
          int kOwnStages, int kOwnSpan, int kResident>
struct Shape {
  static constexpr int kRows = kOwnRows, kWaves = kOwnWaves;
  static constexpr int kDepth = kOwnDepth, kAhead = kOwnAhead, kStages = kOwnStages,
                       kSpan = kOwnSpan;
  static constexpr bool kAlone = kResident == kWaves;

  template <rt_zp_kind kZeroPoints>
  RT_DEVICE void run(const rt_matmul_launch &launch) {
    if constexpr (kOwnFamily == RT_GEMV)
      Gemv<Shape, kZeroPoints>::run(launch);
    else if constexpr (kOwnFamily == RT_WMMA)
      Wmma<Shape, kZeroPoints>::run(launch);
    else
      general<Shape>(launch);
  }
};

#define RT_DEFINE_ONE(name, kind, family, rows, waves, depth, ahead, stages, span, resident)       \
  RT_KERNEL((waves) * arch::kLanes, resident) rt_##name(const rt_matmul_launch launch) {           \
    Shape<family, rows, waves, depth, ahead, stages, span, resident>::run<kind>(launch);           \
  }

/* Each row gives a kernel for each kind of zero point, so that none pays for another. */
#define RT_DEFINE(name, ...)                                                                       \
  RT_DEFINE_ONE(name, RT_ZP_NONE, __VA_ARGS__)                                                     \
  RT_DEFINE_ONE(name##_packed_zp, RT_ZP_PACKED, __VA_ARGS__)                                       \
  RT_DEFINE_ONE(name##_float_zp, RT_ZP_FLOAT16, __VA_ARGS__)

RT_PORTABLE_KERNELS(RT_DEFINE)
#if RT_ASYNC_COPIES
RT_ASYNC_KERNELS(RT_DEFINE)
#endif
