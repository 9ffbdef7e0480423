/* The kernel for many rows. It also takes the few whose inputs are extreme. */
#include "avx2.h"

enum { REGISTER_ROWS = 6 }; /* Twelve sums, two weights and an activation fill the registers. */

ALWAYS_INLINE void dequantize_as(const code_format format, panel *panel, int32_t column,
                                 int32_t columns, lookahead *ahead, strip_floats *weights) {
  const int32_t first_block = rt_avx2_load_chunk(panel, column), shift = panel->matrix->block_shift;
  strip_words *words = panel->words;
  for (int32_t at = 0; at < columns; at += word_codes(format), words++) {
    const int32_t block = first_block + (at >> shift);
    prefetch(&ahead->codes, CACHE_LINE);
    UNROLLED for (int strip = 0; strip < STRIPS; strip++) {
      const __m256 scale = panel->scales[block][strip],
                   zero_point = panel->zero_points[block][strip];
      const __m256i codes = (*words)[strip];
      const int count = word_codes(format);
      UNROLLED for (int i = 0; i < count; i++) {
        weights[at + i][strip] = _mm256_mul_ps(centered_code(format, codes, i, zero_point), scale);
      }
    }
  }
}

static void dequantize(panel *panel, int32_t column, int32_t columns, lookahead *ahead,
                       strip_floats *weights) {
  const code_format format = format_of(panel->matrix);
  if (format == INT2) dequantize_as(INT2, panel, column, columns, ahead, weights);
  if (format == INT4) dequantize_as(INT4, panel, column, columns, ahead, weights);
  if (format == INT8) dequantize_as(INT8, panel, column, columns, ahead, weights);
  if (RT_WITH_FP4 && format == FP4) dequantize_as(FP4, panel, column, columns, ahead, weights);
  if (RT_WITH_FP8 && format == FP8) dequantize_as(FP8, panel, column, columns, ahead, weights);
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

static void multiply_rows(int rows, strip_floats *weights, const float *inputs, int32_t columns,
                          float *sums) {
  if (rows == 1) multiply_floats(1, weights, inputs, columns, sums);
  if (rows == 2) multiply_floats(2, weights, inputs, columns, sums);
  if (rows == 3) multiply_floats(3, weights, inputs, columns, sums);
  if (rows == 4) multiply_floats(4, weights, inputs, columns, sums);
  if (rows == 5) multiply_floats(5, weights, inputs, columns, sums);
  if (rows == 6) multiply_floats(6, weights, inputs, columns, sums);
}

void rt_avx2_multiply_in_passes(const rt_cpu_tile *tile, int32_t first, float *sums,
                                rt_avx2_pass *pass, int most_rows) {
  const rt_matrix *matrix = &tile->matrix;
  lookahead ahead = next_panel(matrix, first);
  _Alignas(CACHE_LINE) strip_floats weights[RT_CPU_CHUNK];
  panel panel;
  rt_avx2_open_panel(&panel, matrix, first);
  for (int32_t column = 0; column < matrix->k; column += RT_CPU_CHUNK) {
    const int32_t columns = rt_min(matrix->k - column, RT_CPU_CHUNK);
    dequantize(&panel, column, columns, &ahead, weights);
    /* Even passes: one of a row or two would wait on its own sums. */
    int32_t row = 0;
    for (int32_t passes = rt_ceil_div(tile->rows, most_rows); passes > 0; passes--) {
      const int32_t rows = (tile->rows - row) / passes;
      pass(rows, weights, rt_cpu_staged(tile, row, column), columns,
           sums + (int64_t)row * RT_CPU_SUMS_PITCH);
      row += rows;
    }
  }
}

void rt_avx2_multiply_many(const rt_cpu_tile *tile, int32_t first, float *sums) {
  rt_avx2_multiply_in_passes(tile, first, sums, multiply_rows, REGISTER_ROWS);
}
