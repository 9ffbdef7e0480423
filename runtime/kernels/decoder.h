/* Decoding quantized weights, as ONNX lays them out, in registers. */
#ifndef RUNTIME_KERNELS_DECODER_H
#define RUNTIME_KERNELS_DECODER_H

#include "matmul.h"

/* Offsets within a group fit 32 bits; those between groups do not. */
RT_DEVICE const Words *codesOf(const rt_matrix &matrix, int group, uint32_t row) {
  const uint8_t *bytes = matrix.weights + group * matrix.weight_stride + row * matrix.row_bytes;
  return arch::pinned(reinterpret_cast<const Words *>(bytes));
}

/* Turns a word of eight codes into four pairs; pair i holds codes i and i + 4. */
template <bool kZeroPoints>
struct Decoder {
  static constexpr Pair kTwice = 0x00010001;
  /* The float16 1024 has a last place of 1, so OR-ing in a code adds it. A code in the next four
   * bits adds 16 times itself, and a sixteenth of that sum is 64 + code. */
  static constexpr Pair k1024 = 0x6400 * kTwice, kSixteenth = 0x2C00 * kTwice;
  static constexpr Pair kMinus1024 = 0xE400 * kTwice, kMinus64 = 0xD400 * kTwice;

  Pair lowOrigin, highOrigin; /* -1024 and -64, less the nearest whole zero point. */
  Pair fraction;              /* That whole number less the zero point. */
  Pair scale, offset;

  /* A packed zero point is in the low four bits. */
  RT_METHOD Decoder(uint32_t halfScale, uint32_t zeroPoint, bool isFloat16) {
    uint32_t whole = kZeroPoints ? zeroPoint & 15 : 8;
    fraction = 0;
    if (kZeroPoints && isFloat16) {
      constexpr float kRoundsToWhole = 0x1p23F;
      const float exact = arch::toFloat(zeroPoint);
      const float rounded = __builtin_fminf(__builtin_fmaxf(exact, 0), 15) + kRoundsToWhole;
      const float remainder = (rounded - kRoundsToWhole) - exact;
      whole = arch::bitCast<uint32_t>(rounded) & 15;
      fraction = arch::toPair(remainder, remainder);
    }
    lowOrigin = kMinus1024 + whole * kTwice;
    highOrigin = kMinus64 + whole * (16 * kTwice);
    scale = arch::lowHalves(halfScale, halfScale);
    offset = arch::multiply(fraction, scale);
  }
  Decoder() = default;

  /* The codes less the whole zero point, exactly. */
  RT_METHOD Words centered(uint32_t word) const {
    Words pairs;
    RT_UNROLL
    for (int i = 0; i < 4; i += 2, word >>= 8) {
      pairs.at[i] = arch::add(arch::andOr(word, 0x000F * kTwice, k1024), lowOrigin);
      pairs.at[i + 1] =
          arch::multiplyAdd(arch::andOr(word, 0x00F0 * kTwice, k1024), kSixteenth, highOrigin);
    }
    return pairs;
  }

  /* The weights. The fraction never exceeds the difference that it corrects, so nothing cancels. */
  RT_METHOD Words scaled(uint32_t word) const {
    Words pairs = centered(word);
    RT_UNROLL
    for (Pair &pair : pairs.at)
      pair = kZeroPoints ? arch::multiplyAdd(pair, scale, offset) : arch::multiply(pair, scale);
    return pairs;
  }
};

#endif
