/* Deals a matmul's bands out to the threads.
 *
 * One thread computes each output from start to end, in an order that depends only on its tile.
 * So the bits do not depend on the number of threads. */
#include <stdatomic.h>

#include "base/types.h"
#include "cpu_device.h"

enum {
  STAGED_FLOATS = 1 << 21, /* For one thread. Tiles of very long rows get shorter to fit. */
  MOST_SHARES = 64,
  CLAIMS_PER_SHARE = 6,
};

/* Each thread starts on a share of the bands, where it meets no other, and then helps with the
 * rest. */
typedef struct share {
  _Alignas(64) atomic_int_fast64_t next;
  int64_t end;
} share;

typedef struct schedule {
  const rt_matmul_job *job;
  const rt_cpu_kernels *kernels;
  int32_t planes, share_count, tile_bands;
  bool batch_invariant;
  share *shares;
} schedule;

/* Rows that are streamed take less than twice the room, in steps of up to two chunks. */
static int64_t staged_floats(const rt_matrix *matrix, int64_t rows) {
  return rt_max(rows, 2 * rt_min(rows, RT_CPU_STREAMED_ROWS)) *
         rt_round_up(matrix->k, 2 * RT_CPU_CHUNK);
}

static int64_t seat_floats(const rt_matrix *matrix, int64_t rows) {
  return staged_floats(matrix, rows) +
         (int64_t)(matrix->blocks + RT_CPU_SPARE_BLOCKS) * 2 * RT_CPU_WIDEST_PANEL;
}

/* Unless the user asks, rounding stays far below the activations' own precision. Two planes do so
 * for 16 bits, and none do for float32. */
static int32_t planes_for(const rt_device *device, const rt_problem *problem) {
  if (device->int8_planes) return device->int8_planes;
  return problem->allows_int8 && problem->type != RT_TYPE_FLOAT32 ? 2 : 0;
}

/* A plan's kernel is the count of int8 planes that the inputs may become. */
rt_plan rt_cpu_plan(const rt_device *device, const rt_problem *problem) {
  const rt_matrix *const *matrices = problem->matrices;
  int64_t tile_rows = RT_CPU_TILE_ROWS, floats = 0;
  for (int i = 0; i < 3 && matrices[i]; i++)
    tile_rows =
        rt_min(tile_rows, rt_ceil_div(STAGED_FLOATS, rt_round_up(matrices[i]->k, RT_CPU_CHUNK)));
  const int64_t rows = rt_min(tile_rows, (int64_t)problem->tokens * problem->top_k);
  for (int i = 0; i < 3 && matrices[i]; i++)
    floats = rt_max(floats, seat_floats(matrices[i], rows));
  const size_t threads = (size_t)((const rt_cpu_device *)device)->threads;
  return (rt_plan){.kernel = planes_for(device, problem),
                   .tile_rows = (int32_t)tile_rows,
                   .hidden_type = RT_TYPE_FLOAT32,
                   .workspace_bytes = threads * (size_t)floats * sizeof(float)};
}

static bool takes_int8(const rt_cpu_kernels *kernels, const rt_matrix *matrix) {
  return matrix->bits <= kernels->byte_dot_bits && !matrix->block_index &&
         matrix->code_type != RT_TYPE_FLOAT8E4M3FN;
}

/* Only for integer codes, where floats take off a zero point too. Bytes would overflow, float32
 * inputs would not fit, and without VNNI floats are faster. */
static bool takes_full_planes(const rt_cpu_kernels *kernels, const rt_matmul_job *job) {
  return kernels->byte_dot_bits == 8 && job->matrix.code_type == RT_TYPE_NONE &&
         job->matrix.bits <= 4 && job->input_type != RT_TYPE_FLOAT32;
}

static int32_t planes_of_tile(const schedule *schedule, int32_t rows) {
  if (schedule->planes || rows > 1) return schedule->planes;
  return takes_full_planes(schedule->kernels, schedule->job) ? RT_CPU_FULL_PLANES : 0;
}

