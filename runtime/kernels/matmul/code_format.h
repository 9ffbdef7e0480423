/* A fast row of formats.def as a type. */
#ifndef RUNTIME_KERNELS_MATMUL_CODE_FORMAT_H
#define RUNTIME_KERNELS_MATMUL_CODE_FORMAT_H

#include "kernels/common/elements.h"
#include "tables/formats.def"

template <int kOwnBits, int kOwnCodeType, int kOwnActivationType, int kOwnScaleType, int kOwnZpType>
struct Format {
  static constexpr int kBits = kOwnBits, kCodeType = kOwnCodeType;
  static constexpr int kActivationType = kOwnActivationType;
  static constexpr int kScaleType = kOwnScaleType, kZpType = kOwnZpType;
  static constexpr bool kIntegers = kCodeType == RT_TYPE_NONE;
  static constexpr bool kBFloat16 = kActivationType == RT_TYPE_BFLOAT16;
  static constexpr bool kNvfp4 = kScaleType == RT_TYPE_FLOAT8E4M3FN;
  static constexpr int kChunkBlocks = kNvfp4 ? 2 : 1;

  template <int kType>
  using WithZeroPoints = Format<kBits, kCodeType, kActivationType, kScaleType, kType>;
  using Activation = arch::Either<kBFloat16, BFloat16, Float16>;
  /* What codes are decoded to, before they are scaled. */
  using Exact = arch::Either<kBFloat16 && arch::kPairsOfBFloat16, BFloat16, Float16>;

  RT_DEVICE int32_t scaleType(const rt_matrix &matrix) {
    return kScaleType == RT_TYPE_ANY ? matrix.scale_type : kScaleType;
  }
  RT_DEVICE int32_t zpType(const rt_matrix &matrix) {
    return kZpType == RT_TYPE_ANY ? matrix.zp_type : kZpType;
  }
  RT_DEVICE bool hasScales(const rt_matrix &matrix) {
    return kIntegers || scaleType(matrix) != RT_TYPE_NONE;
  }
  RT_DEVICE bool hasFloatZeroPoints(const rt_matrix &matrix) {
    return zpType(matrix) != RT_TYPE_NONE && zpType(matrix) != RT_TYPE_UINT8;
  }
  RT_DEVICE float globalScale(const rt_matrix &matrix, int group) {
    return !kIntegers && matrix.global_scales ? matrix.global_scales[group] : 1;
  }

  /* A chunk's first block. */
  RT_DEVICE uint32_t blockOf(const rt_matmul_launch &launch, uint32_t chunk) {
    return kCodeType == RT_TYPE_FLOAT4E2M1 ? chunk * kChunkBlocks : chunk >> launch.chunk_shift;
  }

  /* From the bits that a chunk's scales are stored as. */
  RT_DEVICE float scale(const rt_matrix &matrix, uint32_t bits, int block) {
    if constexpr (kScaleType == RT_TYPE_FLOAT8E8M0) return fromE8m0(bits);
    if constexpr (kNvfp4) return fromE4m3(bits >> (8 * block));
    /* A mask, because a branch here would let the compiler pile up a whole batch in registers. */
    const uint32_t kept = hasScales(matrix) ? UINT32_MAX : 0;
    return floatOf((bits & kept) | (arch::bitCast<uint32_t>(1.F) & ~kept), scaleType(matrix));
  }
};

#endif
