/* Picks a row of the kernel table, from the problem's shape and the device's properties alone. */
#include <math.h>

#include "gpu.h"

static bool is_aligned(const void *address) { return (uintptr_t)address % 16 == 0; }

/* The fast kernels load whole chunks, each with one scale. */
static bool has_whole_chunks(const rt_matrix *matrix) {
  return !matrix || (matrix->k % RT_CHUNK_CODES == 0 && is_aligned(matrix->weights) &&
                     is_aligned(matrix->scales) && is_aligned(matrix->zero_points) &&
                     1 << matrix->block_shift >= RT_CHUNK_CODES);
}

static bool can_run(const rt_matmul_kernel *kernel, const rt_problem *problem) {
  if (kernel->family == RT_GENERAL) return true;
  return has_whole_chunks(problem->matrices[0]) && has_whole_chunks(problem->matrices[1]) &&
         (kernel->family != RT_GEMV || is_aligned(problem->input));
}

/* The rows that nearly every group stays within, if tokens choose evenly. Only the device knows the
 * real counts; a group with more just takes more tiles. */
static double likely_rows(const rt_problem *problem) {
  const double share = (double)problem->top_k / problem->groups, mean = share * problem->tokens;
  return fmin(problem->tokens, fmax(2, mean + 2 * sqrt(mean * (1 - share))));
}

static int32_t choose_row(const rt_gpu *gpu, const rt_problem *problem) {
  const double rows = likely_rows(problem);
  int32_t general = 0, chosen = -1;
  for (int32_t row = 0; row < RT_MATMUL_KERNEL_COUNT; row++) {
    const rt_matmul_kernel *kernel = &rt_matmul_kernels[row];
    if (kernel->family == RT_GENERAL) {
      general = row;
    } else if (gpu->allowed_kernels >> row & 1 && can_run(kernel, problem)) {
      chosen = row;
      if (kernel->rows >= rows) break;
    }
  }
  return chosen < 0 ? general : chosen;
}

rt_plan rt_gpu_plan(const rt_device *device, const rt_problem *problem) {
  const int32_t row = choose_row((const rt_gpu *)device, problem);
  const rt_matmul_kernel *kernel = &rt_matmul_kernels[row];
  return (rt_plan){.kernels = {row, row},
                   .tile_rows = kernel->rows,
                   .staged_multiple = kernel->family == RT_WMMA ? RT_WMMA_STEP : 0,
                   /* With one row a tile, grouping would gain nothing. */
                   .fused = problem->matrices[1] && kernel->rows == 1};
}
