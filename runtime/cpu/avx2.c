/* Kernels for AVX2, FMA and F16C: one for a few rows, which is bound by unpacking and by memory,
 * and one for many, which dequantizes into the L1 cache and is bound by the multipliers. */
#include "avx2_strip.h"

#define UNROLLED _Pragma("GCC unroll 16")

enum {
  FEW_ROWS = 4,
  REGISTER_ROWS = 6, /* Twelve sums, two weights and an activation fill the registers. */
  STEP = 16,         /* The smallest block. Rows are padded with zeros to a multiple of it. */
  CACHE_LINE = 64,
};

/* The columns of a chunk that share a scale. */
static int32_t span_of(const rt_matrix *matrix) {
  return rt_min(1 << matrix->block_shift, RT_CPU_CHUNK);
}

/* The address may lie past the tensor, so it is no pointer. Prefetching never faults. */
ALWAYS_INLINE void prefetch(uintptr_t address) {
  __builtin_prefetch((const void *)address); // NOLINT(performance-no-int-to-ptr)
}

static __m256 load_inputs(const uint16_t *input, int32_t column, int32_t k) {
  if (column + LANES <= k)
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)(input + column)));
  uint16_t tail[LANES] = {0};
  for (int32_t i = 0; column + i < k; i++) tail[i] = input[column + i];
  return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)tail));
}

static float sum_lanes(__m256 lanes) {
  __m128 sum = _mm_add_ps(_mm256_castps256_ps128(lanes), _mm256_extractf128_ps(lanes, 1));
  sum = _mm_add_ps(sum, _mm_movehl_ps(sum, sum));
  return _mm_cvtss_f32(_mm_add_ss(sum, _mm_movehdup_ps(sum)));
}

/* The few-row kernel masks a code without shifting it down, which leaves it 16^i times too large.
 * Its inputs make up for that, exactly. It also needs their sum over each span. */
static void stage(const rt_cpu_tile *tile, int32_t row, const uint16_t *input) {
  const int32_t k = tile->matrix.k, span = span_of(&tile->matrix);
  const __m256 factors = tile->rows <= FEW_ROWS ? _mm256_setr_ps(1, 0x1p-4f, 0x1p-8f, 0x1p-12f, 1,
                                                                 0x1p-4f, 0x1p-8f, 0x1p-12f)
                                                : _mm256_set1_ps(1);
  for (int32_t column = 0; column < k; column += RT_CPU_CHUNK) {
    float *staged = rt_cpu_staged(tile, row, column);
    float *span_sum = staged + RT_CPU_CHUNK;
    for (int32_t start = 0; start < RT_CPU_CHUNK && column + start < k; start += span) {
      __m256 sum = _mm256_setzero_ps();
      for (int32_t at = start; at < start + span; at += LANES) {
        const __m256 values = load_inputs(input, column + at, k);
        sum = _mm256_add_ps(sum, values);
        _mm256_store_ps(staged + at, _mm256_mul_ps(values, factors));
      }
      *span_sum++ = sum_lanes(sum);
    }
  }
}

/* ---- A few rows: scale * (the sum of code * input - zero point * the sum of input) ---- */

/* products[row] = the sum of code * input over some columns. Prefetches as much as it reads. */
ALWAYS_INLINE void multiply_codes(const int rows, const __m256i *words, const float *inputs,
                                  int32_t columns, uintptr_t ahead, __m256 products[FEW_ROWS]) {
  const int chains = rows <= 2 ? 4 : 2; /* Independent sums hide a multiply-add's latency. */
  __m256 partial[FEW_ROWS][4];
  UNROLLED for (int row = 0; row < rows; row++) {
    UNROLLED for (int chain = 0; chain < chains; chain++) partial[row][chain] = _mm256_setzero_ps();
  }
  for (const float *end = inputs + columns; inputs < end; inputs += STEP, words += 2) {
    prefetch(ahead);
    ahead += CACHE_LINE;
    UNROLLED for (int i = 0; i < STEP; i++) {
      const __m256i word = words[i / WORD_CODES];
      const __m256i quarter = i % WORD_CODES < 4 ? word : _mm256_srli_epi32(word, 16);
      const __m256i mask = _mm256_set1_epi32(15 << 4 * (i % 4));
      const __m256 codes = _mm256_cvtepi32_ps(_mm256_and_si256(quarter, mask));
      UNROLLED for (int row = 0; row < rows; row++) {
        const __m256 input = _mm256_set1_ps(inputs[row * RT_CPU_STAGED_PITCH + i]);
        partial[row][i % chains] = _mm256_fmadd_ps(codes, input, partial[row][i % chains]);
      }
    }
  }
  UNROLLED for (int row = 0; row < rows; row++) {
    products[row] = _mm256_add_ps(partial[row][0], partial[row][1]);
    if (chains == 4)
      products[row] = _mm256_add_ps(products[row], _mm256_add_ps(partial[row][2], partial[row][3]));
  }
}

