/* Reading a panel as two strips of eight weight rows, each row in one lane of a vector.
 *
 * Transposing while the codes are still packed costs three shuffles for 64 weights. In return a
 * scale is one vector, an activation is one broadcast, and no sum ever crosses lanes. */
#ifndef RUNTIME_CPU_AVX2_PANEL_H
#define RUNTIME_CPU_AVX2_PANEL_H

#include <immintrin.h>
#include <stdbool.h>

#include "kernels.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

#define UNROLLED _Pragma("GCC unroll 16")

enum {
  LANES = 8,
  STRIPS = RT_CPU_PANEL / LANES,
  WORD_CODES = 8, /* In 32 bits. */
  CHUNK_BYTES = RT_CPU_CHUNK / 2,
  WINDOW = 16, /* The blocks whose scales are read together. No chunk straddles two windows. */
};

typedef __m256i strip_words[STRIPS];
typedef __m256 strip_floats[STRIPS];

typedef struct panel {
  strip_words words[RT_CPU_CHUNK / WORD_CODES]; /* The codes of one chunk. */
  strip_floats scales[WINDOW], zero_points[WINDOW];
  const rt_matrix *matrix;
  int32_t first_row;
} panel;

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

ALWAYS_INLINE void load_codes(panel *panel, int strip, int32_t column) {
  const rt_matrix *matrix = panel->matrix;
  uint8_t spare[LANES * CHUNK_BYTES];
  const patch codes = patch_at(matrix->weights, matrix->n, matrix->row_bytes,
                               panel->first_row + strip * LANES, column / 2, CHUNK_BYTES, spare);
  for (int64_t word = 0; word < RT_CPU_CHUNK / WORD_CODES; word += 4) {
    __m256i words[4];
    transpose_words(codes, word * 4, words);
    UNROLLED for (int i = 0; i < 4; i++) panel->words[word + i][strip] = words[i];
  }
}

/* Reads the window of a float16 tensor that has one value for each block. */
static void load_halves(const panel *panel, int strip, const void *tensor, int64_t pitch,
                        int32_t first_block, strip_floats values[WINDOW]) {
  enum { WIDTH = WINDOW * 2 };
  uint8_t spare[LANES * WIDTH];
  const patch halves = patch_at(tensor, panel->matrix->n, pitch * 2,
                                panel->first_row + strip * LANES, first_block * 2, WIDTH, spare);
  __m256i vectors[LANES];
  UNROLLED for (int i = 0; i < LANES; i++) vectors[i] =
      _mm256_loadu_si256((const __m256i_u *)(halves.data + i * halves.pitch));
  /* Three perfect shuffles transpose the 8 by 8 values in each half of the vectors. */
  UNROLLED for (int round = 0; round < 3; round++) {
    __m256i shuffled[LANES];
    UNROLLED for (int i = 0; i < 4; i++) {
      shuffled[2 * i] = _mm256_unpacklo_epi16(vectors[i], vectors[i + 4]);
      shuffled[2 * i + 1] = _mm256_unpackhi_epi16(vectors[i], vectors[i + 4]);
    }
    UNROLLED for (int i = 0; i < LANES; i++) vectors[i] = shuffled[i];
  }
  UNROLLED for (int i = 0; i < LANES; i++) {
    values[i][strip] = _mm256_cvtph_ps(_mm256_castsi256_si128(vectors[i]));
    values[i + LANES][strip] = _mm256_cvtph_ps(_mm256_extracti128_si256(vectors[i], 1));
  }
}

ALWAYS_INLINE __m256 code_values(__m256i words, int position) {
  const __m256i shifted = _mm256_srli_epi32(words, 4 * position);
  return _mm256_cvtepi32_ps(_mm256_and_si256(shifted, _mm256_set1_epi32(15)));
}

static void load_packed_zero_points(panel *panel, int strip, int32_t first_block) {
  const rt_matrix *matrix = panel->matrix;
  const int32_t row = panel->first_row + strip * LANES;
  if (matrix->zp_pitch % 2 != 0) { /* One a row, so neighboring rows share a byte. */
    float values[LANES] = {0};
    for (int32_t lane = 0; lane < rt_min(LANES, matrix->n - row); lane++)
      values[lane] = rt_cpu_zero_point(matrix, row + lane, 0);
    panel->zero_points[0][strip] = _mm256_loadu_ps(values);
    return;
  }
  uint8_t spare[LANES * sizeof(__m128i)];
  __m256i words[4];
  transpose_words(patch_at(matrix->zero_points, matrix->n, matrix->zp_pitch / 2, row,
                           first_block / 2, sizeof(__m128i), spare),
                  0, words);
  UNROLLED for (int i = 0; i < WINDOW; i++) {
    panel->zero_points[i][strip] = code_values(words[i / WORD_CODES], i % WORD_CODES);
  }
}

/* Chunks are loaded in order. Returns where scales and zero_points hold the first block. */
static int32_t load_chunk(panel *panel, int32_t column) {
  const rt_matrix *matrix = panel->matrix;
  const int32_t block = column >> matrix->block_shift;
  const bool opens_window = block % WINDOW == 0 && block << matrix->block_shift == column;
  for (int strip = 0; strip < STRIPS; strip++) {
    load_codes(panel, strip, column);
    if (!opens_window) continue;
    load_halves(panel, strip, matrix->scales, matrix->blocks, block, panel->scales);
    if (matrix->zp_type == RT_TYPE_UINT8) load_packed_zero_points(panel, strip, block);
    if (matrix->zp_type == RT_TYPE_FLOAT16)
      load_halves(panel, strip, matrix->zero_points, matrix->zp_pitch, block, panel->zero_points);
  }
  return block % WINDOW;
}

static void open_panel(panel *panel, const rt_matrix *matrix, int32_t first_row) {
  panel->matrix = matrix;
  panel->first_row = first_row;
  for (int i = 0; matrix->zp_type == RT_TYPE_NONE && i < WINDOW; i++)
    for (int strip = 0; strip < STRIPS; strip++) panel->zero_points[i][strip] = _mm256_set1_ps(8);
}

#endif
