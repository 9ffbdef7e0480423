/* Picks a row of the family's table, from the problem's shape, the device and its tuning alone. */
#include <math.h>

#include "base/arithmetic.h"
#include "gpu.h"

/* GEMV's "up to" for a matrix that is too small for WMMA to fill the device. */
enum { SMALL_GEMV_ROWS = 4 };
enum { MOST_NORMALIZED_OUTPUTS = 1 << 14 };
enum { LONG_K = 8192 };
enum { NO_ROW = -1 };

static bool suits_fast_kernels(const rt_matrix *matrix, int32_t activation_type) {
  const rt_obstacle obstacle = rt_find_obstacle(rt_format_of(matrix, activation_type), matrix->k,
                                                1 << matrix->block_shift, matrix->block_index);
  return obstacle == RT_NO_OBSTACLE && rt_is_unit_aligned(matrix->weights) &&
         rt_is_unit_aligned(matrix->scales) && rt_is_unit_aligned(matrix->zero_points);
}

/* Only a forced kernel can rule that out. */
static bool allows_wmma(const rt_device *device) {
  return device->allowed_kernels & ~(1U | 1U << RT_FIRST_FAST_ROW);
}

static bool can_run(const rt_device *device, int32_t row, const rt_problem *problem) {
  const rt_matmul_kernel *kernel = &device->family->kernels[row];
  /* All WMMA kernels of a format add in the same order, whatever their tiles hold. */
  if (device->batch_invariant && kernel->kind == RT_GEMV && allows_wmma(device)) return false;
  const bool is_allowed = device->allowed_kernels >> row & 1;
  /* What a forced fast kernel cannot take goes to either general one. */
  if (rt_is_general(kernel)) return is_allowed || !(device->allowed_kernels & RT_GENERAL_ROWS);
  if (!is_allowed) return false;
  for (int i = 0; i < 3 && problem->matrices[i]; i++)
    if (!suits_fast_kernels(problem->matrices[i], problem->type)) return false;
  return kernel->kind != RT_GEMV || rt_is_unit_aligned(problem->input);
}

/* The tile size to look for, if tokens choose their groups evenly. Only the device knows the real
 * counts; a group with more rows just takes more tiles. */
static double wanted_rows(const rt_gpu *gpu, const rt_problem *problem, double gemv_rows) {
  const double share = (double)problem->top_k / problem->groups, mean = share * problem->tokens;
  const double busy_groups = problem->groups * (1 - pow(1 - share, problem->tokens));
  const double rows_per_busy_group = mean * problem->groups / busy_groups;
  /* GEMV reads a group's weights again for each row, though from L2. That beats grouping while it
   * is rare, and beats WMMA, which never splits k, on a matrix too small to fill the device. */
  const double wmma_waves = busy_groups * problem->matrices[0]->n / RT_WAVE_COLUMNS;
  if (rows_per_busy_group <= (wmma_waves < 4.0 * gpu->compute_units ? SMALL_GEMV_ROWS : gemv_rows))
    return 1;
  return fmax(gemv_rows + 1, fmin(problem->tokens, mean + 2 * sqrt(mean * (1 - share))));
}

static double ratio(double a, double b) { return a > b ? a / b : b / a; }

/* What was measured nearest to this layer, if anything was near. Otherwise 0. */
static int32_t tuned_row(const rt_device *device, const rt_problem *problem) {
  const rt_matrix *fc2 = problem->matrices[1];
  if (!fc2) return 0;
  const double size = (double)fc2->n * fc2->k;
  const double load = (double)problem->tokens * problem->top_k / problem->groups;
  double nearest = INFINITY;
  int32_t row = 0;
  for (const rt_tuned *each = device->tuned; each < device->tuned + device->tuned_count; each++) {
    const double by_size = ratio(size, (double)each->hidden * each->inter);
    if (each->bits != fc2->bits || by_size > 2) continue;
    const double by_load = ratio(load, (double)each->tokens * each->top_k / each->experts);
    const double distance = by_size * by_size * by_load * ratio(problem->groups, each->experts);
    if (by_load > 1.5 || distance >= nearest) continue;
    nearest = distance;
    row = each->kernel;
  }
  return row;
}

/* One matrix has few tiles, each with all of k to go through, so smaller ones may fill a GPU. */
static int32_t filling_row(const rt_gpu *gpu, const rt_problem *problem, int32_t chosen) {
  const rt_matrix *matrix = problem->matrices[0];
  const rt_matmul_kernel *kernels = gpu->device.family->kernels;
  for (int32_t row = chosen - 1; row >= RT_FIRST_FAST_ROW && kernels[row].kind == RT_WMMA; row--) {
    const int64_t workgroups =
        rt_ceil_div(problem->tokens, kernels[chosen].rows) *
        rt_ceil_div(matrix->n, rt_workgroup_columns(&kernels[chosen], matrix->bits));
    if (workgroups < gpu->compute_units && can_run(&gpu->device, row, problem)) chosen = row;
  }
  return chosen;
}

