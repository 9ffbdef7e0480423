/* Turns a chunk's codes into weights of the activations' type, for the matrix instruction.
 *
 * Scales may lie far outside float16's range, or be made up for by a global scale. So each weight
 * row is multiplied by a power of two, its gain, which the sums undo at the end. */
#ifndef RUNTIME_KERNELS_DECODER_H
#define RUNTIME_KERNELS_DECODER_H

#include "codes.h"
#include "scales.h"

template <class Format>
class Decoder {
  /* Scaling lifts small codes out of the subnormals, unless the scale may itself be that small. */
  using Codes =
      typename CodesFor<Format, !arch::kKeepsSubnormals && Format::kChunkBlocks == 2>::Type;
  using Activation = typename Format::Activation;

public:
  static constexpr bool kHasGain =
      !Format::kIntegers || (!Format::kBFloat16 && Format::kScaleType != RT_TYPE_FLOAT16);

  struct Gain {
    float ofWeights = 1, ofSums = 1;
  };

  /* Whether gainFor needs the row's largest scale. */
  RT_DEVICE bool needsLargestScale(const rt_matrix &matrix) {
    const bool inRange = Format::kIntegers && matrix.scale_type == RT_TYPE_FLOAT16;
    return kHasGain && !Format::kBFloat16 && Format::kChunkBlocks == 1 &&
           Format::hasScales(matrix) && !inRange;
  }

  RT_DEVICE Gain gainFor(const rt_matrix &matrix, float globalScale, float largestScale) {
    if (Format::kBFloat16) {
      const float gain = powerWithin(globalScale);
      return {gain, globalScale * inverse(gain) * Codes::kShortfall};
    }
    /* The largest scale goes just above the top, which leaves room for the largest code, or for a
     * float zero point far outside the codes' range. */
    const float top = Format::hasFloatZeroPoints(matrix)
                          ? 0x1p3F
                          : least(Codes::kMostScale * Codes::kShortfall, 0x1p15F);
    const float assumed = Format::kIntegers ? top : Format::kChunkBlocks == 2 ? 0x1p8F : 1;
    const float power = needsLargestScale(matrix) ? powerWithin(largestScale) : assumed;
    return {top * inverse(power), globalScale * power * (Codes::kShortfall * inverse(top))};
  }

  Decoder() = default;

  /* A zero point's remainder never exceeds the difference that it corrects, so nothing cancels. */
  RT_METHOD Decoder(const rt_matrix &matrix, const BlockValues &values, float gain)
      : codes(values.wholeZero) {
    RT_UNROLL
    for (int block = 0; block < Format::kChunkBlocks; block++) {
      const float stored = Format::scale(matrix, values.scaleBits, block);
      const float scale = kHasGain ? stored * gain : stored;
      scales[block] = Format::kScaleType == RT_TYPE_FLOAT16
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
  static constexpr bool kThroughFloat32 = Format::kBFloat16 && !arch::kPairsOfBFloat16;
  static constexpr bool kRemainders =
      Format::kZpType != RT_TYPE_NONE && Format::kZpType != RT_TYPE_UINT8;

  Codes codes;
  uint32_t scales[Format::kChunkBlocks] = {}, offset = 0; /* Pairs, or else float32's bits. */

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

  /* The power of two at or below a magnitude, but one that can be inverted and then raised. */
  RT_DEVICE float powerWithin(float value) {
    return arch::clamp(arch::bitCast<float>(arch::bitCast<uint32_t>(value) & 0x7F800000), 0x1p-112F,
                       0x1p126F);
  }

  RT_DEVICE float inverse(float power) {
    return arch::bitCast<float>(0x7F000000 - arch::bitCast<uint32_t>(power));
  }
};

#endif
