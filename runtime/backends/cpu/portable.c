/* Kernels in plain C, for any processor. Compilers vectorize the fixed-length loops. */
#include "cpu_kernels.h"
#include "tables/digest.h"

enum { STEP = 16 }; /* The smallest block. Rows are padded with zeros to a multiple of it. */

static void stage(const rt_cpu_tile *tile, int32_t row, const void *input) {
  const int32_t k = tile->matrix.k;
  for (int32_t column = 0; column < k; column += RT_CPU_CHUNK) {
    float *staged = rt_cpu_staged(tile, row, column);
    for (int32_t i = 0; i < RT_CPU_CHUNK; i++)
      staged[i] = column + i < k ? rt_load_float(input, tile->input_type, column + i) : 0;
  }
}

static inline void unpack_integers(const int bits, const uint8_t *restrict codes, int32_t columns,
                                   float *restrict values) {
  const int per_byte = 8 / bits;
  for (int64_t byte = 0; byte < rt_ceil_div(columns, per_byte); byte++)
    for (int i = 0; i < per_byte; i++)
      values[byte * per_byte + i] = (float)(codes[byte] >> i * bits & ((1 << bits) - 1));
}

static void decode(const rt_matrix *matrix, const uint8_t *codes, int32_t columns, float *values) {
  if (RT_WITH_FP4 && matrix->code_type == RT_TYPE_FLOAT4E2M1)
    for (int32_t i = 0; i < columns; i++) values[i] = rt_e2m1_to_float(rt_cpu_code(codes, 4, i));
  else if (RT_WITH_FP8 && matrix->code_type == RT_TYPE_FLOAT8E4M3FN)
    for (int32_t i = 0; i < columns; i++) values[i] = rt_e4m3_to_float(codes[i]);
  else if (matrix->bits == 3)
    for (int32_t i = 0; i < columns; i++) values[i] = rt_cpu_code(codes, 3, i);
  else if (matrix->bits == 2)
    unpack_integers(2, codes, columns, values);
  else if (matrix->bits == 4)
    unpack_integers(4, codes, columns, values);
  else
    unpack_integers(8, codes, columns, values);
}

static void scale_in_order(const rt_matrix *matrix, int32_t row, int32_t column, int32_t columns,
                           float *restrict weights) {
  const int32_t span = rt_min(1 << matrix->block_shift, RT_CPU_CHUNK);
  for (int32_t start = 0; start < columns; start += span) {
    const int32_t block = (column + start) >> matrix->block_shift;
    const float scale = rt_cpu_scale(matrix, row, block);
    const float zero_point = rt_cpu_zero_point(matrix, row, block);
    for (int32_t at = start; at < rt_min(start + span, columns); at += STEP)
      for (int32_t i = 0; i < STEP; i++) weights[at + i] = (weights[at + i] - zero_point) * scale;
  }
}

static void scale_by_index(const rt_matrix *matrix, int32_t row, int32_t column, int32_t columns,
                           float *weights) {
  for (int32_t i = 0; i < columns; i++) {
    const int32_t block = matrix->block_index[column + i];
    if (block < 0 || block >= matrix->blocks)
      weights[i] = NAN;
    else
      weights[i] =
          (weights[i] - rt_cpu_zero_point(matrix, row, block)) * rt_cpu_scale(matrix, row, block);
  }
}

static void dequantize(const rt_matrix *matrix, int32_t row, int32_t column, int32_t columns,
                       float *weights) {
  const int64_t first_byte = (int64_t)row * matrix->row_bytes + column / 8 * matrix->bits;
  decode(matrix, matrix->weights + first_byte, columns, weights);
  if (matrix->block_index)
    scale_by_index(matrix, row, column, columns, weights);
  else
    scale_in_order(matrix, row, column, columns, weights);
  for (int32_t i = columns; i % STEP != 0; i++) weights[i] = 0;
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

static rt_cpu_multiply *prepare(const rt_cpu_tile *tile) {
  (void)tile;
  return multiply;
}

const rt_cpu_kernels rt_cpu_portable_kernels = {"portable", stage, prepare, rt_store_floats,
                                                rt_digest_part};
