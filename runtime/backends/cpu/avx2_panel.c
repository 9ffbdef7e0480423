/* Loading a panel's codes, scales and zero points, with each weight row in one lane. */
#include "avx2.h"

enum { QUAD = sizeof(__m128i) }; /* The bytes of a row that are transposed together. */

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

ALWAYS_INLINE void load_codes(const int bits, panel *panel, int strip, int32_t column) {
  const rt_matrix *matrix = panel->matrix;
  const int64_t width = RT_CPU_CHUNK / 8 * bits;
  uint8_t spare[LANES * RT_CPU_CHUNK];
  const patch codes = patch_at(matrix->weights, matrix->n, matrix->row_bytes,
                               panel->first_row + strip * LANES, column / 8 * bits, width, spare);
  for (int64_t word = 0; word < width / 4; word += 4) {
    __m256i words[4];
    transpose_words(codes, word * 4, words);
    UNROLLED for (int i = 0; i < 4; i++) panel->words[word + i][strip] = words[i];
  }
}

/* The inputs past the last column are zeros, but an FP8 code there might be a NaN. */
static void clear_spare_bytes(panel *panel, int strip, int32_t columns) {
  if (columns >= RT_CPU_CHUNK || columns % 4 == 0) return;
  __m256i *last = &panel->words[columns / 4][strip];
  *last = _mm256_and_si256(*last, _mm256_set1_epi32((1 << columns % 4 * 8) - 1));
}

ALWAYS_INLINE __m256 widen_e8m0(__m256i words, int position) {
  const __m256i largest = _mm256_set1_epi32(0xff);
  const __m256i codes = _mm256_and_si256(_mm256_srli_epi32(words, 8 * position), largest);
  const __m256i powers = _mm256_max_epi32(_mm256_slli_epi32(codes, 23),
                                          _mm256_castps_si256(_mm256_set1_ps(0x1p-127f)));
  return _mm256_castsi256_ps(_mm256_or_si256(powers, _mm256_cmpeq_epi32(codes, largest)));
}

ALWAYS_INLINE void read_fp4_scales(int32_t type, patch from, int strip, strip_floats *values) {
  __m256i words[4];
  transpose_words(from, 0, words);
  UNROLLED for (int i = 0; i < WINDOW; i++) {
    values[i][strip] = type == RT_TYPE_FLOAT8E8M0
                           ? widen_e8m0(words[i / 4], i % 4)
                           : centered_code(FP8, words[i / 4], i % 4, _mm256_setzero_ps());
  }
}

ALWAYS_INLINE void read_halves(int32_t type, patch from, int strip, strip_floats *values) {
  __m256i vectors[LANES];
  UNROLLED for (int i = 0; i < LANES; i++) vectors[i] =
      _mm256_loadu_si256((const __m256i_u *)(from.data + i * from.pitch));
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
    values[i][strip] = widen_halves(type, _mm256_castsi256_si128(vectors[i]));
    values[i + LANES][strip] = widen_halves(type, _mm256_extracti128_si256(vectors[i], 1));
  }
}

ALWAYS_INLINE void read_floats(patch from, int strip, strip_floats *values) {
  for (int64_t block = 0; block < WINDOW; block += 4) {
    __m256i words[4];
    transpose_words(from, block * 4, words);
    UNROLLED for (int i = 0; i < 4; i++) values[block + i][strip] = _mm256_castsi256_ps(words[i]);
  }
}

ALWAYS_INLINE void load_window_of(const int32_t type, const panel *panel, int strip,
                                  const void *tensor, int32_t first_block, strip_floats *values) {
  const int64_t size = rt_bytes_of(type, 1);
  uint8_t spare[WINDOW * sizeof(__m256)];
  const patch from =
      patch_at(tensor, panel->matrix->n, panel->matrix->blocks * size,
               panel->first_row + strip * LANES, first_block * size, WINDOW * size, spare);
  if (size == 1) read_fp4_scales(type, from, strip, values);
  if (size == 2) read_halves(type, from, strip, values);
  if (size == 4) read_floats(from, strip, values);
}

/* Reads the window of a tensor that has one float for each block of each row. */
static void load_window(int32_t type, const panel *panel, int strip, const void *tensor,
                        int32_t first_block, strip_floats *values) {
#define LOAD_IF(known)                                                                             \
  if (type == (known)) load_window_of(known, panel, strip, tensor, first_block, values)
  LOAD_IF(RT_TYPE_FLOAT16);
  LOAD_IF(RT_TYPE_BFLOAT16);
  LOAD_IF(RT_TYPE_FLOAT32);
#if RT_WITH_FP4
  LOAD_IF(RT_TYPE_FLOAT8E8M0);
  LOAD_IF(RT_TYPE_FLOAT8E4M3FN);
#endif
#undef LOAD_IF
}

