/* Matmuls of unquantized tensors without the matrix instruction: for few rows, and for float32. */
#ifndef RUNTIME_KERNELS_POINTWISE_DENSE_H
#define RUNTIME_KERNELS_POINTWISE_DENSE_H

#include "kernels/common/workgroup.h"

/* One block of the output, and its operands' first rows and columns. */
struct DenseBlock {
  Elements left, right, output;
  int64_t rows, columns; /* Up to the output's edges. */
};

template <int kRows, int kColumns, class Multiply>
RT_DEVICE void forEachDenseBlock(const rt_dense_args &job, const Grid &grid, Multiply multiply) {
  const int64_t across = (job.n + kColumns - 1) / kColumns, down = (job.rows + kRows - 1) / kRows;
  for (int64_t block = arch::groupX(); block < job.batch * down * across; block += grid.groups) {
    int64_t batch = block;
    const int64_t column = rt_take_remainder(&batch, across) * kColumns,
                  row = rt_take_remainder(&batch, down) * kRows;
    multiply(DenseBlock{
        {job.left, job.type, (batch * job.rows + row) * job.k},
        {job.right, job.type, batch * job.k * job.n + column * (job.is_transposed ? job.k : 1)},
        {job.output, job.type, (batch * job.rows + row) * job.n + column},
        job.rows - row,
        job.n - column});
  }
}

/* Half of the threads bring a step of each operand into LDS. A thread then sums a square of four.
 */
RT_DEVICE void dense(const rt_dense_args &job, const Grid &grid) {
  constexpr int kTile = RT_DENSE_TILE, kStep = RT_DENSE_STEP, kSide = 4,
                kLoaders = RT_OP_THREADS / 2;
  static_assert(kTile * kStep == kLoaders * RT_RUN &&
                kTile * kTile == RT_OP_THREADS * kSide * kSide);
  using Step = float[kStep][kTile + 4];
  Step &left = reinterpret_cast<Step *>(arch::lds())[0],
       &right = reinterpret_cast<Step *>(arch::lds())[1];
  const bool loadsLeft = arch::thread() < kLoaders;
  const bool alongK = loadsLeft || job.is_transposed;
  const int loader = arch::thread() % kLoaders, runsAcross = (alongK ? kStep : kTile) / RT_RUN;
  const int line = loader / runsAcross, offset = loader % runsAcross * RT_RUN;
  const int row = arch::thread() / (kTile / kSide) * kSide,
            column = arch::thread() % (kTile / kSide) * kSide;

  forEachDenseBlock<kTile, kTile>(job, grid, [&](const DenseBlock &block) RT_LAMBDA {
    const auto load = [&](int64_t k) RT_LAMBDA {
      const int64_t lines = loadsLeft ? block.rows : block.columns;
      const int64_t count =
          alongK ? (line < lines ? job.k - k : 0) : (k + line < job.k ? block.columns : 0);
      if (count <= offset) return Run{};
      return Run::load((loadsLeft ? block.left : block.right)
                           .from((alongK ? line * job.k + k : (k + line) * job.n) + offset),
                       count - offset);
    };
    float sums[kSide][kSide] = {};
    Run next = load(0);
    for (int64_t k = 0; k < job.k; k += kStep) {
      arch::barrier();
      RT_UNROLL
      for (int i = 0; i < RT_RUN; i++)
        (loadsLeft ? left : right)[alongK ? offset + i : line][alongK ? line : offset + i] =
            next.at[i];
      arch::barrier();
      next = load(k + kStep);
      RT_UNROLL_4
      for (int at = 0; at < kStep; at++) {
        RT_UNROLL
        for (int i = 0; i < kSide * kSide; i++)
          sums[i / kSide][i % kSide] += left[at][row + i / kSide] * right[at][column + i % kSide];
      }
    }
    RT_UNROLL
    for (int i = 0; i < kSide * kSide; i++)
      if (row + i / kSide < block.rows && column + i % kSide < block.columns)
        block.output.from((row + i / kSide) * job.n + column)
            .store(i % kSide, sums[i / kSide][i % kSide]);
  });
}

constexpr int kThinRuns = RT_THIN_COLUMNS / RT_RUN, kThinParts = RT_OP_THREADS / kThinRuns;

/* A thread's share of k, for one run of columns. A router is too small to hide the time of a load
 * behind other waves, so where the run is whole and aligned, many are in flight at once. */
