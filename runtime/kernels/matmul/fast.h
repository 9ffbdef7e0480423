/* Turns a fast row of formats.def and a row of tiles.h into a kernel. */
#ifndef RUNTIME_KERNELS_MATMUL_FAST_H
#define RUNTIME_KERNELS_MATMUL_FAST_H

#include "gemv.h"
#include "tables/tiles.h"
#include "wmma.h"

namespace format {
#define RT_NAME_FORMAT(name, bits, ...) using name = Format<bits, RT_FORMAT_TYPES(__VA_ARGS__)>;
RT_INTEGER_FORMATS(RT_NAME_FORMAT)
RT_FP4_FORMATS(RT_NAME_FORMAT)
RT_FP8_FORMATS(RT_NAME_FORMAT)
} // namespace format

template <class Format, rt_kernel_kind kKind, int kOwnRows, int kOwnWaves, int kOwnStages,
          int kResident, int kStrips4, int kDepth4, int kAhead4, int kSpan4, int kStrips8,
          int kDepth8, int kAhead8, int kSpan8>
struct FastKernel {
  static constexpr int kRows = kOwnRows, kWaves = kOwnWaves, kStages = kOwnStages;
  static constexpr int kStrips = Format::kBits == 4 ? kStrips4 : kStrips8;
  static constexpr int kDepth = Format::kBits == 4 ? kDepth4 : kDepth8;
  static constexpr int kAhead = Format::kBits == 4 ? kAhead4 : kAhead8;
  static constexpr int kSpan = Format::kBits == 4 ? kSpan4 : kSpan8;
  static constexpr bool kAlone = kResident == kWaves;
  static_assert(kStrips == 1 || (kStrips == 2 && kKind == RT_WMMA), "too many strips");

  RT_DEVICE void run(const rt_matmul_launch &launch) {
    if constexpr (kKind == RT_WMMA) {
      arch::Either<kStrips == 1, Wmma<FastKernel, Format, 0>, Wmma<FastKernel, Format, 0, 1>>::run(
          launch);
    } else {
      /* GEMV is short of registers, and small enough to come once for each kind of zero point. */
      if constexpr (Format::kZpType == RT_TYPE_ANY) {
        if (launch.job.matrix.zp_type == RT_TYPE_NONE) return gemvWith<RT_TYPE_NONE>(launch);
        if (launch.job.matrix.zp_type == RT_TYPE_UINT8) return gemvWith<RT_TYPE_UINT8>(launch);
      }
      gemvWith<Format::kZpType>(launch);
    }
  }

private:
  template <int kZpType>
  RT_DEVICE void gemvWith(const rt_matmul_launch &launch) {
    Gemv<FastKernel, typename Format::template WithZeroPoints<kZpType>>::run(launch);
  }
};

#endif
