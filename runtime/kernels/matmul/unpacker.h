/* Turns a chunk's codes into weights of the activations' type, for the matrix instruction.
 *
 * Scales may lie far outside float16's range, or be made up for by a global scale. So each weight
 * row is multiplied by a power of two, its gain, which the sums undo at the end. What even
 * that leaves out of range is for outliers.h. */
#ifndef RUNTIME_KERNELS_MATMUL_UNPACKER_H
#define RUNTIME_KERNELS_MATMUL_UNPACKER_H

#include "codes.h"
#include "scales.h"

template <class Format>
class Unpacker {
  using Activation = typename Format::Activation;
  static constexpr bool kThroughFloat32 = Format::kBFloat16 && !arch::kPairsOfBFloat16;
  /* Scaling lifts small codes out of the subnormals, unless the scale may itself be that small. */
  static constexpr bool kRestored =
      kThroughFloat32 || arch::kFlushesSubnormals || (Format::kNvfp4 && !arch::kKeepsSubnormals);
  using Codes = typename CodesFor<Format, kRestored>::Type;

  /* Integers times float16 scales are exact down to 0, if small ones are not flushed. */
  RT_DEVICE constexpr bool isInRange(int32_t scaleType) {
    return Format::kIntegers && scaleType == RT_TYPE_FLOAT16 && !arch::kFlushesSubnormals;
  }

  /* A float zero point is a fraction of its scale, for which a subnormal one has no digits left. */
  static constexpr float kLift = 0x1p6F;

public:
  static constexpr bool kHasGain =
      !Format::kIntegers || (!Format::kBFloat16 && !isInRange(Format::kScaleType));
  /* Without one for each row. */
  static constexpr float kFixedGain = !kHasGain && Format::kZpType == RT_TYPE_FLOAT16 ? kLift : 1;
  static constexpr bool kHasOutliers = !Format::kBFloat16 && !Format::kNvfp4;

  struct Gain {
    float ofWeights = 1, ofSums = 1;
  };

  /* Whether gainFor needs the largest sizeOf in the row. NVFP4's scales have a narrow range. */
  RT_DEVICE bool needsLargestScale(const rt_matrix &matrix) {
    return kHasGain && kHasOutliers && Format::hasScales(matrix) && !isInRange(matrix.scale_type);
  }

  RT_DEVICE bool isTooSmall(float gainedScale) {
    return magnitude(gainedScale) < Codes::kLeastScale;
  }

  RT_DEVICE bool mayOverflow(const rt_matrix &matrix) {
    return isInRange(Format::scaleType(matrix));
  }

  /* Errs toward yes, by the roundings on the way. */
  RT_DEVICE bool overflows(const rt_matrix &matrix, float scale, float zeroPoint) {
    const float furthest = most(zeroPoint, (1 << Format::kBits) - 1 - zeroPoint);
    return magnitude(scale) * furthest * liftOf(matrix) >= 65000;
  }

  /* A scale's magnitude, raised as far as a zero point outside the codes raises the weights. */
  RT_DEVICE float sizeOf(const rt_matrix &matrix, const BlockValues &values) {
    constexpr float kPerCode = 1.F / ((1 << Format::kBits) - 1);
    return magnitude(Format::scale(matrix, values.scaleBits, 0)) *
           (1 + magnitude(values.remainder) * kPerCode);
  }

  RT_DEVICE Gain gainFor(const rt_matrix &matrix, float globalScale, float largestScale) {
    if (Format::kBFloat16) {
      const float gain = least(powerWithin(globalScale), 0x1p126F);
      return {gain, globalScale * ratio(1, gain)};
    }
    /* The largest scale goes just above the top, which leaves room for the largest code. */
    constexpr float kWanted = Codes::kMostScale * Codes::kShortfall,
                    kTop = kWanted < 0x1p15F ? kWanted : 0x1p15F;
    constexpr float kPowerWithinE4m3 = 0x1p8F;
    constexpr float kAssumed = Format::kNvfp4 ? kPowerWithinE4m3 : 1;
    const float assumed = Format::kIntegers ? kTop / liftOf(matrix) : kAssumed;
    const float power = needsLargestScale(matrix) ? powerWithin(largestScale) : assumed;
    return {ratio(kTop, power), globalScale * power * (Codes::kShortfall / kTop)};
  }

  Unpacker() = default;

  /* A zero point's remainder never exceeds the difference that it corrects, so nothing cancels. */
  RT_METHOD Unpacker(const rt_matrix &matrix, const BlockValues &values, float gain)
      : codes(values.wholeZero) {
    RT_UNROLL
    for (int block = 0; block < Format::kChunkBlocks; block++) {
      const float stored = Format::scale(matrix, values.scaleBits, block);
      const float gained = stored * (kHasGain ? gain : kFixedGain);
      const float scale = needsLargestScale(matrix) && isTooSmall(gained) ? 0 : gained;
      scales[block] = Format::kScaleType == RT_TYPE_FLOAT16 && !kHasGain && kFixedGain == 1
                          ? arch::lowHalves(values.scaleBits, values.scaleBits)
                          : factor(scale);
      if (kRemainders) offset = factor(values.remainder * scale);
    }
  }

  RT_METHOD Words operator()(const Words *units, int word) const {
    const uint32_t scale = scales[word * Format::kChunkBlocks / 4];
    Words pairs = codes(units, word);
    RT_UNROLL
    for (Pair &pair : pairs.at) {
      if constexpr (kThroughFloat32)
        pair = Activation::pairOfQuiet(widened(pair, scale), widened(pair >> 16, scale));
      else if constexpr (kRemainders)
        pair = Activation::multiplyAdd(pair, scale, offset);
      else
        pair = Activation::multiply(pair, scale);
    }
    return pairs;
  }

private:
  static constexpr bool kRemainders =
      Format::kZpType != RT_TYPE_NONE && Format::kZpType != RT_TYPE_UINT8;

  Codes codes;
  uint32_t scales[Format::kChunkBlocks] = {}, offset = 0; /* Pairs, or else float32's bits. */

  RT_DEVICE float liftOf(const rt_matrix &matrix) {
    return Format::hasFloatZeroPoints(matrix) ? kLift : 1;
  }

  RT_DEVICE uint32_t factor(float value) {
    if constexpr (kThroughFloat32)
      return arch::bitCast<uint32_t>(value == value ? value : notANumber());
    else
      return Activation::twice(value);
  }

  RT_METHOD float widened(uint32_t half, uint32_t scale) const {
    return __builtin_fmaf(Float16::toFloat(half), arch::bitCast<float>(scale),
                          arch::bitCast<float>(offset));
  }

  /* The power of two at or below a magnitude, but not so small that a gain would overflow. */
  RT_DEVICE float powerWithin(float value) {
    return arch::clamp(arch::bitCast<float>(arch::bitCast<uint32_t>(value) & 0x7F800000), 0x1p-112F,
                       0x1p127F);
  }

  /* Of two powers of two. */
  RT_DEVICE float ratio(float a, float b) {
    return arch::bitCast<float>(arch::bitCast<uint32_t>(a) + arch::bitCast<uint32_t>(1.F) -
                                arch::bitCast<uint32_t>(b));
  }
};

#endif
