/* Turns a row of formats.h and a row of table.h into a kernel. */
#ifndef RUNTIME_KERNELS_FAST_H
#define RUNTIME_KERNELS_FAST_H

#include "gemv.h"
#include "table.h"
#include "wmma.h"

namespace format {
#define RT_NAME_FORMAT(name, bits, ...) using name = Format<bits, RT_FORMAT_TYPES(__VA_ARGS__)>;
RT_INTEGER_FORMATS(RT_NAME_FORMAT)
RT_FP4_FORMATS(RT_NAME_FORMAT)
RT_FP8_FORMATS(RT_NAME_FORMAT)
} // namespace format

template <class Format, rt_family kFamily, int kOwnRows, int kOwnWaves, int kOwnStages,
          int kResident, int... kLoadings>
struct FastKernel {
  static constexpr int kColumns[] = {kLoadings...}, kFirst = Format::kBits == 8 ? 3 : 0;
  static constexpr int kRows = kOwnRows, kWaves = kOwnWaves, kStages = kOwnStages;
  static constexpr int kDepth = kColumns[kFirst], kAhead = kColumns[kFirst + 1],
                       kSpan = kColumns[kFirst + 2];
  static constexpr bool kAlone = kResident == kWaves;

  RT_DEVICE void run(const rt_matmul_launch &launch) {
    if constexpr (kFamily == RT_WMMA) {
      Wmma<FastKernel, Format>::run(launch);
    } else {

      /* GEMV is small enough to come twice, and short of registers. */
      if constexpr (Format::kZpType == RT_TYPE_ANY)
        if (launch.job.matrix.zp_type == RT_TYPE_NONE)
          return Gemv<FastKernel, typename Format::WithoutZeroPoints>::run(launch);
      Gemv<FastKernel, Format>::run(launch);
    }
  }
};

#endif
