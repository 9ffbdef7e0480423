/* Kernels in plain C, for any processor. Compilers vectorize the fixed-length loops. */
#include "kernels.h"

enum { STEP = 16 }; /* The smallest block. Rows are padded with zeros to a multiple of it. */

static void stage(const rt_cpu_tile *tile, int32_t row, const uint16_t *input) {
  const int32_t k = tile->matrix.k;
  for (int32_t column = 0; column < k; column += RT_CPU_CHUNK) {
    float *staged = rt_cpu_staged(tile, row, column);
    for (int32_t i = 0; i < RT_CPU_CHUNK; i++)
      staged[i] = column + i < k ? rt_half_to_float(input[column + i]) : 0;
  }
}

static void dequantize(const rt_matrix *matrix, int32_t row, int32_t column, int32_t columns,
                       float *restrict weights) {
  const uint8_t *codes = matrix->weights + (int64_t)row * matrix->row_bytes + column / 2;
  const int32_t span = rt_min(1 << matrix->block_shift, RT_CPU_CHUNK);
  const int32_t bytes = rt_ceil_div(columns, 2);
  for (int64_t i = 0; i < bytes; i++) {
    weights[2 * i] = (float)(codes[i] & 15);
    weights[2 * i + 1] = (float)(codes[i] >> 4);
  }
  for (int32_t i = 2 * bytes; i % STEP != 0; i++) weights[i] = 0;
  for (int32_t start = 0; start < columns; start += span) {
    const int32_t block = (column + start) >> matrix->block_shift;
    const float scale = rt_half_to_float(matrix->scales[(int64_t)row * matrix->blocks + block]);
    const float zero_point = rt_cpu_zero_point(matrix, row, block);
    for (int32_t at = start; at < rt_min(start + span, columns); at += STEP)
      for (int32_t i = 0; i < STEP; i++) weights[at + i] = (weights[at + i] - zero_point) * scale;
  }
}

static float dot(const float *a, const float *b, int32_t columns) {
  float lanes[STEP] = {0};
  for (int64_t at = 0; at < columns; at += STEP)
    for (int32_t i = 0; i < STEP; i++) lanes[i] += a[at + i] * b[at + i];
  float sum = 0;
  for (int32_t i = 0; i < STEP; i++) sum += lanes[i];
  return sum;
}

static void multiply(const rt_cpu_tile *tile, int32_t first, float *sums) {
  const int32_t count = rt_min(tile->matrix.n - first, RT_CPU_PANEL);
  float weights[RT_CPU_CHUNK] = {0};
  for (int32_t column = 0; column < tile->matrix.k; column += RT_CPU_CHUNK) {
    const int32_t columns = rt_min(tile->matrix.k - column, RT_CPU_CHUNK);
    for (int32_t i = 0; i < count; i++) {
      dequantize(&tile->matrix, first + i, column, columns, weights);
      for (int32_t row = 0; row < tile->rows; row++)
        sums[row * RT_CPU_SUMS_PITCH + i] +=
            dot(weights, rt_cpu_staged(tile, row, column), columns);
    }
  }
}

const rt_cpu_kernels rt_cpu_portable_kernels = {"portable", stage, multiply};
