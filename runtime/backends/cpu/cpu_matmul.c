/* Cuts a matmul into tasks for the threads, and applies its epilogue.
 *
 * One thread computes each output from start to end, in an order that depends only on its tile.
 * So the bits do not depend on the number of threads. */
#include <stdatomic.h>

#include "base/types.h"
#include "cpu_device.h"

enum {
  TASKS_PER_THREAD = 24,  /* Enough to even out unequal tiles and threads that start late. */
  STAGED_FLOATS = 1 << 21 /* For one thread. Tiles of very long rows get shorter to fit. */
};

/* A band is the outputs of two panels. A task is a run of bands in one tile. */
typedef struct schedule {
  const rt_matmul_job *job;
  const rt_cpu_kernels *kernels;
  int32_t outputs, band_outputs, bands;
  bool batch_invariant;
  int32_t tasks_per_tile;
  int64_t tasks;
  atomic_int_fast64_t next_task;
} schedule;

static int32_t staged_row_floats(int32_t k) {
  return rt_ceil_div(k, RT_CPU_CHUNK) * RT_CPU_STAGED_PITCH;
}

rt_plan rt_cpu_plan(const rt_device *device, const rt_problem *problem) {
  int32_t k = problem->matrices[0]->k;
  if (problem->matrices[1] && problem->matrices[1]->k > k) k = problem->matrices[1]->k;
  const int32_t row_floats = staged_row_floats(k);
  const int32_t tile_rows = rt_min(RT_CPU_TILE_ROWS, rt_ceil_div(STAGED_FLOATS, row_floats));
  const size_t rows = (size_t)rt_min(tile_rows, problem->tokens * problem->top_k);
  const size_t threads = (size_t)((const rt_cpu_device *)device)->threads;
  return (rt_plan){.tile_rows = tile_rows,
                   .hidden_type = RT_TYPE_FLOAT32,
                   .workspace_bytes = threads * rows * (size_t)row_floats * sizeof(float)};
}

static rt_tile tile_at(const rt_rows *rows, int32_t index) {
  if (rows->tiles) return rows->tiles[index];
  const int32_t first = index * rows->tile_rows;
  return (rt_tile){.first = first, .count = rt_min(rows->tile_rows, rows->count - first)};
}

static int32_t row_at(const rt_rows *rows, int32_t position) {
  return rows->order ? rows->order[position] : position;
}

static int32_t tiles_with_rows(const rt_rows *rows) {
  if (!rows->tiles) return rt_ceil_div(rows->count, rows->tile_rows);
  int32_t used = 0;
  while (used < rows->tile_count && rows->tiles[used].count > 0) used++;
  return used;
}

static rt_matrix matrix_of_group(rt_matrix matrix, int64_t group) {
  matrix.weights += group * matrix.weight_stride;
  if (matrix.scales) matrix.scales += group * matrix.scale_stride;
  if (matrix.zero_points) matrix.zero_points += group * matrix.zp_stride;
  if (matrix.bias)
    matrix.bias = (const char *)matrix.bias + rt_bytes_of(matrix.bias_type, group * matrix.n);
  if (matrix.global_scales) matrix.global_scales += group;
  return matrix;
}

/* Unlike fminf and fmaxf, these comparisons let a NaN through. */
static float at_most(float value, float most) { return value > most ? most : value; }
static float at_least(float value, float least) { return value < least ? least : value; }

static inline float gate_of(const rt_activator *activator, float sum) {
  const float v = at_most(sum, activator->before), floored = at_least(v, activator->floor);
  if (!activator->smooth) return activator->squares ? floored * floored : floored;
  return at_most(v / (1 + expf(-v * (activator->alpha + activator->cubic * v * v))),
                 activator->after);
}

static inline float up_of(const rt_activator *activator, float sum) {
  return at_least(at_most(sum, activator->limit), -activator->limit) + activator->beta;
}

/* Sets count sums of each row, from weight row first on. */
static void compute_sums(rt_cpu_multiply *multiply, const rt_cpu_tile *tile, int32_t first,
                         int32_t count, float *sums) {
  int32_t at = 0;
  do {
    const int32_t panel_rows = rt_min(count - at, RT_CPU_PANEL);
    float bias[RT_CPU_PANEL] = {0};
    for (int32_t i = 0; tile->matrix.bias && i < panel_rows; i++)
      bias[i] = rt_load_float(tile->matrix.bias, tile->matrix.bias_type, first + at + i);
    for (int64_t row = 0; row < tile->rows; row++)
      memcpy(sums + row * RT_CPU_SUMS_PITCH + at, bias, sizeof bias);
    multiply(tile, first + at, sums + at);
  } while ((at += RT_CPU_PANEL) < count);
}