static rt_tile tile_at(const rt_rows *rows, int32_t index) {
  if (rows->tiles) return rows->tiles[index];
  const int32_t first = index * rows->tile_rows;
  return (rt_tile){.first = first, .count = rt_min(rows->tile_rows, rows->count - first)};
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

typedef struct progress {
  int32_t share, shares_left;
  int64_t next, end; /* The bands that the thread has claimed. */
} progress;

/* An atomic step stalls the loads in flight, so a claim is a part of what is left. */
static bool claim_bands(const schedule *schedule, progress *own) {
  for (; own->shares_left;
       own->shares_left--, own->share = (own->share + 1) % schedule->share_count) {
    share *from = &schedule->shares[own->share];
    const int64_t left = from->end - from->next, count = rt_ceil_div(left, CLAIMS_PER_SHARE);
    if (left <= 0) continue;
    own->next = atomic_fetch_add(&from->next, count);
    own->end = rt_min(own->next + count, from->end);
    if (own->next < own->end) return true;
  }
  return false;
}

static rt_cpu_band band_at(const schedule *schedule, int64_t index) {
  const int32_t band = (int32_t)rt_take_remainder(&index, schedule->tile_bands);
  return (rt_cpu_band){(int32_t)index, tile_at(&schedule->job->rows, (int32_t)index).group,
                       band * schedule->kernels->panel_rows};
}

/* It is not claimed yet, or the job would end with some threads idle and others a band behind. */
static int64_t likely_next(const schedule *schedule, const progress *own) {
  if (own->next + 1 < own->end) return own->next + 1;
  const share *from = &schedule->shares[own->share];
  const int64_t next = from->next;
  return next < from->end ? next : own->next;
}

static void run_bands(void *argument, int32_t seat) {
  schedule *schedule = argument;
  const rt_matmul_job *job = schedule->job;
  const int64_t most_rows = rt_min(job->rows.tile_rows, job->rows.count);
  float *room = (float *)job->workspace + seat * seat_floats(&job->matrix, most_rows);
  rt_cpu_tile tile = {.job = job,
                      .batch_invariant = schedule->batch_invariant,
                      .staged = room,
                      .terms = room + staged_floats(&job->matrix, most_rows)};
  progress own = {.share = seat % schedule->share_count, .shares_left = schedule->share_count};
  int32_t staged = -1;
  for (; own.next < own.end || claim_bands(schedule, &own); own.next++) {
    const rt_cpu_band band = band_at(schedule, own.next);
    if (band.tile != staged) {
      const rt_tile rows = tile_at(&job->rows, staged = band.tile);
      tile.matrix = matrix_of_group(job->matrix, rows.group);
      tile.first = rows.first;
      tile.rows = rows.count;
      tile.planes = planes_of_tile(schedule, rows.count);
      schedule->kernels->stage(&tile);
    }
    const rt_cpu_band next = band_at(schedule, likely_next(schedule, &own));
    schedule->kernels->run_band(&tile, &band, &next);
  }
}

rt_status rt_cpu_matmul(rt_device *device, int32_t kernel, const rt_matmul_job *job) {
  const rt_cpu_device *cpu = (const rt_cpu_device *)device;
  const rt_matrix *matrix = &job->matrix;
  const int32_t tile_bands =
      rt_ceil_div(matrix->n / (rt_cpu_has_two_panels(job) ? 2 : 1), cpu->kernels->panel_rows);
  const int64_t bands = (int64_t)tiles_with_rows(&job->rows) * tile_bands;
  if (!bands) return RT_OK;
  const double weights = (double)job->rows.count * matrix->n * matrix->k;
  const int32_t seats = rt_min(rt_cpu_seats(cpu, weights * RT_CPU_WEIGHT_COST), bands);
  share shares[MOST_SHARES];
  schedule schedule = {.job = job,
                       .kernels = cpu->kernels,
                       .planes = takes_int8(cpu->kernels, matrix) ? kernel : 0,
                       .share_count = rt_min(seats, MOST_SHARES),
                       .tile_bands = tile_bands,
                       .batch_invariant = device->batch_invariant,
                       .shares = shares};
  for (int32_t i = 0; i < schedule.share_count; i++) {
    atomic_init(&shares[i].next, bands * i / schedule.share_count);
    shares[i].end = bands * (i + 1) / schedule.share_count;
  }
  rt_pool_run(cpu->pool, seats, run_bands, &schedule);
  return RT_OK;
}
