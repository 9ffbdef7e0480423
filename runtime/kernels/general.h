/* The matmul for any format, type, shape and alignment, all in float32. A wave owns two columns;
 * its lanes split k into short runs. */
#ifndef RUNTIME_KERNELS_GENERAL_H
#define RUNTIME_KERNELS_GENERAL_H

#include "matmul.h"

/* One row of one group's matrix. */
class WeightRow {
public:
  static constexpr int kRun = 4; /* A run lies within one block. */

  RT_METHOD WeightRow(const rt_matrix &matrix, int group, uint32_t row)
      : matrix(matrix), codes(codesOf(matrix, group, row)), group(group), row(row),
        globalScale(matrix.global_scales ? matrix.global_scales[group] : 1) {}

  /* Past the row's end, its last weight again. */
  RT_METHOD void decode(uint32_t first, float (&weights)[kRun]) const {
    Block block = {};
    RT_UNROLL
    for (uint32_t i = 0; i < kRun; i++) {
      const uint32_t k = least<uint32_t>(first + i, matrix.k - 1);
      if (matrix.block_index)
        block = blockAt(matrix.block_index[k]);
      else if (i == 0)
        block = blockAt(k >> matrix.block_shift);
      weights[i] = (valueOf(codeAt(codes, k)) - block.zeroPoint) * block.scale;
    }
  }

private:
  struct Block {
    float scale, zeroPoint;
  };

  const rt_matrix &matrix;
  const uint8_t *const codes;
  const int group;
  const uint32_t row;
  const float globalScale;

  RT_METHOD uint32_t codeAt(const uint8_t *bytes, uint32_t index) const {
    const uint32_t bit = index * matrix.bits;
    return bytes[bit / 8] >> (bit % 8) & ((1U << matrix.bits) - 1);
  }

  RT_METHOD float valueOf(uint32_t code) const {
    if (matrix.code_type == RT_TYPE_NONE) return static_cast<float>(code);
    return matrix.code_type == RT_TYPE_FLOAT4E2M1 ? fromE2m1(code) : fromE4m3(code);
  }

  RT_METHOD float scaleAt(uint32_t index) const {
    if (matrix.scale_type == RT_TYPE_NONE) return 1;
    const uint8_t *scales = matrix.scales + group * matrix.scale_stride;
    if (matrix.scale_type == RT_TYPE_FLOAT8E8M0) return fromE8m0(scales[index]);
    if (matrix.scale_type == RT_TYPE_FLOAT8E4M3FN) return fromE4m3(scales[index]);
    return loadFloat(scales, index, matrix.scale_type);
  }

  RT_METHOD float zeroPointAt(uint32_t index) const {
    if (matrix.code_type != RT_TYPE_NONE) return 0;
    if (matrix.zp_type == RT_TYPE_NONE) return static_cast<float>(1 << (matrix.bits - 1));
    const uint8_t *zeroPoints = matrix.zero_points + group * matrix.zp_stride;
    return matrix.zp_type == RT_TYPE_UINT8 ? static_cast<float>(codeAt(zeroPoints, index))
                                           : loadFloat(zeroPoints, index, matrix.zp_type);
  }

  RT_METHOD Block blockAt(uint32_t block) const {
    if (block >= static_cast<uint32_t>(matrix.blocks)) return {notANumber(), 0};
    return {scaleAt((row >> matrix.scale_row_shift) * matrix.blocks + block) * globalScale,
            zeroPointAt(row * matrix.zp_pitch + block)};
  }
};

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
