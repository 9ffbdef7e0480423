/* The matmul for any shape, block size and alignment. A wave owns two columns; its lanes split k.
 */
#ifndef RUNTIME_KERNELS_GENERAL_H
#define RUNTIME_KERNELS_GENERAL_H

#include "scales.h"

RT_DEVICE uint32_t elementAt(const SideTensor &tensor, uint32_t row, uint32_t block) {
  const uint32_t index = row * tensor.rowPitch + block;
  if (tensor.elementNibbles == 1) return tensor.group[index / 2] >> (index % 2 * 4) & 15;
  return reinterpret_cast<const uint16_t *>(tensor.group)[index];
}

RT_DEVICE float weightAt(const rt_matrix &matrix, int group, uint32_t row, uint32_t k) {
  const uint32_t block = k >> matrix.block_shift;
  const uint8_t *codes = matrix.weights + group * matrix.weight_stride + row * matrix.row_bytes;
  const uint32_t code = codes[k / 2] >> (k % 2 * 4) & 15;
  float zeroPoint = 8;
  if (matrix.zp_kind != RT_ZP_NONE) {
    const uint32_t stored =
        elementAt(SideTensor::zeroPoints(matrix, group, matrix.zp_kind), row, block);
    zeroPoint = matrix.zp_kind == RT_ZP_PACKED ? static_cast<float>(stored) : arch::toFloat(stored);
  }
  return (static_cast<float>(code) - zeroPoint) *
         arch::toFloat(elementAt(SideTensor::scales(matrix, group), row, block));
}

template <class Shape>
RT_DEVICE void general(const rt_matmul_launch &launch) {

  const rt_matmul_job &job = launch.job;
  const rt_matrix &matrix = job.matrix;
  const Place place = placeOf(launch);
  enter(job);
  arch::awaitPreviousKernel();
  const rt_tile tile = tileAt(launch, place.rowTile);
  const int column = (place.columnTile * Shape::kWaves + arch::wave()) * 2;
  if (!tile.count || column >= matrix.n) return;

  const uint32_t even = weightRowOf<false>(job, column), odd = weightRowOf<false>(job, column + 1);
  const uint16_t *inputs[Shape::kRows];
  RT_UNROLL
  for (int i = 0; i < Shape::kRows; i++)
    inputs[i] = job.input + inputOf(launch, rowAt(job.rows, tile, i));

  float sums[Shape::kRows][2] = {};
  for (int k = arch::lane(); k < matrix.k; k += arch::kLanes) {
    const float evenWeight = weightAt(matrix, tile.group, even, k);
    const float oddWeight = weightAt(matrix, tile.group, odd, k);
    RT_UNROLL
    for (int i = 0; i < Shape::kRows; i++) {
      const float value = arch::toFloat(inputs[i][k]);
      sums[i][0] += evenWeight * value;
      sums[i][1] += oddWeight * value;
    }
  }

  RT_UNROLL
  for (int i = 0; i < Shape::kRows; i++) {
    const float evenSum = arch::waveSum(sums[i][0]), oddSum = arch::waveSum(sums[i][1]);
    if (i < tile.count && arch::lane() == 0)
      storeColumnPair(job, rowAt(job.rows, tile, i), column,
                      evenSum + arch::toFloat(loadBias(matrix, tile.group, even)),
                      oddSum + arch::toFloat(loadBias(matrix, tile.group, odd)));
  }
}

#endif
