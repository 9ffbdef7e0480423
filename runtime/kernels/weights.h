/* Loading quantized weights as ONNX lays them out, and decoding them in registers. */
#ifndef RUNTIME_KERNELS_WEIGHTS_H
#define RUNTIME_KERNELS_WEIGHTS_H

#include "arch/arch.h"

using arch::Pair;
using arch::Words;

/* Just as loaded: any arithmetic would make the wave wait for memory. */
struct Chunk {
  Words codes;
  uint32_t scale, zeroPoint;
};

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

  RT_METHOD void set(uint32_t wholeZeroPoint, Pair remainder, uint32_t halfScale) {
    lowOrigin = kMinus1024 + wholeZeroPoint * kTwice;
    highOrigin = kMinus64 + wholeZeroPoint * (16 * kTwice);
    fraction = remainder;
    scale = arch::lowHalves(halfScale, halfScale);
    offset = arch::multiply(fraction, scale);
  }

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

/* One row of one group's matrix. Offsets within a group fit 32 bits; those between groups do not.
 */
struct WeightRow {
  const uint8_t *weights, *scales, *zeroPoints; /* The group's: the same in every lane. */
  uint32_t firstByte, firstScale, firstZeroPoint;

  RT_DEVICE WeightRow of(const rt_matrix &matrix, int group, uint32_t row) {
    return {matrix.weights + group * matrix.weight_stride,
            reinterpret_cast<const uint8_t *>(matrix.scales + group * matrix.scale_stride),
            matrix.zero_points + group * matrix.zp_stride,
            row * matrix.row_bytes,
            row * matrix.blocks,
            row * matrix.zp_pitch};
  }

  RT_METHOD uint32_t loadScale(uint32_t block) const {
    return *reinterpret_cast<const uint16_t *>(scales + size_t{(firstScale + block) * 2U});
  }

  RT_METHOD uint32_t loadZeroPoint(const rt_matrix &matrix, uint32_t block) const {
    const uint32_t index = firstZeroPoint + block;
    if (matrix.zp_kind == RT_ZP_PACKED) return zeroPoints[index / 2];
    return *reinterpret_cast<const uint16_t *>(zeroPoints + size_t{index * 2U});
  }

  RT_METHOD uint32_t unpackZeroPoint(uint32_t byte, uint32_t block) const {
    return byte >> ((firstZeroPoint + block) % 2 * 4) & 15;
  }

  /* A chunk past the row's end reads the last one again; decoder() then scales it to zero. */
  RT_DEVICE uint32_t clamp(const rt_matrix &matrix, uint32_t chunk) {
    const uint32_t last = static_cast<uint32_t>(matrix.k) / RT_CHUNK_CODES - 1;
    return chunk < last ? chunk : last;
  }

  RT_DEVICE uint32_t blockOf(const rt_matrix &matrix, uint32_t chunk) {
    return clamp(matrix, chunk) * RT_CHUNK_CODES >> matrix.block_shift;
  }

  template <bool kZeroPoints>
  RT_METHOD Chunk load(const rt_matrix &matrix, uint32_t chunk) const {
    const uint32_t block = blockOf(matrix, chunk), byte = firstByte + clamp(matrix, chunk) * 16;
    return {arch::loadWeights(weights + byte), loadScale(block),
            kZeroPoints ? loadZeroPoint(matrix, block) : 0};
  }

  template <bool kZeroPoints>
  RT_METHOD Decoder<kZeroPoints> decoder(const rt_matrix &matrix, uint32_t chunk,
                                         const Chunk &loaded) const {
    uint32_t whole = 8;
    Pair fraction = 0;
    if (kZeroPoints && matrix.zp_kind == RT_ZP_PACKED) {
      whole = unpackZeroPoint(loaded.zeroPoint, blockOf(matrix, chunk));
    } else if (kZeroPoints) {
      constexpr float kRoundsToWhole = 0x1p23F;
      const float exact = arch::toFloat(loaded.zeroPoint);
      const float rounded = __builtin_fminf(__builtin_fmaxf(exact, 0), 15) + kRoundsToWhole;
      const float remainder = (rounded - kRoundsToWhole) - exact;
      whole = arch::bitCast<uint32_t>(rounded) & 15;
      fraction = arch::toPair(remainder, remainder);
    }
    Decoder<kZeroPoints> result;
    result.set(whole, fraction, chunk == clamp(matrix, chunk) ? loaded.scale : 0);
    return result;
  }
};

/* Uses each of count steps in turn, and refills its place with the step kDepth further on. The
 * caller has filled the ring with the first ones. */
template <int kDepth, class Step, class Use, class Fill>
RT_DEVICE void rotate(Step (&ring)[kDepth], int count, Use use, Fill fill) {
  _Pragma("unroll 1") for (int first = 0; first < count; first += kDepth) {
    RT_UNROLL
    for (int i = 0; i < kDepth; i++) {
      if (first + i >= count) break;
      use(ring[i], first + i);
      if (first + i + kDepth < count) fill(ring[i], first + i + kDepth);
    }
  }
}

#endif
