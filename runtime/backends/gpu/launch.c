/* Turns each job into kernel launches. */
#include "base/arithmetic.h"
#include "base/types.h"
#include "gpu.h"

enum {
  BAND = 8, /* Row tiles. */
  GEMV_BAND = 128,
  GEMV_ROUNDS = 3,         /* Splitting k stops once the waves would fill the device this often. */
  GEMV_STEPS_PER_WAVE = 4, /* The least that repays a wave's start. */
  GEMV_START_STEPS = 2,
  MEMORY_ATOM_BYTES = 64,
  WIDEST_WINDOW_PITCH = 528,
};

rt_status rt_gpu_launch_now(const rt_gpu *gpu, const rt_launch *launch) {
  RT_ON_GPU_AT_ONCE(gpu);
  const int code = rt_driver_launch(gpu, launch);
  if (code == RT_HIP_SUCCESS) return RT_OK;
  return rt_gpu_check(gpu, code, rt_describe_kernel(gpu->device.family, launch->kernel).symbol);
}

rt_status rt_gpu_launch(const rt_gpu *gpu, int32_t kernel, int64_t groups_x, int64_t groups_y,
                        int32_t threads, int32_t lds_bytes, rt_argument argument) {
  const rt_launch launch = {kernel,
                            (uint32_t)groups_x,
                            (uint32_t)groups_y,
                            (uint32_t)threads,
                            (uint32_t)lds_bytes,
                            argument.bytes,
                            argument.data};
  return (gpu->log ? rt_gpu_launch_logged : rt_gpu_launch_now)(gpu, &launch);
}

static rt_status launch_fixed(const rt_gpu *gpu, int32_t kernel, int64_t groups_x, int64_t groups_y,
                              rt_argument argument) {
  const rt_kernel_needs needs = rt_fixed_needs[kernel];
  return rt_gpu_launch(gpu, kernel, groups_x, groups_y, needs.most_threads, needs.lds_bytes,
                       argument);
}

rt_status rt_gpu_group(rt_device *device, const rt_group_job *job) {
  const rt_gpu *gpu = (rt_gpu *)device;
  rt_group_launch shape = {.job = *job};
  /* Up to one token a wave, the grouping workgroup routes sooner than another launch would. */
  if (job->routing.logits && (job->tokens > RT_GROUP_THREADS / gpu->lanes ||
                              device->batch_invariant || !job->rows.order)) {
    const int64_t groups = rt_ceil_div(job->tokens, RT_ROUTE_THREADS / gpu->lanes);
    RT_TRY(launch_fixed(gpu, RT_ROUTE, groups, 1, RT_ARGUMENT(*job)));
    shape.job.routing.logits = NULL;
  }
  if (!job->rows.order && !job->staged) return RT_OK;
  if (job->rows.order) shape.slices = (int32_t)rt_ceil_div(job->rows.count, RT_SLICE_ROWS);
  const int64_t runs = job->staged ? (int64_t)job->tokens * job->staged_pitch / RT_STAGE_VALUES : 0;
  shape.staging_threads =
      (int32_t)rt_min(RT_GROUP_THREADS, rt_round_up(1 + 2 * runs / gpu->compute_units, gpu->lanes));
  return launch_fixed(gpu, RT_GROUP, shape.slices + rt_ceil_div(runs, shape.staging_threads), 1,
                      RT_ARGUMENT(shape));
}

rt_status rt_gpu_level(rt_device *device, const rt_level_job *job) {
  const rt_gpu *gpu = (rt_gpu *)device;
  const int64_t waves = rt_ceil_div(job->rows, gpu->flushes_subnormals ? 1 : RT_LEVEL_WAVE_ROWS);
  return launch_fixed(gpu, RT_LEVEL, rt_ceil_div(waves, RT_LEVEL_THREADS / gpu->lanes), 1,
                      RT_ARGUMENT(*job));
}

rt_status rt_gpu_combine(rt_device *device, const rt_combine_job *job) {
  const int64_t groups = rt_ceil_div(rt_ceil_div(job->n, RT_COMBINE_COLUMNS), RT_COMBINE_THREADS);
  return launch_fixed((rt_gpu *)device, RT_COMBINE, groups, job->tokens, RT_ARGUMENT(*job));
}

