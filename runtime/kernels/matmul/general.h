/* The matmul for any format, type, shape and alignment, all in float32. A wave owns two columns;
 * its lanes split k into short runs. */
#ifndef RUNTIME_KERNELS_MATMUL_GENERAL_H
#define RUNTIME_KERNELS_MATMUL_GENERAL_H

#include "weight_row.h"

template <int kRows, int kWaves>
class General {
public:
  RT_DEVICE void run(const rt_matmul_launch &launch) {
    const rt_matmul_job &job = launch.job;
    const rt_matrix &matrix = job.matrix;
    const Place place = placeOf(launch);
    enter(job);
    arch::awaitPreviousKernel();
    const rt_tile tile = tileAt(launch, place.rowTile);
    const int column = (place.columnTile * kWaves + arch::wave()) * 2;
    if (!tile.count || column >= matrix.n) return;

    const uint32_t rows[2] = {weightRowOf<false>(job, column), weightRowOf<false>(job, column + 1)};
    const WeightRow weights[2] = {{matrix, tile.group, rows[0]}, {matrix, tile.group, rows[1]}};
    uint32_t inputs[kRows];
    RT_UNROLL
    for (int i = 0; i < kRows; i++) inputs[i] = inputOf(launch, rowAt(job.rows, tile, i));

    float sums[kRows][2] = {};
    for (int first = arch::lane() * kRun; first < matrix.k; first += arch::kLanes * kRun) {
      float even[kRun], odd[kRun];
      weights[0].decode(first, even);
      weights[1].decode(first, odd);
      RT_UNROLL
      for (int row = 0; row < kRows; row++) {
        if (row >= tile.count) continue;
        float values[kRun];
        loadRun(job, inputs[row], first, values);
        RT_UNROLL
        for (int i = 0; i < kRun; i++) {
          sums[row][0] += even[i] * values[i];
          sums[row][1] += odd[i] * values[i];
        }
      }
    }

    /* Lane i stores row i. */
    float own[2] = {};
    RT_UNROLL
    for (int i = 0; i < 2 * kRows; i++) {
      if (i / 2 >= tile.count) continue;
      const float sum = arch::waveSum(sums[i / 2][i % 2]);
      if (arch::lane() == i / 2)
        own[i % 2] = sum + floatOf(loadBias(matrix, tile.group, rows[i % 2]), matrix.bias_type);
    }
    if (arch::lane() < tile.count)
      storeColumnPair(job, job.output_type, rowAt(job.rows, tile, arch::lane()), column, own[0],
                      own[1]);
  }

private:
  static constexpr int kRun = WeightRow::kRun;

  /* Past the row's end, zeros. */
  RT_DEVICE void loadRun(const rt_matmul_job &job, uint32_t row, int first, float (&values)[kRun]) {
    uint32_t bits[kRun];
    RT_UNROLL
    for (int i = 0; i < kRun; i++)
      bits[i] = loadBits(job.input, row + least(first + i, job.matrix.k - 1), job.input_type);
    RT_UNROLL
    for (int i = 0; i < kRun; i++)
      values[i] = first + i < job.matrix.k ? floatOf(bits[i], job.input_type) : 0;
  }
};

#endif
