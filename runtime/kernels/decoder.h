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
constexpr Pair kMinus64 = 0xD400 * kTwice;

/* What to add to a code for a zero point z: -1024 - z, and -64 - z. */
struct Origin {
  Pair low, high;
};

/* A word's eight codes less their zero point, exactly; pair i holds codes i and i + 4. A code in a
 * byte's high half adds 16 times itself to the 1024, and a sixteenth of that sum is 64 + code. */
RT_DEVICE Words centered(uint32_t word, const Origin &origin) {
  constexpr Pair kSixteenth = 0x2C00 * kTwice;
  Words pairs;
  RT_UNROLL
  for (int i = 0; i < 4; i += 2, word >>= 8) {
    pairs.at[i] = arch::add(arch::andOr(word, 0x000F * kTwice, k1024), origin.low);
    pairs.at[i + 1] =
        arch::multiplyAdd(arch::andOr(word, 0x00F0 * kTwice, k1024), kSixteenth, origin.high);
  }
  return pairs;
}

/* A block's float16 scale, and its zero point as stored, in the low bits. */
struct BlockValues {
  uint32_t scale, zeroPoint;
};

/* Of a packed zero point, or else of 8. */
template <rt_zp_kind kZeroPoints>
RT_DEVICE Origin originOf(const BlockValues &values) {
  const uint32_t zero = kZeroPoints == RT_ZP_PACKED ? values.zeroPoint & 15 : 8;
  return {kMinus1024 + zero * kTwice, kMinus64 + zero * (16 * kTwice)};
}

/* Turns one block's codes into float16 weights. */
template <rt_zp_kind kZeroPoints>
class Decoder {
public:
  Decoder() = default;

  /* A float16 zero point is rounded to join the origin, and what is left joins the scaling. That
   * never exceeds the difference that it corrects, so nothing cancels. */
  RT_METHOD explicit Decoder(const BlockValues &values)
      : scale(arch::lowHalves(values.scale, values.scale)), origin(originOf<kZeroPoints>(values)) {
    if (kZeroPoints != RT_ZP_FLOAT16) return;
    constexpr Pair kMinusOne = 0xBC00 * kTwice, k960 = 0x6380 * kTwice;
    const Pair exact = arch::lowHalves(values.zeroPoint, values.zeroPoint);
    origin.low = arch::multiplyAdd(exact, kMinusOne, kMinus1024);
    origin.high = arch::add(origin.low, k960);
    const Pair rounded = arch::multiplyAdd(origin.low, kMinusOne, kMinus1024);
    offset = arch::multiply(arch::multiplyAdd(exact, kMinusOne, rounded), scale);
  }

  RT_METHOD Words operator()(uint32_t word) const {
    Words pairs = centered(word, origin);
    RT_UNROLL
    for (Pair &pair : pairs.at)
      pair = kZeroPoints == RT_ZP_FLOAT16 ? arch::multiplyAdd(pair, scale, offset)
                                          : arch::multiply(pair, scale);
    return pairs;
  }

private:
  Pair scale = 0, offset = 0;
  Origin origin = {};
};

#endif