int64_t rt_input_norm_waves(const rt_gpu *gpu, int64_t k) {
  return rt_ceil_div(k * 2 / RT_UNIT_BYTES, (int64_t)RT_INPUT_NORM_UNITS * gpu->lanes);
}

int32_t rt_input_norm_bytes(const rt_gpu *gpu, int32_t k) {
  return RT_INPUT_NORM_BYTES + (gpu->device.family->async_copies ? 2 * k : 0);
}

int32_t rt_workgroup_columns(const rt_matmul_kernel *kernel, int32_t bits) {
  if (kernel->kind == RT_GEMV)
    return rt_is_general(kernel) ? RT_GENERAL_GEMV_COLUMNS : RT_WAVE_COLUMNS;
  return kernel->waves * rt_loading_of(kernel, bits).strips * RT_WAVE_COLUMNS;
}

static int32_t chunk_codes(const rt_matmul_kernel *kernel, int32_t bits) {
  if (rt_is_general(kernel)) return RT_RUN_CODES;
  return kernel->kind == RT_GEMV ? RT_UNIT_BYTES * 8 / bits : RT_CHUNK_CODES;
}

int32_t rt_gpu_lds_bytes(const rt_gpu_family *family, const rt_matmul_kernel *kernel, int32_t bits,
                         int32_t waves) {
  const rt_loading loading = rt_loading_of(kernel, bits);
  const int32_t word = sizeof(int32_t), window = RT_WAVE_COLUMNS * RT_WINDOW_PITCH(loading.span);
  if (rt_is_general(kernel))
    return kernel->kind == RT_GEMV ? waves * RT_GENERAL_GEMV_COLUMNS * word
                                   : kernel->rows * (kernel->stages * RT_SPLIT_STEP_BYTES + word);
  if (kernel->kind == RT_WMMA)
    return kernel->rows * (kernel->stages * loading.depth * RT_WMMA_STEP_BYTES + word) +
           waves * loading.strips *
               (window + loading.ahead * loading.depth * RT_WAVE_COLUMNS * RT_WMMA_STEP * bits / 8);
  /* A step's codes, and one unit of activations in each lane. */
  const int32_t inbox =
      loading.depth * (RT_WAVE_COLUMNS * RT_GEMV_ROW_LANES + family->lanes) * RT_UNIT_BYTES;
  return waves * (RT_GEMV_EXCHANGE_BYTES + window + (family->async_copies ? inbox : 0));
}

/* Sets the span and pitch of the windows, and returns how much LDS that adds to the table's. */
static int32_t size_windows(const rt_gpu *gpu, const rt_matmul_kernel *kernel,
                            rt_matmul_launch *shape) {
  if (rt_is_general(kernel)) return 0;
  const rt_matrix *matrix = &shape->job.matrix;
  const rt_loading loading = rt_loading_of(kernel, matrix->bits);
  const int32_t scale_bits = 8 * (int32_t)rt_max(rt_type_size(matrix->scale_type), 1);
  const int32_t zp_bits =
      matrix->zp_type == RT_TYPE_UINT8 ? matrix->bits : 8 * (int32_t)rt_type_size(matrix->zp_type);
  const int32_t usual = RT_WINDOW_PITCH(loading.span);
  shape->span = (uint32_t)RT_WINDOW_BLOCKS(loading.span, scale_bits, zp_bits);
  shape->window_pitch = (uint32_t)usual;

  /* Where two spans share a line of memory, L2 has dropped it before the second is loaded. */
  const int64_t whole =
      rt_round_up(matrix->blocks, rt_max(RT_SPAN_STEP(scale_bits), RT_SPAN_STEP(zp_bits)));
  const int64_t pitch =
      (whole * (scale_bits + zp_bits) / 8 + (zp_bits ? 2 : 1) * RT_UNIT_BYTES) | RT_UNIT_BYTES;
  if (kernel->kind != RT_WMMA ||
      !RT_WIDENS_WINDOWS(kernel->rows, gpu->device.family->async_copies) ||
      (uint32_t)matrix->blocks <= shape->span ||
      matrix->blocks * scale_bits / 8 % MEMORY_ATOM_BYTES == 0 || pitch > WIDEST_WINDOW_PITCH)
    return 0;
  shape->span = (uint32_t)whole;
  shape->window_pitch = (uint32_t)pitch;
  return kernel->waves * loading.strips * RT_WAVE_COLUMNS * ((int32_t)pitch - usual);
}

