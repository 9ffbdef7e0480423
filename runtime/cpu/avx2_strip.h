/* Reading eight weight rows, a strip, so that each row lands in one lane of a vector.
 *
 * Transposing while the codes are still packed costs three shuffles for 64 weights. In return a
 * scale is one vector, an activation is one broadcast, and no sum ever crosses lanes. */
#ifndef RUNTIME_CPU_AVX2_STRIP_H
#define RUNTIME_CPU_AVX2_STRIP_H

#include <immintrin.h>

#include "kernels.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum {
  LANES = 8,
  WORD_CODES = 8, /* In 32 bits. */
  CHUNK_BYTES = RT_CPU_CHUNK / 2,
  WINDOW = 8, /* The blocks whose scales and zero points are read together. */
};

typedef struct strip {
  __m256i words[RT_CPU_CHUNK / WORD_CODES]; /* The codes of one chunk. */
  __m256 scales[WINDOW], zero_points[WINDOW];
  const rt_matrix *matrix;
  int32_t first_row;
  int32_t window; /* Which one is loaded, or -1. */
} strip;

/* The same bytes of eight rows. */
typedef struct patch {
  const uint8_t *data;
  int64_t pitch;
} patch;

/* A patch may run on into the next row, whose values are never used. Where it would leave the
 * tensor, it is a copy in spare that is padded with zeros. */
ALWAYS_INLINE patch patch_at(const void *tensor, int32_t rows, int64_t pitch, int32_t row,
                             int64_t offset, int64_t width, uint8_t *spare) {
  const uint8_t *bytes = tensor;
  const int64_t size = rows * pitch;
  int64_t at = row * pitch + offset;
  if (at + (LANES - 1) * pitch + width <= size) return (patch){bytes + at, pitch};
  memset(spare, 0, LANES * width);
  for (int lane = 0; lane < LANES && at < size; lane++, at += pitch)
    memcpy(spare + lane * width, bytes + at, size - at < width ? size - at : width);
  return (patch){spare, width};
}

/* Reads four 32-bit words of each row; words[i] gets word i of all eight. */
ALWAYS_INLINE void transpose_words(patch from, int64_t offset, __m256i words[4]) {
  __m256i rows[4];
  for (int i = 0; i < 4; i++) {
    const uint8_t *low = from.data + i * from.pitch + offset;
    rows[i] =
        _mm256_loadu2_m128i((const __m128i_u *)(low + 4 * from.pitch), (const __m128i_u *)low);
  }
  const __m256i low01 = _mm256_unpacklo_epi32(rows[0], rows[1]);
  const __m256i low23 = _mm256_unpacklo_epi32(rows[2], rows[3]);
  const __m256i high01 = _mm256_unpackhi_epi32(rows[0], rows[1]);
  const __m256i high23 = _mm256_unpackhi_epi32(rows[2], rows[3]);
  words[0] = _mm256_unpacklo_epi64(low01, low23);
  words[1] = _mm256_unpackhi_epi64(low01, low23);
  words[2] = _mm256_unpacklo_epi64(high01, high23);
  words[3] = _mm256_unpackhi_epi64(high01, high23);
}

ALWAYS_INLINE void load_codes(strip *strip, int32_t column) {
  const rt_matrix *matrix = strip->matrix;
  uint8_t spare[LANES * CHUNK_BYTES];
  const patch codes = patch_at(matrix->weights, matrix->n, matrix->row_bytes, strip->first_row,
                               column / 2, CHUNK_BYTES, spare);
  const int32_t columns = rt_min(matrix->k - column, RT_CPU_CHUNK);
  for (int64_t word = 0; word * WORD_CODES < columns; word += 4)
    transpose_words(codes, word * 4, &strip->words[word]);
}

/* Reads the window of a float16 tensor that has one value for each block. */
ALWAYS_INLINE void load_halves(const strip *strip, const void *tensor, int64_t pitch,
                               __m256 values[WINDOW]) {
  enum { WIDTH = WINDOW * 2 };
  uint8_t spare[LANES * WIDTH];
  __m256i pairs[WINDOW / 2];
  transpose_words(patch_at(tensor, strip->matrix->n, pitch * 2, strip->first_row,
                           (int64_t)strip->window * WIDTH, WIDTH, spare),
                  0, pairs);
  const __m256i split = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
  for (int64_t i = 0; i < WINDOW / 2; i++) {
    const __m256i sorted =
        _mm256_permute4x64_epi64(_mm256_shuffle_epi8(pairs[i], split), _MM_SHUFFLE(3, 1, 2, 0));
    values[2 * i] = _mm256_cvtph_ps(_mm256_castsi256_si128(sorted));
    values[2 * i + 1] = _mm256_cvtph_ps(_mm256_extracti128_si256(sorted, 1));
  }
}

ALWAYS_INLINE __m256 code_values(__m256i words, int position) {
  const __m256i shifted = _mm256_srli_epi32(words, 4 * position);
  return _mm256_cvtepi32_ps(_mm256_and_si256(shifted, _mm256_set1_epi32(15)));
}

static void load_packed_zero_points(strip *strip) {
  const rt_matrix *matrix = strip->matrix;
  if (matrix->zp_pitch % 2 != 0) { /* One a row, so neighboring rows share a byte. */
    float values[LANES] = {0};
    for (int32_t lane = 0; lane < rt_min(LANES, matrix->n - strip->first_row); lane++)
      values[lane] = rt_cpu_zero_point(matrix, strip->first_row + lane, 0);
    strip->zero_points[0] = _mm256_loadu_ps(values);
    return;
  }
  uint8_t spare[LANES * sizeof(__m128i)];
  __m256i words[4];
  transpose_words(patch_at(matrix->zero_points, matrix->n, matrix->zp_pitch / 2, strip->first_row,
                           (int64_t)strip->window * WINDOW / 2, sizeof(__m128i), spare),
                  0, words);
  for (int i = 0; i < WINDOW; i++) strip->zero_points[i] = code_values(words[0], i);
}

static void load_window(strip *strip, int32_t window) {
  const rt_matrix *matrix = strip->matrix;
  strip->window = window;
  load_halves(strip, matrix->scales, matrix->blocks, strip->scales);
  if (matrix->zp_kind == RT_ZP_PACKED) load_packed_zero_points(strip);
  if (matrix->zp_kind == RT_ZP_FLOAT16)
    load_halves(strip, matrix->zero_points, matrix->zp_pitch, strip->zero_points);
}

/* Where scales and zero_points hold this column's block. */
ALWAYS_INLINE int32_t seek_block(strip *strip, int32_t column) {
  const uint32_t block = (uint32_t)column >> strip->matrix->block_shift;
  if ((int32_t)(block / WINDOW) != strip->window) load_window(strip, (int32_t)(block / WINDOW));
  return (int32_t)(block % WINDOW);
}

ALWAYS_INLINE void open_strip(strip *strip, const rt_matrix *matrix, int32_t first_row) {
  strip->matrix = matrix;
  strip->first_row = first_row;
  strip->window = -1;
  for (int i = 0; i < WINDOW; i++) strip->zero_points[i] = _mm256_set1_ps(8);
}

#endif
