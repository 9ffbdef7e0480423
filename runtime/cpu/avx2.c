/* Kernels for AVX2, FMA and F16C: one for a few rows, which is bound by unpacking and by memory,
 * and one for many, which dequantizes into the L1 cache and is bound by the multipliers. */
#include "avx2_panel.h"

enum {
  FEW_ROWS = 4,
  REGISTER_ROWS = 6, /* Twelve sums, two weights and an activation fill the registers. */
  CACHE_LINE = 64,
};

/* The columns of a chunk that share a scale. */
static int32_t span_of(const rt_matrix *matrix) {
  return rt_min(1 << matrix->block_shift, RT_CPU_CHUNK);
}

/* Sixteen short rows at once defeat the hardware's prefetcher, so the kernels fetch the next panel
 * in order, at the pace that they read this one. It may lie past the tensor: these are no pointers.
 */
typedef struct lookahead {
  uintptr_t codes, scales;
} lookahead;

static lookahead next_panel(const rt_matrix *matrix, int32_t first) {
  const uintptr_t row = (uintptr_t)first + RT_CPU_PANEL;
  return (lookahead){(uintptr_t)matrix->weights + row * matrix->row_bytes,
                     (uintptr_t)matrix->scales + row * matrix->blocks * sizeof(uint16_t)};
}

ALWAYS_INLINE void prefetch(uintptr_t *address, int bytes) {
  __builtin_prefetch((const void *)*address); // NOLINT(performance-no-int-to-ptr)
  *address += bytes;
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
 * Its inputs make up for that, exactly. It also needs minus their sum over each span. */
static void stage(const rt_cpu_tile *tile, int32_t row, const void *input) {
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
      *span_sum++ = -sum_lanes(sum);
    }
  }
}

/* ---- A few rows: scale * (the sum of code * input - zero point * the sum of input) ---- */

/* Independent sums hide a multiply-add's latency, so with one or two rows each has two chains. */
typedef strip_floats partial_sums[FEW_ROWS];

ALWAYS_INLINE int chains_for(int rows) { return rows <= 2 ? 2 : 1; }

ALWAYS_INLINE void multiply_words(const int rows, const strip_words words, const float *inputs,
                                  partial_sums partial) {
  UNROLLED for (int i = 0; i < WORD_CODES; i++) {
    const __m256i mask = _mm256_set1_epi32(15 << 4 * (i % 4));
    UNROLLED for (int strip = 0; strip < STRIPS; strip++) {
      const __m256i half = i < 4 ? words[strip] : _mm256_srli_epi32(words[strip], 16);
      const __m256 codes = _mm256_cvtepi32_ps(_mm256_and_si256(half, mask));
      UNROLLED for (int row = 0; row < rows; row++) {
        __m256 *sum = &partial[i % chains_for(rows) * rows + row][strip];
        *sum = _mm256_fmadd_ps(codes, _mm256_set1_ps(inputs[row * RT_CPU_STAGED_PITCH + i]), *sum);
      }
    }
  }
}

ALWAYS_INLINE void multiply_few(const int rows, const rt_cpu_tile *tile, int32_t first,
                                float *sums) {
  const int32_t k = tile->matrix.k, span = span_of(&tile->matrix);
  lookahead ahead = next_panel(&tile->matrix, first);
  panel panel;
  open_panel(&panel, &tile->matrix, first);
  for (int32_t column = 0; column < k; column += RT_CPU_CHUNK) {
    int64_t block = load_chunk(&panel, column);
    strip_words *words = panel.words;
    const float *inputs = rt_cpu_staged(tile, 0, column), *span_sums = inputs + RT_CPU_CHUNK;
    const float *end = inputs + rt_min(k - column, RT_CPU_CHUNK);
    for (; inputs < end; block++, span_sums++) {
      partial_sums partial = {0};
      UNROLLED for (int row = 0; row < rows; row++) {
        const __m256 input_sum = _mm256_set1_ps(span_sums[row * RT_CPU_STAGED_PITCH]);
        UNROLLED for (int strip = 0; strip < STRIPS; strip++) {
          partial[row][strip] = _mm256_mul_ps(panel.zero_points[block][strip], input_sum);
        }
      }
      prefetch(&ahead.scales, RT_CPU_PANEL * sizeof(uint16_t));
      const float *span_end = end - inputs < span ? end : inputs + span;
      do {
        prefetch(&ahead.codes, CACHE_LINE);
        multiply_words(rows, *words++, inputs, partial);
      } while ((inputs += WORD_CODES) < span_end);
      UNROLLED for (int i = 0; i < rows * STRIPS; i++) {
        const int row = i / STRIPS, strip = i % STRIPS;
        __m256 centered = partial[row][strip];
        UNROLLED for (int chain = 1; chain < chains_for(rows); chain++) {
          centered = _mm256_add_ps(centered, partial[chain * rows + row][strip]);
        }
        float *sum = sums + row * RT_CPU_SUMS_PITCH + strip * LANES;
        _mm256_storeu_ps(
            sum, _mm256_fmadd_ps(centered, panel.scales[block][strip], _mm256_loadu_ps(sum)));
      }
    }
  }
}

/* ---- Many rows ---- */

/* Both products are exact in float32, so each weight is rounded at most once. */
static void dequantize(panel *panel, int32_t column, int32_t columns, lookahead *ahead,
                       strip_floats *weights) {
  const int32_t first_block = load_chunk(panel, column), shift = panel->matrix->block_shift;
  for (int32_t at = 0; at < columns; at += WORD_CODES) {
    const int32_t block = first_block + (at >> shift);
    prefetch(&ahead->codes, CACHE_LINE);
    UNROLLED for (int strip = 0; strip < STRIPS; strip++) {
      const __m256 scale = panel->scales[block][strip];
      const __m256 offset = _mm256_mul_ps(panel->zero_points[block][strip], scale);
      const __m256i words = panel->words[at / WORD_CODES][strip];
      UNROLLED for (int i = 0; i < WORD_CODES; i++) {
        weights[at + i][strip] = _mm256_fmsub_ps(code_values(words, i), scale, offset);
      }
    }
  }
}

ALWAYS_INLINE void multiply_floats(const int rows, strip_floats *weights, const float *inputs,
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
  lookahead ahead = next_panel(matrix, first);
  strip_floats weights[RT_CPU_CHUNK];
  panel panel;
  open_panel(&panel, matrix, first);
  for (int32_t column = 0; column < matrix->k; column += RT_CPU_CHUNK) {
    const int32_t columns = rt_min(matrix->k - column, RT_CPU_CHUNK);
    dequantize(&panel, column, columns, &ahead, weights);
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

static void multiply(const rt_cpu_tile *tile, int32_t first, float *sums) {
  if (tile->rows == 1) multiply_few(1, tile, first, sums);
  if (tile->rows == 2) multiply_few(2, tile, first, sums);
  if (tile->rows == 3) multiply_few(3, tile, first, sums);
  if (tile->rows == 4) multiply_few(4, tile, first, sums);
  if (tile->rows > FEW_ROWS) multiply_many(tile, first, sums);
}

const rt_cpu_kernels rt_cpu_avx2_kernels = {"AVX2", stage, multiply};
