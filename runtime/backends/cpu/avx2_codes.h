/* Turning the codes in eight 32-bit words into floats.
 *
 * The cheapest way leaves a code too large or too small by a power of two, which depends on its
 * place in the word: value = raw_code * code_unit, exactly. */
#ifndef RUNTIME_BACKENDS_CPU_AVX2_CODES_H
#define RUNTIME_BACKENDS_CPU_AVX2_CODES_H

#include <immintrin.h>
#include <stdbool.h>

#include "cpu_kernels.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

#define UNROLLED _Pragma("GCC unroll 16")

typedef enum code_format { INT2, INT4, INT8, FP4, FP8, CODE_FORMATS } code_format;

static inline code_format format_of(const rt_matrix *matrix) {
  if (matrix->code_type != RT_TYPE_NONE) return matrix->bits == 4 ? FP4 : FP8;
  if (matrix->bits == 2) return INT2;
  return matrix->bits == 4 ? INT4 : INT8;
}

ALWAYS_INLINE bool is_integer(code_format format) { return format < FP4; }

ALWAYS_INLINE int word_codes(code_format format) {
  if (format == INT2) return 16;
  return format == INT4 || format == FP4 ? 8 : 4;
}

/* An integer is masked where it stands in its half of the word. */
ALWAYS_INLINE int bit_in_half(code_format format, int position) {
  return position * (32 / word_codes(format)) % 16;
}

/* Repeats after eight codes at most. */
ALWAYS_INLINE float code_unit(code_format format, int position) {
  if (is_integer(format)) return 1.0f / (float)(1 << bit_in_half(format, position));
  return format == FP4 ? 0x1p-25f : 0x1p8f;
}

ALWAYS_INLINE __m256 raw_integer(code_format format, __m256i words, int position) {
  const int largest = (1 << 32 / word_codes(format)) - 1;
  const __m256i half = position < word_codes(format) / 2 ? words : _mm256_srli_epi32(words, 16);
  return _mm256_cvtepi32_ps(
      _mm256_and_si256(half, _mm256_set1_epi32(largest << bit_in_half(format, position))));
}

/* Twice the value is a signed byte, and at the top of a word it needs no sign extension. */
ALWAYS_INLINE __m256 raw_e2m1(__m256i words, int position) {
  const __m256i doubled = _mm256_setr_epi8(0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12,
                                           0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12);
  const __m256i codes =
      _mm256_and_si256(position % 2 ? _mm256_srli_epi32(words, 4) : words, _mm256_set1_epi8(15));
  const __m256i bytes = _mm256_shuffle_epi8(doubled, codes);
  const int byte = position / 2;
  if (byte == 0) return _mm256_cvtepi32_ps(_mm256_slli_epi32(bytes, 24));
  const __m256i raised = byte == 3 ? bytes : _mm256_slli_epi32(bytes, 24 - 8 * byte);
  return _mm256_cvtepi32_ps(_mm256_and_si256(raised, _mm256_set1_epi32(-(1 << 24))));
}

/* Through float16, which also has the subnormals. */
ALWAYS_INLINE __m256 raw_e4m3(__m256i words, int position) {
  const __m256i by_half = _mm256_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15, 0,
                                           1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
  /* Codes 0 and 1 of all eight words, then codes 2 and 3. */
  const __m256i pairs = _mm256_permute4x64_epi64(_mm256_shuffle_epi8(words, by_half), 0xd8);
  const __m256i shifted = _mm256_srai_epi16(position % 2 ? pairs : _mm256_slli_epi16(pairs, 8), 1);
  const __m256i finite = _mm256_and_si256(shifted, _mm256_set1_epi16((int16_t)0xbf80));
  /* Only a NaN's seven ones carry into the exponent's top bit, which makes it a float16 NaN. */
  const __m256i carry = _mm256_and_si256(_mm256_add_epi16(finite, _mm256_set1_epi16(0x0080)),
                                         _mm256_set1_epi16(0x4000));
  const __m256i halves = _mm256_or_si256(finite, carry);
  return _mm256_cvtph_ps(position < 2 ? _mm256_castsi256_si128(halves)
                                      : _mm256_extracti128_si256(halves, 1));
}

/* In an unrolled loop over the positions, the compiler shares the steps that they have in common.
 */
ALWAYS_INLINE __m256 raw_code(code_format format, __m256i words, int position) {
  if (is_integer(format)) return raw_integer(format, words, position);
  return format == FP4 ? raw_e2m1(words, position) : raw_e4m3(words, position);
}

/* The weight before scaling. Float codes have no zero point. */
ALWAYS_INLINE __m256 centered_code(code_format format, __m256i words, int position,
                                   __m256 zero_point) {
  const __m256 raw = raw_code(format, words, position);
  const __m256 unit = _mm256_set1_ps(code_unit(format, position));
  return is_integer(format) ? _mm256_fmsub_ps(raw, unit, zero_point) : _mm256_mul_ps(raw, unit);
}

#endif
