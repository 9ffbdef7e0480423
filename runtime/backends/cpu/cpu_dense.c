/* A float matmul. A tile's rows share the conversion of the right operand. */
#include "cpu_ops.h"

enum { TILE_ROWS = 16, TILE_COLUMNS = 128 };

/* A run of k at a time, since a column's elements lie side by side. */
static void multiply_transposed(const rt_dense_args *job, int64_t first_row, int64_t rows,
                                int64_t first_column, int64_t columns, float sums[][TILE_COLUMNS]) {
  float left[TILE_ROWS][RT_CPU_RUN], right[RT_CPU_RUN];
  for (int64_t k = 0; k < job->k; k += RT_CPU_RUN) {
    const int64_t count = rt_min(RT_CPU_RUN, job->k - k);
    for (int64_t r = 0; r < rows; r++)
      rt_load_floats(job->left, job->type, (first_row + r) * job->k + k, 1, left[r], count);
    for (int64_t c = 0; c < columns; c++) {
      rt_load_floats(job->right, job->type, (first_column + c) * job->k + k, 1, right, count);
      for (int64_t r = 0; r < rows; r++) sums[r][c] += rt_cpu_dot(left[r], right, count);
    }
  }
}

static void multiply_tile(const void *argument, int64_t task) {
  const rt_dense_args *job = argument;
  const int64_t across = rt_ceil_div(job->n, TILE_COLUMNS),
                down = rt_ceil_div(job->rows, TILE_ROWS);
  const int64_t matrix = task / across / down;
  const int64_t row = task / across % down * TILE_ROWS, column = task % across * TILE_COLUMNS;
  const int64_t rows = rt_min(TILE_ROWS, job->rows - row), first_row = matrix * job->rows + row;
  const int64_t columns = rt_min(TILE_COLUMNS, job->n - column);
  float sums[TILE_ROWS][TILE_COLUMNS] = {{0}}, right[TILE_COLUMNS];
  if (job->is_transposed)
    multiply_transposed(job, first_row, rows, matrix * job->n + column, columns, sums);
  for (int64_t k = 0; !job->is_transposed && k < job->k; k++) {
    rt_load_floats(job->right, job->type, (matrix * job->k + k) * job->n + column, 1, right,
                   columns);
    for (int64_t r = 0; r < rows; r++) {
      const float left = rt_load_float(job->left, job->type, (first_row + r) * job->k + k);
      for (int64_t c = 0; c < columns; c++) sums[r][c] += left * right[c];
    }
  }
  for (int64_t r = 0; r < rows; r++)
    rt_store_floats(job->output, job->type, (first_row + r) * job->n + column, sums[r], columns);
}

rt_status rt_cpu_dense(rt_device *device, const rt_dense_args *job) {
  const int64_t tiles = rt_ceil_div(job->rows, TILE_ROWS) * rt_ceil_div(job->n, TILE_COLUMNS);
  return rt_cpu_spread(device, multiply_tile, job, job->batch * tiles,
                       (double)(job->k * rt_min(job->n, TILE_COLUMNS)) * RT_CPU_ELEMENT_COST);
}