ALWAYS_INLINE void multiply_few(const int rows, const rt_cpu_tile *tile, int32_t first,
                                float *sums) {
  const rt_matrix *matrix = &tile->matrix;
  const int32_t span = span_of(matrix);
  /* Eight short rows at once defeat the hardware's prefetcher, so fetch the next strip in order. */
  const uintptr_t next_row = (uintptr_t)first + LANES;
  const uintptr_t next_codes = (uintptr_t)matrix->weights + next_row * matrix->row_bytes;
  const uintptr_t next_scales = (uintptr_t)matrix->scales + next_row * matrix->blocks * 2;
  strip strip;
  open_strip(&strip, matrix, first);
  for (int32_t column = 0; column < matrix->k; column += RT_CPU_CHUNK) {
    const int32_t columns = rt_min(matrix->k - column, RT_CPU_CHUNK);
    const float *inputs = rt_cpu_staged(tile, 0, column);
    const float *span_sums = inputs + RT_CPU_CHUNK;
    load_codes(&strip, column);
    for (int32_t at = 0; at < columns; at += span, span_sums++) {
      const uintptr_t done = (uintptr_t)column + at;
      const int32_t block = seek_block(&strip, column + at);
      prefetch(next_scales + (done >> matrix->block_shift) * LANES * 2);
      __m256 products[FEW_ROWS];
      multiply_codes(rows, &strip.words[at / WORD_CODES], inputs + at, rt_min(span, columns - at),
                     next_codes + done * LANES / 2, products);
      UNROLLED for (int64_t row = 0; row < rows; row++) {
        const __m256 input_sum = _mm256_set1_ps(span_sums[row * RT_CPU_STAGED_PITCH]);
        const __m256 centered =
            _mm256_fnmadd_ps(strip.zero_points[block], input_sum, products[row]);
        float *sum = sums + row * RT_CPU_SUMS_PITCH;
        _mm256_storeu_ps(sum, _mm256_fmadd_ps(centered, strip.scales[block], _mm256_loadu_ps(sum)));
      }
    }
  }
}

/* ---- Many rows ---- */

typedef __m256 panel_column[RT_CPU_PANEL / LANES];

/* Both products are exact in float32, so each weight is rounded at most once. */
static void dequantize(strip *strip, int32_t column, int32_t columns, panel_column *weights,
                       int half) {
  load_codes(strip, column);
  for (int32_t at = 0; at < columns; at += STEP) {
    const int32_t block = seek_block(strip, column + at);
    const __m256 scale = strip->scales[block];
    const __m256 offset = _mm256_mul_ps(strip->zero_points[block], scale);
    const __m256i words[2] = {strip->words[at / WORD_CODES], strip->words[at / WORD_CODES + 1]};
    UNROLLED for (int i = 0; i < STEP; i++) {
      const __m256 codes = code_values(words[i / WORD_CODES], i % WORD_CODES);
      weights[at + i][half] = _mm256_fmsub_ps(codes, scale, offset);
    }
  }
}

ALWAYS_INLINE void multiply_floats(const int rows, panel_column *weights, const float *inputs,
                                   int32_t columns, float *sums) {
  __m256 low[REGISTER_ROWS], high[REGISTER_ROWS];
  UNROLLED for (int row = 0; row < rows; row++) low[row] = high[row] = _mm256_setzero_ps();
  _Pragma("GCC unroll 4") for (int64_t i = 0; i < columns; i++) {
    UNROLLED for (int64_t row = 0; row < rows; row++) {
      const __m256 input = _mm256_set1_ps(inputs[row * RT_CPU_STAGED_PITCH + i]);
      low[row] = _mm256_fmadd_ps(weights[i][0], input, low[row]);
      high[row] = _mm256_fmadd_ps(weights[i][1], input, high[row]);
    }
  }
  UNROLLED for (int64_t row = 0; row < rows; row++) {
    float *sum = sums + row * RT_CPU_SUMS_PITCH;
    _mm256_storeu_ps(sum, _mm256_add_ps(_mm256_loadu_ps(sum), low[row]));
    _mm256_storeu_ps(sum + LANES, _mm256_add_ps(_mm256_loadu_ps(sum + LANES), high[row]));
  }
}

static void multiply_many(const rt_cpu_tile *tile, int32_t first, float *sums) {
  const rt_matrix *matrix = &tile->matrix;
  uintptr_t ahead =
      (uintptr_t)matrix->weights + (uintptr_t)(first + RT_CPU_PANEL) * matrix->row_bytes;
  panel_column weights[RT_CPU_CHUNK];
  strip strips[2];
  for (int half = 0; half < 2; half++) open_strip(&strips[half], matrix, first + half * LANES);
  for (int32_t column = 0; column < matrix->k; column += RT_CPU_CHUNK) {
    const int32_t columns = rt_min(matrix->k - column, RT_CPU_CHUNK);
    for (int half = 0; half < 2; half++) {
      for (int32_t at = 0; at < columns; at += STEP, ahead += CACHE_LINE) prefetch(ahead);
      dequantize(&strips[half], column, columns, weights, half);
    }
    /* Even passes: one of a row or two would wait on its own sums. */
    int32_t row = 0;
    for (int32_t passes = rt_ceil_div(tile->rows, REGISTER_ROWS); passes > 0; passes--) {
      const int32_t rows = (tile->rows - row) / passes;
      const float *inputs = rt_cpu_staged(tile, row, column);
      float *row_sums = sums + (int64_t)row * RT_CPU_SUMS_PITCH;
      if (rows == 3) multiply_floats(3, weights, inputs, columns, row_sums);
      if (rows == 4) multiply_floats(4, weights, inputs, columns, row_sums);
      if (rows == 5) multiply_floats(5, weights, inputs, columns, row_sums);
      if (rows == 6) multiply_floats(6, weights, inputs, columns, row_sums);
      row += rows;
    }
  }
}

static void multiply(const rt_cpu_tile *tile, int32_t first, int32_t count, float *sums) {
  if (tile->rows > FEW_ROWS) {
    multiply_many(tile, first, sums);
    return;
  }
  for (int32_t at = 0; at < count; at += LANES) {
    if (tile->rows == 1) multiply_few(1, tile, first + at, sums + at);
    if (tile->rows == 2) multiply_few(2, tile, first + at, sums + at);
    if (tile->rows == 3) multiply_few(3, tile, first + at, sums + at);
    if (tile->rows == 4) multiply_few(4, tile, first + at, sums + at);
  }
}

const rt_cpu_kernels rt_cpu_avx2_kernels = {"AVX2", stage, multiply};
