/* Picks a row of the kernel table, from the problem's shape and the device's properties alone. */
#include <math.h>

#include "gpu.h"

/* One tile for every batch. Part-filled ones cost only their part, so it can be large. */
enum { INVARIANT_ROWS = 128 };

static bool suits_fast_kernels(const rt_matrix *matrix, int32_t activation_type) {
  const rt_obstacle obstacle = rt_find_obstacle(rt_format_of(matrix, activation_type), matrix->k,
                                                1 << matrix->block_shift, matrix->block_index);
  return obstacle == RT_NO_OBSTACLE && rt_is_unit_aligned(matrix->weights) &&
         rt_is_unit_aligned(matrix->scales) && rt_is_unit_aligned(matrix->zero_points);
}

static bool can_run(const rt_matmul_kernel *kernel, const rt_problem *problem) {
  if (kernel->family == RT_GENERAL) return true;
  for (int i = 0; i < 3 && problem->matrices[i]; i++)
    if (!suits_fast_kernels(problem->matrices[i], problem->type)) return false;
  return kernel->family != RT_GEMV || rt_is_unit_aligned(problem->input);
}

/* The tile size to look for, if tokens choose their groups evenly. Only the device knows the real
 * counts; a group with more rows just takes more tiles. */
static double wanted_rows(const rt_gpu *gpu, const rt_problem *problem) {
  const double share = (double)problem->top_k / problem->groups, mean = share * problem->tokens;
  const double busy_groups = problem->groups * (1 - pow(1 - share, problem->tokens));
  const double rows_per_busy_group = mean * problem->groups / busy_groups;
  /* GEMV reads a group's weights again for each row, though from L2. That beats grouping while it
   * is rare, and beats WMMA, which never splits k, on a matrix too small to fill the device. */
  const double wmma_waves = busy_groups * problem->matrices[0]->n / RT_WAVE_COLUMNS;
  if (rows_per_busy_group <= (wmma_waves < 4.0 * gpu->compute_units ? 4 : 1.48)) return 1;
  return fmax(2, fmin(problem->tokens, mean + 2 * sqrt(mean * (1 - share))));
}

/* The smallest tile that is large enough, or else the largest. */
static int32_t choose_row(const rt_gpu *gpu, const rt_problem *problem) {
  const double wanted = gpu->device.batch_invariant ? INVARIANT_ROWS : wanted_rows(gpu, problem);
  const rt_matmul_kernel *chosen = rt_matmul_kernels;
  for (int32_t row = 0; row < RT_MATMUL_KERNEL_COUNT; row++) {
    const rt_matmul_kernel *kernel = &rt_matmul_kernels[row];
    if (!(gpu->allowed_kernels >> row & 1) || !can_run(kernel, problem)) continue;
    const bool closer = chosen->rows < wanted
                            ? kernel->rows >= chosen->rows
                            : kernel->rows >= wanted && kernel->rows <= chosen->rows;
    if (chosen->family == RT_GENERAL || closer) chosen = kernel;
  }
  return (int32_t)(chosen - rt_matmul_kernels);
}

rt_plan rt_gpu_plan(const rt_device *device, const rt_problem *problem) {
  const rt_gpu *gpu = (const rt_gpu *)device;
  const int32_t row = choose_row(gpu, problem);
  const rt_matmul_kernel *kernel = &rt_matmul_kernels[row];
  const bool is_float16 = problem->type == RT_TYPE_FLOAT16, is_wmma = kernel->family == RT_WMMA;
  return (rt_plan){.kernel = row,
                   .tile_rows = kernel->rows,
                   .staged_multiple = is_wmma ? RT_WMMA_STEP : 0,
                   .hidden_type = kernel->family == RT_GENERAL ? RT_TYPE_FLOAT32 : problem->type,
                   .levels_input = is_wmma && is_float16 && gpu->flushes_subnormals,
                   /* With one row a tile, grouping would gain nothing. */
                   .fused = problem->matrices[1] && kernel->rows == 1};
}
