/* What the matmul kernels share: finding a workgroup's rows and columns, and storing results.
 *
 * A column is one weight row's result. For SwiGLU, columns 2i and 2i + 1 are the gate and up values
 * behind output position i, whichever weight rows those are. */
#ifndef RUNTIME_KERNELS_MATMUL_H
#define RUNTIME_KERNELS_MATMUL_H

#include "staging.h"

using arch::Pair;
using arch::Words;

template <class T>
RT_DEVICE T least(T a, T b) {
  return a < b ? a : b;
}

RT_DEVICE int divide(uint32_t value, rt_divisor divisor) {
  return static_cast<int>(uint64_t{value * 2} * divisor.inverse >> 32);
}

struct Place {
  int rowTile, columnTile;
};

RT_DEVICE Place placeOf(const rt_matmul_launch &launch) {
  const int x = arch::groupX(), column = x >> launch.band_shift;
  return {((arch::groupY() - column) * (1 << launch.band_shift)) + x, column};
}

/* A matmul that follows another puts off waiting until it needs its input. */
RT_DEVICE void enter(const rt_matmul_job &job) {
  if (!job.follows_matmul) arch::awaitPreviousKernel();
  arch::admitNextKernel();
}

/* Has no rows if the workgroup has nothing to do. */
RT_DEVICE rt_tile tileAt(const rt_matmul_launch &launch, int index) {
  const rt_rows &rows = launch.job.rows;
  if (index >= launch.row_tiles) return {};
  if (rows.tiles) {
    const rt_tile tile = arch::loadBeforeAwait(rows.tiles + index);
    return {arch::uniform(tile.group), arch::uniform(tile.first), arch::uniform(tile.count)};
  }
  const int first = index * rows.tile_rows;
  return {0, first, least(rows.tile_rows, rows.count - first)};
}

/* Past the tile's end, its last row again: those results are dropped. */
RT_DEVICE int rowAt(const rt_rows &rows, const rt_tile &tile, int i) {
  const int at = tile.first + least(i, tile.count - 1);
  return rows.order ? arch::loadBeforeAwait(rows.order + at) : at;
}

/* Where a row's input starts, in elements. */
RT_DEVICE uint32_t inputOf(const rt_matmul_launch &launch, uint32_t row) {
  return divide(row, launch.per_input) * launch.job.input_pitch;
}

/* A column past the matrix reads its last row again, and is dropped or stored as zero. */
template <bool kStaged>
RT_DEVICE uint32_t weightRowOf(const rt_matmul_job &job, uint32_t column) {
  const uint32_t n = job.matrix.n;
  if (job.epilogue != RT_STORE_SWIGLU) return least(column, n - 1);
  const uint32_t output = least(kStaged ? unstaged(column / 2) : column / 2, n / 2 - 1);
  return output * job.swiglu.row_step + column % 2 * job.swiglu.up_offset;
}

/* A wave's columns. Lane i works out column i's weight row, and the others ask it. */
struct Columns {
  uint32_t ownWeightRow;

  template <bool kStaged>
  RT_DEVICE Columns from(const rt_matmul_job &job, int first) {
    return {weightRowOf<kStaged>(job, first + arch::lane() % RT_WAVE_COLUMNS)};
  }

  RT_METHOD uint32_t weightRow(int column) const { return arch::shuffle(ownWeightRow, column); }
};

/* The two halves of a copy into LDS, for code that walks its copies once for each. */
struct BeginCopy {
  RT_METHOD void operator()(arch::LdsCopy &copy, char *to, const Words *from) const {
    copy.begin(to, from);
  }
};
struct FinishCopy {
  RT_METHOD void operator()(const arch::LdsCopy &copy, char *to, const Words *) const {
    copy.finish(to);
  }
};

RT_DEVICE uint32_t loadBias(const rt_matrix &matrix, int group, uint32_t weightRow) {
  return matrix.bias ? matrix.bias[group * matrix.n + weightRow] : 0;
}

/* The comparisons let a NaN through, where fmin and fmax would hide it. */
RT_DEVICE float swiglu(const rt_swiglu &constants, float gate, float up) {
  const float limit = constants.limit;
  gate = gate > limit ? limit : gate;
  up = up > limit ? limit : up;
  up = up < -limit ? -limit : up;
  const float sigmoid = arch::reciprocal(1 + arch::exponential(-constants.alpha * gate));
  return gate * sigmoid * (up + constants.beta);
}

/* Stores an even column and the next, unstaged. */
RT_DEVICE void storeColumnPair(const rt_matmul_job &job, int row, int column, float even,
                               float odd) {
  if (column >= job.matrix.n) return;
  const bool both = column + 1 < job.matrix.n;
  const size_t start = static_cast<size_t>(row) * job.output_pitch;
  if (job.epilogue == RT_STORE_FLOAT32) {
    float *output = static_cast<float *>(job.output) + start + column;
    output[0] = even;
    if (both) output[1] = odd;
    return;
  }
  uint16_t *output = static_cast<uint16_t *>(job.output) + start;
  if (job.epilogue == RT_STORE_SWIGLU) {
    output[column / 2] = arch::toHalf(swiglu(job.swiglu, even, odd));
    return;
  }
  output[column] = arch::toHalf(even);
  if (both) output[column + 1] = arch::toHalf(odd);
}

#endif
