/* Decoding quantized weights, as ONNX lays them out, in registers. */
#ifndef RUNTIME_KERNELS_DECODER_H
#define RUNTIME_KERNELS_DECODER_H

#include "matmul.h"

/* Offsets within a group fit 32 bits; those between groups do not. */
RT_DEVICE const Words *codesOf(const rt_matrix &matrix, int group, uint32_t row) {
  const uint8_t *bytes = matrix.weights + group * matrix.weight_stride + row * matrix.row_bytes;
  return arch::pinned(reinterpret_cast<const Words *>(bytes));
}

constexpr Pair kTwice = 0x00010001;
/* The float16 1024 has a last place of 1, so OR-ing in a code adds it. */
constexpr Pair k1024 = 0x6400 * kTwice, kMinus1024 = 0xE400 * kTwice;
constexpr Pair kMinus1032 = kMinus1024 + 8 * kTwice, kMinus72 = 0xD480 * kTwice;

/* A word's eight codes plus an origin, exactly; pair i holds codes i and i + 4. The origin comes
 * twice: less 1024, and less 64. A code in a byte's high half adds 16 times itself to the 1024, and
 * a sixteenth of that sum is 64 + code. By default the origin is -8. */
RT_DEVICE Words centered(uint32_t word, Pair lowOrigin = kMinus1032, Pair highOrigin = kMinus72) {
  constexpr Pair kSixteenth = 0x2C00 * kTwice;
  Words pairs;
  RT_UNROLL
  for (int i = 0; i < 4; i += 2, word >>= 8) {
    pairs.at[i] = arch::add(arch::andOr(word, 0x000F * kTwice, k1024), lowOrigin);
    pairs.at[i + 1] =
        arch::multiplyAdd(arch::andOr(word, 0x00F0 * kTwice, k1024), kSixteenth, highOrigin);
  }
  return pairs;
}

/* A block's float16 scale, and its zero point as stored, in the low bits. */
struct BlockValues {
  uint32_t scale, zeroPoint;
};

/* Either kind of zero point as a float16 that is too large by a bias: 1024 if packed, else 0. */
struct BiasedZeroPoint {
  uint32_t half;
  bool packed;

  RT_METHOD BiasedZeroPoint(const rt_matrix &matrix, uint32_t stored)
      : packed(matrix.zp_kind == RT_ZP_PACKED) {
    half = arch::andOr(stored, packed ? 0x000F : 0xFFFF, packed ? k1024 : 0);
  }

  RT_METHOD float belowEight() const { return (packed ? 1032.F : 8.F) - arch::toFloat(half); }
};

/* Turns one block's codes into float16 weights. */
template <bool kZeroPoints>
class Decoder {
public:
  Decoder() = default;

  /* A zero point is rounded to join the origin, and what is left joins the scaling. That never
   * exceeds the difference that it corrects, so nothing cancels. */
  RT_METHOD Decoder(const rt_matrix &matrix, const BlockValues &values)
      : scale(arch::lowHalves(values.scale, values.scale)) {
    if (!kZeroPoints) return;
    constexpr Pair kMinusOne = 0xBC00 * kTwice, k960 = 0x6380 * kTwice;
    const BiasedZeroPoint zeroPoint(matrix, values.zeroPoint);
    const Pair exact = arch::lowHalves(zeroPoint.half, zeroPoint.half);
    lowOrigin = arch::multiplyAdd(exact, kMinusOne, zeroPoint.packed ? 0 : kMinus1024);
    highOrigin = arch::add(lowOrigin, k960);
    const Pair rounded = arch::multiplyAdd(lowOrigin, kMinusOne, zeroPoint.packed ? 0 : kMinus1024);
    offset = arch::multiply(arch::multiplyAdd(exact, kMinusOne, rounded), scale);
  }

  RT_METHOD Words operator()(uint32_t word) const {
    Words pairs = kZeroPoints ? centered(word, lowOrigin, highOrigin) : centered(word);
    RT_UNROLL
    for (Pair &pair : pairs.at)
      pair = kZeroPoints ? arch::multiplyAdd(pair, scale, offset) : arch::multiply(pair, scale);
    return pairs;
  }

private:
  Pair scale = 0, lowOrigin = 0, highOrigin = 0, offset = 0;
};

#endif