template <int kRows>
RT_DEVICE void addThinSums(Run (&sums)[kRows], const rt_dense_args &job, const DenseBlock &block,
                           int column) {
  constexpr int kDepth = 8;
  const Elements right = block.right.from(column);
  const int64_t columns = block.columns - column;
  /* Rows past the end are the last again. */
  const auto leftAt = [&](int row, int64_t k)
                          RT_LAMBDA { return least<int64_t>(row, block.rows - 1) * job.k + k; };
  int64_t k = arch::thread() / kThinRuns;
  for (; k < job.k && right.isUnit(columns) && job.n % RT_RUN == 0; k += kDepth * kThinParts) {
    Words units[kDepth];
    uint32_t values[kDepth][kRows];
    RT_UNROLL
    for (int step = 0; step < kDepth; step++) {
      const int64_t at = least<int64_t>(k + step * kThinParts, job.k - 1);
      units[step] = *reinterpret_cast<const Words *>(right.bytes + at * job.n * 2);
      RT_UNROLL
      for (int row = 0; row < kRows; row++)
        values[step][row] = reinterpret_cast<const uint16_t *>(block.left.bytes)[leftAt(row, at)];
    }
    RT_UNROLL
    for (int step = 0; step < kDepth; step++) {
      const bool exists = k + step * kThinParts < job.k;
      const Run weights = Run::of(exists ? units[step] : Words{}, job.type);
      RT_UNROLL
      for (int row = 0; row < kRows; row++)
        sums[row].addTimes(floatOf(exists ? values[step][row] : 0, job.type), weights);
    }
  }
  for (; k < job.k; k += kThinParts) {
    const Run weights = Run::load(right.from(k * job.n), columns);
    RT_UNROLL
    for (int row = 0; row < kRows; row++)
      sums[row].addTimes(block.left.from(leftAt(row, k)).load(), weights);
  }
}

/* For a small output: a workgroup takes some columns of a few rows, and splits k. */
template <int kRows>
RT_DEVICE void multiplyThin(const rt_dense_args &job, const Grid &grid) {
  constexpr int kWaveSums = kRows * RT_THIN_COLUMNS;
  auto *shared = reinterpret_cast<float *>(arch::lds());
  const int own = arch::thread(), column = own % kThinRuns * RT_RUN;
  forEachDenseBlock<kRows, RT_THIN_COLUMNS>(job, grid, [&](const DenseBlock &block) RT_LAMBDA {
    Run sums[kRows] = {};
    if (column < block.columns) addThinSums(sums, job, block, column);
    arch::barrier();
    RT_UNROLL
    for (int i = 0; i < kRows * RT_RUN; i++) {
      float sum = sums[i / RT_RUN].at[i % RT_RUN];
      RT_UNROLL
      for (int distance = kThinRuns; distance < arch::kLanes; distance *= 2)
        sum += arch::shuffle(sum, arch::lane() ^ distance);
      if (arch::lane() < kThinRuns)
        shared[own / arch::kLanes * kWaveSums + i / RT_RUN * RT_THIN_COLUMNS + column +
               i % RT_RUN] = sum;
    }
    arch::barrier();
    const int row = own / RT_THIN_COLUMNS, place = own % RT_THIN_COLUMNS;
    if (row >= least<int64_t>(kRows, block.rows) || place >= block.columns) return;
    float sum = 0;
    RT_UNROLL
    for (int wave = 0; wave < RT_OP_THREADS / arch::kLanes; wave++)
      sum += shared[wave * kWaveSums + own];
    block.output.from(row * job.n).store(place, sum);
  });
}

RT_DEVICE void dense_thin(const rt_dense_args &job, const Grid &grid) {
  multiplyThin<1>(job, grid);
}
RT_DEVICE void dense_thin_rows(const rt_dense_args &job, const Grid &grid) {
  multiplyThin<RT_THIN_ROWS>(job, grid);
}

/* The same for a transposed right side, such as a tied head. A wave takes one output. */
RT_DEVICE void dense_dots(const rt_dense_args &job, const Grid &grid) {
  constexpr int kDepth = 4, kStep = arch::kLanes * RT_RUN;
  for (int64_t item = grid.firstWave(); item < job.batch * job.n * job.rows;
       item += grid.allWaves()) {
    int64_t line = item;
    const int64_t row = rt_take_remainder(&line, job.rows);
    int64_t batch = line;
    const int64_t column = rt_take_remainder(&batch, job.n);
    const Elements left(job.left, job.type, (batch * job.rows + row) * job.k),
        right(job.right, job.type, line * job.k);
    float sum = 0;
    const auto add = [&](const Run &a, const Run &b) RT_LAMBDA {
      RT_UNROLL
      for (int i = 0; i < RT_RUN; i++) sum += a.at[i] * b.at[i];
    };
    int64_t k = int64_t{arch::lane()} * RT_RUN;
    for (; left.isUnit(job.k) && right.isUnit(job.k) && k + (kDepth - 1) * kStep + RT_RUN <= job.k;
         k += kDepth * kStep) {
      Words units[kDepth][2];
      RT_UNROLL
      for (int i = 0; i < 2 * kDepth; i++)
        units[i / 2][i % 2] = (i % 2 ? right : left).from(k + i / 2 * kStep).unit();
      RT_UNROLL
      for (const auto &pair : units) add(Run::of(pair[0], job.type), Run::of(pair[1], job.type));
    }
    for (; k < job.k; k += kStep)
      add(Run::load(left.from(k), job.k - k), Run::load(right.from(k), job.k - k));
    sum = arch::waveSum(sum);
    if (arch::lane() == 0)
      Elements(job.output, job.type, (batch * job.rows + row) * job.n + column).store(0, sum);
  }
}

#endif
