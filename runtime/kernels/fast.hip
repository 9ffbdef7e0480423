/* The fast kernels of one format, which RT_FORMAT names. */
#include "kernels/matmul/fast.h"

/* With zero points, GEMV is faster on fewer waves that have more registers each. */
constexpr int residentWaves(int most) {
  constexpr int kZpType = format::RT_FORMAT::kZpType, kWithZeroPoints = 16;
  const bool hasZeroPoints = kZpType == RT_TYPE_UINT8 || kZpType == RT_TYPE_FLOAT16;
  return hasZeroPoints && most > kWithZeroPoints ? kWithZeroPoints : most;
}

#define RT_DEFINE_FAST(name, kind, upTo, rows, waves, stages, resident, ...)                       \
  RT_KERNEL((waves) * arch::kLanes, residentWaves(resident))                                       \
  RT_PASTE(rt_##name##_, RT_FORMAT)(const rt_matmul_launch launch) {                               \
    FastKernel<format::RT_FORMAT, kind, rows, waves, stages, resident, __VA_ARGS__>::run(launch);  \
  }

RT_OWN_KERNELS(RT_DEFINE_FAST)