static int64_t power_of_two_within(int64_t value) {
  return INT64_C(1) << (63 - __builtin_clzll((uint64_t)value));
}

static rt_divisor divisor(int64_t value) {
  return (rt_divisor){(uint32_t)rt_ceil_div(INT64_C(1) << 31, value)};
}

/* Tiles in one band run side by side, so those of the same group read its weights only once. */
static int32_t band_shift(const rt_matmul_kernel *kernel, const rt_rows *rows, int32_t row_tiles) {
  /* Mostly empty tiles each have a group of their own, and do best to walk its weights in order. */
  if (kernel->kind == RT_WMMA && 2 * rows->count < row_tiles * rows->tile_rows) return 0;
  /* GEMV's rows are small and in no order, so its band holds them all. */
  const int64_t tiles =
      kernel->kind == RT_GEMV ? rt_min(2 * row_tiles - 1, GEMV_BAND) : rt_min(row_tiles, BAND);
  return __builtin_ctzll((uint64_t)power_of_two_within(tiles));
}

static bool is_dense(const rt_matmul_job *job) {
  return !job->routing.logits && !job->rows.tiles && !job->rows.order;
}

static bool is_settled(const rt_device *device, const rt_matrix *matrix) {
  return rt_is_settled(device, matrix->weights) && rt_is_settled(device, matrix->scales) &&
         rt_is_settled(device, matrix->zero_points) && rt_is_settled(device, matrix->bias) &&
         rt_is_settled(device, matrix->global_scales);
}

static int32_t resident_waves(const rt_matmul_kernel *kernel, const rt_matmul_job *job) {
  if (rt_is_general(kernel)) return kernel->resident;
  const int32_t format = rt_find_format(rt_format_of(&job->matrix, job->activation_type));
  return RT_RESIDENT_WAVES(kernel->resident, rt_fast_formats[format].zp_type);
}

/* Of at most so many parts, the count that ends soonest. A last round of workgroups takes as long
 * as a full one. */
static int64_t quickest_parts(const rt_gpu *gpu, int32_t resident, int64_t workgroups,
                              int64_t steps, int64_t most) {
  int64_t best = most, least_time = INT64_MAX;
  for (int64_t parts = most; parts > 0; parts--) {
    const int64_t rounds = rt_ceil_div(workgroups, resident / parts * gpu->compute_units);
    const int64_t time = rounds * (rt_ceil_div(steps, parts) + GEMV_START_STEPS);
    if (time >= least_time) continue;
    least_time = time;
    best = parts;
  }
  return best;
}

/* Splits k just far enough to fill the device, since each wave pays for its own start. */
static void split_gemv(const rt_gpu *gpu, const rt_matmul_kernel *kernel, int64_t workgroups,
                       rt_matmul_launch *shape) {
  const rt_matmul_job *job = &shape->job;
  const bool combines = job->epilogue == RT_STORE_COMBINED;
  const int64_t slots = combines ? job->routing.top_k : 1;
  const int32_t row_lanes = rt_is_general(kernel) ? RT_GENERAL_ROW_LANES : RT_GEMV_ROW_LANES;
  const int64_t step = (int64_t)row_lanes * chunk_codes(kernel, job->matrix.bits);
  const int64_t steps = rt_ceil_div(job->matrix.k, step);
  /* A wave that combines has all the routing to work out, so it had best run from start to end. */
  const int64_t room =
      (int64_t)gpu->compute_units * kernel->resident * (combines ? 1 : GEMV_ROUNDS) / workgroups;
  const int64_t waves = combines ? power_of_two_within(rt_max(2, room)) : rt_max(1, room);
  const int64_t most_waves = rt_min(waves, kernel->waves);
  /* A small dense matrix leaves units idle, so each wave takes only what it can load at once. */
  const int64_t least_steps = is_dense(job) && workgroups <= gpu->compute_units
                                  ? rt_max(1, rt_loading_of(kernel, job->matrix.bits).depth)
                                  : GEMV_STEPS_PER_WAVE;
  int64_t side_by_side = rt_max(1, rt_min(steps / least_steps, most_waves / slots));
  /* Only there does the table say just how many waves are resident. */
  if (!combines && gpu->device.family->async_copies)
    side_by_side =
        quickest_parts(gpu, resident_waves(kernel, job), workgroups, steps, side_by_side);
  const int64_t least_waves = job->norm.gain ? rt_input_norm_waves(gpu, job->matrix.k) : 1;
  const int64_t windows =
      shape->span ? rt_ceil_div(steps, shape->span / rt_max(1, step >> job->matrix.block_shift))
                  : 1;
  const int64_t part_steps =
      rt_min(rt_ceil_div(steps, rt_round_up(windows, side_by_side)), steps / least_waves);
  shape->part_chunks = (uint32_t)(part_steps * row_lanes);
  shape->k_parts = (int32_t)rt_ceil_div(steps, part_steps);
  shape->per_part = divisor(shape->k_parts);
  shape->waves = (int32_t)rt_min(slots * shape->k_parts, rt_max(most_waves, least_waves));
}

