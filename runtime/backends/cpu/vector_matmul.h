/* One tile of a quantized matmul: staging its inputs, and a band's bias, product and epilogue. */
#ifndef RUNTIME_BACKENDS_CPU_VECTOR_MATMUL_H
#define RUNTIME_BACKENDS_CPU_VECTOR_MATMUL_H

#include "vector_float_inputs.h"
#include "vector_streaming.h"
#if HAS_BYTE_DOTS
#include "vector_int8_inputs.h"
#endif

static int64_t row_at(const rt_cpu_tile *tile, int32_t row) {
  const int32_t *order = tile->job->rows.order;
  return order ? order[tile->first + row] : tile->first + row;
}

static int64_t input_start(const rt_cpu_tile *tile, int32_t row) {
  return row_at(tile, row) / tile->job->rows_per_input * tile->job->input_pitch;
}

static void stage_tile(rt_cpu_tile *tile) {
  const rt_matmul_job *job = tile->job;
  tile->streams = can_stream(tile);
  for (int32_t row = 0; tile->streams && row < tile->rows; row++)
    tile->streams = stage_for_streaming(tile, row, input_start(tile, row));
  if (tile->streams) return;
  if (tile->planes == RT_CPU_FULL_PLANES) tile->planes = 0;
  for (int32_t row = 0; row < tile->rows; row++) {
    const int64_t first = input_start(tile, row);
    for (int32_t column = 0; column < job->matrix.k; column += CHUNK) {
      floats unrounded[CHUNK / LANES];
      load_padded(job->input, job->input_type, first + column,
                  tile->planes ? (float *)unrounded : staged_floats(tile, column, row),
                  rt_min(job->matrix.k - column, CHUNK), CHUNK);
#if HAS_BYTE_DOTS
      if (tile->planes) stage_int8(tile, row, column, unrounded);
#endif
    }
  }
}

/* The sums of weight rows past the matrix's end may become anything. */
static void compute_sums(const rt_cpu_tile *tile, int32_t first_row, lookahead ahead,
                         panel_floats *sums) {
  const rt_matrix *matrix = &tile->matrix;
  panel_floats bias = {0};
  if (matrix->bias)
    load_run(matrix->bias, matrix->bias_type, first_row, (float *)bias,
             rt_min(matrix->n - first_row, PANEL));
  for (int32_t row = 0; row < tile->rows; row++) memcpy(sums[row], bias, sizeof bias);
  if (tile->streams) multiply_streaming(tile, first_row, ahead, sums);
#if HAS_BYTE_DOTS
  else if (tile->planes)
    multiply_by_int8(tile, first_row, ahead, sums);
#endif
  else
    multiply_by_floats(tile, first_row, ahead, sums);
}

/* The order of the operands of larger and smaller lets a NaN through. */
ALWAYS_INLINE floats gate_of(const rt_activator *activator, floats sums) {
  const floats v = smaller(splat(activator->before), sums);
  const floats floored = larger(splat(activator->floor), v);
  if (activator->squares) return floored * floored;
  if (!activator->smooth) return floored;
  return smaller(splat(activator->after),
                 times_sigmoid(v, v * (activator->alpha + activator->cubic * v * v)));
}

ALWAYS_INLINE floats up_of(const rt_activator *activator, floats sums) {
  const floats limit = splat(activator->limit);
  return larger(-limit, smaller(limit, sums)) + activator->beta;
}

/* Gates are in the even lanes of a panel, and up values in the odd ones. */
ALWAYS_INLINE floats interleaved_swiglu(const rt_activator *activator, const float *sums) {
  float gates[LANES], ups[LANES];
  for (int i = 0; i < LANES; i++) {
    gates[i] = sums[2 * i];
    ups[i] = sums[2 * i + 1];
  }
  return gate_of(activator, load_lanes(gates)) * up_of(activator, load_lanes(ups));
}

static void run_band(const rt_cpu_tile *tile, const rt_cpu_band *band, const rt_cpu_band *next) {
  const rt_matmul_job *job = tile->job;
  const rt_activator *activator = &job->activator;
  const bool is_swiglu = job->epilogue == RT_STORE_SWIGLU, has_two = rt_cpu_has_two_panels(job);
  const int32_t step = is_swiglu && !has_two ? 2 : 1, first = band->first_row / step;
  const int32_t count = rt_min(job->matrix.n / (is_swiglu ? 2 : 1) - first, PANEL / step);

  panel_floats sums[RT_CPU_TILE_ROWS], ups[RT_CPU_TILE_ROWS];
  const lookahead following = look_at(&job->matrix, next->group, next->first_row);
  const int32_t up_row = band->first_row + activator->up_offset;
  compute_sums(tile, band->first_row, has_two ? look_at(&tile->matrix, 0, up_row) : following,
               sums);
  if (has_two) compute_sums(tile, up_row, following, ups);

  for (int32_t row = 0; row < tile->rows; row++) {
    const int64_t at = row_at(tile, row) * job->output_pitch + first;
    floats *own = sums[row];
    if (has_two) {
      for (int strip = 0; strip < STRIPS; strip++)
        own[strip] = gate_of(activator, own[strip]) * up_of(activator, ups[row][strip]);
    } else if (is_swiglu) {
      own[0] = interleaved_swiglu(activator, (float *)own);
    } else if (job->gates) {
      panel_floats gates;
      load_padded(job->gates, RT_TYPE_FLOAT32, at, (float *)gates, count, PANEL);
      for (int strip = 0; strip < STRIPS; strip++)
        own[strip] = gates[strip] * up_of(activator, own[strip]);
    } else if (job->epilogue == RT_STORE_ACTIVATED) {
      for (int strip = 0; strip < STRIPS; strip++) own[strip] = gate_of(activator, own[strip]);
    }
    store_run(job->output, job->output_type, at, (float *)own, count);
  }
}

#endif