/* FP8's rows may share their scales, and a strip meets two rows of square blocks at most. */
static void load_shared_scales(panel *panel, int strip, int32_t first_block) {
  const rt_matrix *matrix = panel->matrix;
  const int32_t top = rt_min(panel->first_row + strip * LANES, matrix->n - 1);
  const int32_t bottom = rt_min(top + LANES - 1, matrix->n - 1);
  const int32_t border = bottom >> matrix->scale_row_shift << matrix->scale_row_shift;
  const __m256 above = _mm256_castsi256_ps(_mm256_cmpgt_epi32(
      _mm256_set1_epi32(border - top), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)));
  for (int32_t i = 0; i < rt_min(WINDOW, matrix->blocks - first_block); i++)
    panel->scales[i][strip] =
        _mm256_blendv_ps(_mm256_set1_ps(rt_cpu_scale(matrix, bottom, first_block + i)),
                         _mm256_set1_ps(rt_cpu_scale(matrix, top, first_block + i)), above);
}

static void load_scales(panel *panel, int strip, int32_t first_block) {
  const rt_matrix *matrix = panel->matrix;
  if (RT_WITH_FP8 && (!matrix->scales || matrix->scale_row_shift)) {
    load_shared_scales(panel, strip, first_block);
    return;
  }
  load_window(matrix->scale_type, panel, strip, matrix->scales, first_block, panel->scales);
  if (!matrix->global_scales) return;
  const __m256 global = _mm256_set1_ps(rt_cpu_global_scale(matrix));
  for (int i = 0; i < WINDOW; i++)
    panel->scales[i][strip] = _mm256_mul_ps(panel->scales[i][strip], global);
}

ALWAYS_INLINE void load_packed_zero_points(const code_format format, panel *panel, int strip,
                                           int32_t first_block) {
  const rt_matrix *matrix = panel->matrix;
  const int32_t row = panel->first_row + strip * LANES, codes = word_codes(format);
  if (matrix->zp_pitch == 1) { /* One a row, so neighboring rows may share a byte. */
    float values[LANES] = {0};
    for (int32_t lane = 0; lane < rt_min(LANES, matrix->n - row); lane++)
      values[lane] = rt_cpu_zero_point(matrix, row + lane, 0);
    panel->zero_points[0][strip] = _mm256_loadu_ps(values);
    return;
  }
  uint8_t spare[LANES * QUAD];
  __m256i words[4];
  transpose_words(patch_at(matrix->zero_points, matrix->n, matrix->zp_pitch * 4 / codes, row,
                           first_block * 4 / codes, QUAD, spare),
                  0, words);
  UNROLLED for (int i = 0; i < WINDOW; i++) {
    panel->zero_points[i][strip] =
        centered_code(format, words[i / codes], i % codes, _mm256_setzero_ps());
  }
}

static void load_zero_points(panel *panel, int strip, int32_t first_block) {
  const rt_matrix *matrix = panel->matrix;
  if (matrix->zp_type != RT_TYPE_UINT8)
    load_window(matrix->zp_type, panel, strip, matrix->zero_points, first_block,
                panel->zero_points);
  else if (matrix->bits == 2)
    load_packed_zero_points(INT2, panel, strip, first_block);
  else if (matrix->bits == 4)
    load_packed_zero_points(INT4, panel, strip, first_block);
  else
    load_packed_zero_points(INT8, panel, strip, first_block);
}

int32_t rt_avx2_load_chunk(panel *panel, int32_t column) {
  const rt_matrix *matrix = panel->matrix;
  const int32_t block = column >> matrix->block_shift;
  const bool opens_window = block % WINDOW == 0 && block << matrix->block_shift == column;
  for (int strip = 0; strip < STRIPS; strip++) {
    if (matrix->bits == 2) load_codes(2, panel, strip, column);
    if (matrix->bits == 4) load_codes(4, panel, strip, column);
    if (matrix->bits == 8) load_codes(8, panel, strip, column);
    if (RT_WITH_FP8 && format_of(matrix) == FP8)
      clear_spare_bytes(panel, strip, matrix->k - column);
    if (!opens_window) continue;
    load_scales(panel, strip, block);
    if (matrix->zero_points) load_zero_points(panel, strip, block);
  }
  return block % WINDOW;
}

void rt_avx2_open_panel(panel *panel, const rt_matrix *matrix, int32_t first_row) {
  panel->matrix = matrix;
  panel->first_row = first_row;
  if (matrix->zero_points) return;
  const __m256 zero_point = _mm256_set1_ps(rt_cpu_zero_point(matrix, 0, 0));
  for (int i = 0; i < WINDOW; i++)
    for (int strip = 0; strip < STRIPS; strip++) panel->zero_points[i][strip] = zero_point;
}