static rt_status split_input(const rt_gpu *gpu, const rt_matmul_job *job) {
  const rt_split_launch shape = {
      job->input,      job->workspace,
      job->input_type, job->rows.count / job->rows_per_input,
      job->matrix.k,   (int32_t)rt_ceil_div(job->matrix.k, RT_WMMA_STEP)};
  const int64_t runs = (int64_t)shape.rows * shape.steps * (RT_WMMA_STEP / RT_STAGE_VALUES);
  return launch_fixed(gpu, RT_SPLIT, rt_ceil_div(runs, RT_SPLIT_THREADS), 1, RT_ARGUMENT(shape));
}

rt_status rt_gpu_matmul(rt_device *device, int32_t row, const rt_matmul_job *job) {
  const rt_gpu *gpu = (rt_gpu *)device;
  const rt_matmul_kernel *kernel = &device->family->kernels[row];
  /* The columns also cover the padding of a staged output. */
  const int64_t columns = (job->epilogue == RT_STORE_SWIGLU ? INT64_C(2) : 1) * job->output_pitch;
  const int32_t bits = job->matrix.bits, chunk = chunk_codes(kernel, bits);
  const int64_t column_tiles = rt_ceil_div(columns, rt_workgroup_columns(kernel, bits));
  const int32_t row_tiles = job->epilogue == RT_STORE_COMBINED
                                ? job->rows.count / job->routing.top_k
                                : job->rows.tile_count;
  rt_matmul_launch shape = {
      .job = *job,
      .band_shift = band_shift(kernel, &job->rows, row_tiles),
      .row_tiles = row_tiles,
      .waves = kernel->waves,
      .last_chunk = (uint32_t)(job->matrix.k - 1) / (uint32_t)chunk,
      .chunk_shift = (uint32_t)rt_max(0, job->matrix.block_shift - __builtin_ctz((uint32_t)chunk)),
      .inverse_k = 1 / (float)job->matrix.k,
      .per_input = divisor(job->rows_per_input),
      .loads_early = is_dense(job) && is_settled(device, &job->matrix)};
  const int32_t window_bytes = size_windows(gpu, kernel, &shape);
  if (kernel->kind == RT_GEMV) split_gemv(gpu, kernel, row_tiles * column_tiles, &shape);
  /* FC3 finds its input split by FC1. */
  if (kernel->kind == RT_WMMA && rt_is_general(kernel) && !job->gates)
    RT_TRY(split_input(gpu, job));
  const int32_t id =
      rt_matmul_kernel_id(row, rt_find_format(rt_format_of(&job->matrix, job->activation_type)));
  const int32_t norm_bytes = job->norm.gain ? rt_input_norm_bytes(gpu, job->matrix.k) : 0;
  return rt_gpu_launch(gpu, id, column_tiles << shape.band_shift,
                       rt_ceil_div(row_tiles, 1 << shape.band_shift), shape.waves * gpu->lanes,
                       rt_gpu_lds_bytes(device->family, kernel, bits, shape.waves) + window_bytes +
                           norm_bytes,
                       RT_ARGUMENT(shape));
}
