/* The fast kernels of one format, which RT_FORMAT names. */
#include "fast.h"

#define RT_DEFINE_FAST(name, family, rows, waves, stages, resident, ...)                           \
  RT_KERNEL((waves) * arch::kLanes, resident)                                                      \
  RT_PASTE(rt_##name##_, RT_FORMAT)(const rt_matmul_launch launch) {                               \
    FastKernel<format::RT_FORMAT, family, rows, waves, stages, resident, __VA_ARGS__>::run(        \
        launch);                                                                                   \
  }

RT_GEMV_KERNELS(RT_DEFINE_FAST)
#if RT_ASYNC_PRODUCTS
RT_ASYNC_KERNELS(RT_DEFINE_FAST)
#else
RT_WMMA_KERNELS(RT_DEFINE_FAST)
#endif