/* Of the rows from first to end, the first that is meant for as many rows as the groups will have,
 * or else the last. Each table starts with GEMV. */
static int32_t fitting_row(const rt_gpu *gpu, const rt_problem *problem, int32_t first,
                           int32_t end) {
  const rt_device *device = &gpu->device;
  const rt_matmul_kernel *kernels = device->family->kernels;
  const double wanted = wanted_rows(gpu, problem, kernels[first].up_to);
  int32_t chosen = NO_ROW;
  for (int32_t row = first; row < end; row++)
    if ((chosen == NO_ROW || kernels[chosen].up_to < wanted) && can_run(device, row, problem))
      chosen = row;
  return chosen;
}

/* Each workgroup reads all of its tile's tokens, so over a very long k, more waves should share
 * them. A tile's unused rows cost little. */
static int32_t sharing_row(const rt_device *device, const rt_problem *problem, int32_t chosen) {
  const rt_matmul_kernel *own = &device->family->kernels[chosen];
  const bool is_long = problem->matrices[1] && problem->matrices[1]->k >= LONG_K;
  return is_long && own->rows > RT_WMMA_GRANULE && chosen + 1 < device->family->count &&
                 own[1].waves >= 2 * own->waves && can_run(device, chosen + 1, problem)
             ? chosen + 1
             : chosen;
}

static int32_t choose_row(const rt_gpu *gpu, const rt_problem *problem) {
  const rt_device *device = &gpu->device;
  int32_t chosen = device->tuned_count ? tuned_row(device, problem) : 0;
  if (chosen && can_run(device, chosen, problem)) return chosen;
  chosen = fitting_row(gpu, problem, RT_FIRST_FAST_ROW, device->family->count);
  if (chosen == NO_ROW) return fitting_row(gpu, problem, 0, RT_FIRST_FAST_ROW);
  return problem->listed ? sharing_row(device, problem, chosen) : filling_row(gpu, problem, chosen);
}

/* Each workgroup normalizes its row again, so a large matrix is better off with another launch. */
static bool normalizes(const rt_gpu *gpu, const rt_matmul_kernel *kernel,
                       const rt_problem *problem) {
  const rt_matrix *matrix = problem->matrices[0];
  return problem->follows_norm && kernel->kind == RT_GEMV && !rt_is_general(kernel) &&
         (int64_t)problem->tokens * matrix->n <= MOST_NORMALIZED_OUTPUTS &&
         rt_input_norm_waves(gpu, matrix->k) <= kernel->waves &&
         rt_gpu_lds_bytes(gpu->device.family, kernel, matrix->bits, kernel->waves) +
                 rt_input_norm_bytes(gpu, matrix->k) <=
             gpu->lds_bytes;
}

/* Room for the larger of the FCs' inputs. */
static size_t split_bytes(const rt_problem *problem) {
  const rt_matrix *fc1 = problem->matrices[0], *fc2 = problem->matrices[1];
  const int64_t steps = rt_max(rt_ceil_div(fc1->k, RT_WMMA_STEP),
                               fc2 ? problem->top_k * rt_ceil_div(fc2->k, RT_WMMA_STEP) : 0);
  return (size_t)(problem->tokens * steps * RT_SPLIT_STEP_BYTES);
}

rt_plan rt_gpu_plan(const rt_device *device, const rt_problem *problem) {
  const rt_gpu *gpu = (const rt_gpu *)device;
  const int32_t row = choose_row(gpu, problem);
  const rt_matmul_kernel *kernel = &device->family->kernels[row];
  const bool is_float16 = problem->type == RT_TYPE_FLOAT16, is_wmma = kernel->kind == RT_WMMA;
  const bool is_general = rt_is_general(kernel), stages = is_wmma && !is_general;
  return (rt_plan){.kernel = row,
                   .tile_rows = kernel->rows,
                   .staged_multiple = stages ? RT_WMMA_STEP : 0,
                   .hidden_type = is_general ? RT_TYPE_FLOAT32 : problem->type,
                   .levels_input = stages && is_float16 && gpu->flushes_subnormals,
                   /* With one row a tile, grouping would gain nothing. */
                   .fused = problem->matrices[1] && kernel->rows == 1,
                   .narrows_partial = stages && !problem->mixes_freely && !problem->is_split,
                   .normalizes = normalizes(gpu, kernel, problem),
                   .workspace_bytes = is_wmma && is_general ? split_bytes(problem) : 0};
}