static void run_band(const schedule *schedule, rt_cpu_multiply *multiply, const rt_cpu_tile *tile,
                     int32_t first_position, int32_t band) {
  const rt_matmul_job *job = schedule->job;
  const rt_activator *activator = &job->activator;
  const int32_t first = band * schedule->band_outputs;
  const int32_t count = rt_min(schedule->outputs - first, schedule->band_outputs);
  const int32_t step = job->epilogue == RT_STORE_SWIGLU ? activator->row_step : 1;
  const bool halves = job->epilogue == RT_STORE_SWIGLU && step == 1;
  const int32_t up = halves ? RT_CPU_PANEL : activator->up_offset;

  _Alignas(64) float sums[RT_CPU_TILE_ROWS][RT_CPU_SUMS_PITCH];
  compute_sums(multiply, tile, first * step, count * step, (float *)sums);
  if (halves) compute_sums(multiply, tile, first + activator->up_offset, count, (float *)sums + up);

  for (int32_t row = 0; row < tile->rows; row++) {
    const int64_t at =
        (int64_t)row_at(&job->rows, first_position + row) * job->output_pitch + first;
    float *sum = sums[row];
    if (job->epilogue == RT_STORE_SWIGLU)
      for (int32_t i = 0; i < count; i++)
        sum[i] = gate_of(activator, sum[i * step]) * up_of(activator, sum[i * step + up]);
    else if (job->gates)
      for (int32_t i = 0; i < count; i++) sum[i] = job->gates[at + i] * up_of(activator, sum[i]);
    else if (job->epilogue == RT_STORE_ACTIVATED)
      for (int32_t i = 0; i < count; i++) sum[i] = gate_of(activator, sum[i]);
    schedule->kernels->store(job->output, job->output_type, at, sum, count);
  }
}

static void run_tasks(void *argument, int32_t seat) {
  schedule *schedule = argument;
  const rt_matmul_job *job = schedule->job;
  const int64_t seat_floats =
      (int64_t)rt_min(job->rows.tile_rows, job->rows.count) * staged_row_floats(job->matrix.k);
  rt_cpu_tile tile = {.staged = (float *)job->workspace + seat * seat_floats,
                      .input_type = job->input_type,
                      .activation_type = job->activation_type,
                      .batch_invariant = schedule->batch_invariant};
  rt_cpu_multiply *multiply = NULL;
  int32_t staged_index = 0;
  for (int64_t task; (task = schedule->next_task++) < schedule->tasks;) {
    const int32_t index = (int32_t)(task / schedule->tasks_per_tile);
    const rt_tile rows = tile_at(&job->rows, index);
    if (!multiply || index != staged_index) {
      staged_index = index;
      tile.matrix = matrix_of_group(job->matrix, rows.group);
      tile.rows = rows.count;
      for (int32_t row = 0; row < rows.count; row++) {
        const int64_t input_row = row_at(&job->rows, rows.first + row) / job->rows_per_input;
        schedule->kernels->stage(&tile, row,
                                 (const char *)job->input +
                                     rt_bytes_of(job->input_type, input_row * job->input_pitch));
      }
      multiply = schedule->kernels->prepare(&tile);
    }
    const int64_t part = task % schedule->tasks_per_tile;
    const int64_t end = (part + 1) * schedule->bands / schedule->tasks_per_tile;
    for (int64_t band = part * schedule->bands / schedule->tasks_per_tile; band < end; band++)
      run_band(schedule, multiply, &tile, rows.first, (int32_t)band);
  }
}

rt_status rt_cpu_matmul(rt_device *device, int32_t kernel, const rt_matmul_job *job) {
  (void)kernel; /* Each tile picks its own, by its number of rows. */
  const rt_cpu_device *cpu = (const rt_cpu_device *)device;
  const int32_t tiles = tiles_with_rows(&job->rows);
  if (tiles == 0) return RT_OK;
  const int32_t seats = rt_cpu_seats(cpu, (double)job->rows.count * job->matrix.n * job->matrix.k);
  const int32_t rows_per_output = job->epilogue == RT_STORE_SWIGLU ? 2 : 1;
  schedule schedule = {.job = job,
                       .kernels = cpu->kernels,
                       .batch_invariant = device->batch_invariant,
                       .outputs = job->matrix.n / rows_per_output,
                       .band_outputs = RT_CPU_SUMS_PITCH / rows_per_output};
  schedule.bands = rt_ceil_div(schedule.outputs, schedule.band_outputs);
  schedule.tasks_per_tile = rt_min(schedule.bands, rt_ceil_div(seats * TASKS_PER_THREAD, tiles));
  schedule.tasks = (int64_t)tiles * schedule.tasks_per_tile;
  rt_pool_run(cpu->pool, seats, run_tasks, &schedule);
  return RT_OK;
}
