/* A matmul of 16-bit floats on the matrix instruction. A wave owns two sets of 16 rows, which it
 * loads itself, and the workgroup brings the right side through LDS. Rows are whole aligned units.
 */
#ifndef RUNTIME_KERNELS_POINTWISE_DENSE_TILED_H
#define RUNTIME_KERNELS_POINTWISE_DENSE_TILED_H

#include "dense.h"
#include "kernels/arch/slab.h"

template <class Half>
class DenseTile {
public:
  RT_DEVICE void run(const rt_dense_args &job, const Grid &grid) {
    forEachDenseBlock<RT_TILED_ROWS, kColumns>(job, grid, [&](const DenseBlock &block) RT_LAMBDA {
      DenseTile tile(job, block);
      tile.multiply();
      tile.store();
    });
  }

private:
  using Slab = arch::Slab;
  static constexpr int kSide = 32, kStep = RT_TILED_STEP, kUnits = kStep / RT_RUN,
                       kPitch = kStep * 2 + 16;
  static constexpr int kColumns = RT_TILED_COLUMNS / (Slab::kHasFewRegisters ? 2 : 1);
  static constexpr int kSets = RT_TILED_ROWS / RT_SLAB_WAVES / 16, kAcross = kColumns / kSide,
                       kDeep = kStep / kSide;
  /* A thread copies units of two neighboring lines, since those along n are transposed in pairs. */
  static constexpr int kThreads = RT_SLAB_WAVES * arch::kLanes,
                       kCopies = kColumns * kUnits / 2 / kThreads;

  const rt_dense_args &job;
  const DenseBlock &block;
  Slab::Sums sums[kSets][kAcross] = {};
  Slab::Operand left[kSets][kDeep];
  Words next[kCopies][2];

  RT_METHOD DenseTile(const rt_dense_args &job, const DenseBlock &block) : job(job), block(block) {}

  RT_DEVICE int ownRow(int set, int i) {
    return (arch::thread() / arch::kLanes * kSets + set) * 16 + Slab::ownRow(arch::lane(), i);
  }

  /* Calls visit(copy, pair of lines, unit). */
  template <class Visit>
  RT_METHOD void forEachCopy(Visit visit) const {
    RT_UNROLL
    for (int i = 0; i < kCopies; i++) {
      const int item = i * kThreads + arch::thread();
      visit(i, job.is_transposed ? item / kUnits : item / 2 % (kStep / 2),
            job.is_transposed ? item % kUnits : item / kStep * 2 + item % 2);
    }
  }

  /* Of a unit of the right side, from a step's start. */
  RT_METHOD int depthOf(int line, int unit) const {
    return job.is_transposed ? unit * RT_RUN : line;
  }

  /* A load past an edge takes the last unit before it, since a branch would cost registers. */
  RT_METHOD void loadRight(int64_t k) {
    forEachCopy([&](int copy, int pair, int unit) RT_LAMBDA {
      RT_UNROLL
      for (int i = 0; i < 2; i++) {
        const int64_t line = job.is_transposed ? least<int64_t>(2 * pair + i, block.columns - 1)
                                               : least(k + 2 * pair + i, job.k - 1);
        const int64_t along = least((job.is_transposed ? k : 0) + unit * RT_RUN,
                                    (job.is_transposed ? job.k : block.columns) - RT_RUN);
        next[copy][i] = unitAt(block.right, line * (job.is_transposed ? job.k : job.n) + along);
      }
    });
  }

  RT_DEVICE Words unitAt(const Elements &halves, int64_t at) {
    return arch::loadUnit(reinterpret_cast<const Words *>(halves.bytes + at * 2));
  }

  RT_DEVICE void clearIf(bool holds, Words &unit) {
    RT_UNROLL
    for (Pair &pair : unit.at) pair = holds ? 0 : pair;
  }

  /* Calls visit(unit, row, depth from the step's start). */
  template <class Visit>
  RT_METHOD void forEachLeft(int part, Visit visit) {
    RT_UNROLL
    for (int i = 0; i < kSets * Slab::kOwnRows * Slab::kUnits; i++) {
      const int unit = i % Slab::kUnits, own = i / Slab::kUnits % Slab::kOwnRows,
                set = i / Slab::kUnits / Slab::kOwnRows;
      visit(left[set][part].at[own][unit], ownRow(set, own),
            part * kSide + Slab::unitOf(arch::lane(), unit) * RT_RUN);
    }
  }

  RT_METHOD void loadLeft(int64_t k, int part) {
    forEachLeft(part, [&](Words &unit, int row, int depth) RT_LAMBDA {
      unit = unitAt(block.left,
                    least<int64_t>(row, block.rows - 1) * job.k + least(k + depth, job.k - RT_RUN));
    });
  }

  RT_METHOD void clearFrom(int end) {
    forEachCopy([&](int copy, int pair, int unit) RT_LAMBDA {
      RT_UNROLL
      for (int i = 0; i < 2; i++) clearIf(depthOf(2 * pair + i, unit) >= end, next[copy][i]);
    });
    RT_UNROLL
    for (int part = 0; part < kDeep; part++)
      forEachLeft(part,
                  [&](Words &unit, int, int depth) RT_LAMBDA { clearIf(depth >= end, unit); });
  }

  RT_METHOD void publish() const {
    forEachCopy([&](int copy, int pair, int unit) RT_LAMBDA {
      if (!job.is_transposed)
        return storeTransposed(arch::lds() + unit * RT_RUN * kPitch + pair * 4, kPitch,
                               next[copy][0], next[copy][1]);
      RT_UNROLL
      for (int i = 0; i < 2; i++)
        reinterpret_cast<Words *>(arch::lds() + (2 * pair + i) * kPitch)[unit] = next[copy][i];
    });
  }

  RT_METHOD void multiply() {
    loadRight(0);
    RT_UNROLL
    for (int part = 0; part < kDeep; part++) loadLeft(0, part);
    RT_NO_UNROLL
    for (int64_t k = 0; k < job.k; k += kStep) {
      if (job.k - k < kStep) clearFrom(static_cast<int>(job.k - k));
      arch::barrier();
      publish();
      arch::barrier();
      loadRight(k + kStep);
      RT_UNROLL
      for (int part = 0; part < kDeep; part++) {
        RT_UNROLL
        for (int i = 0; i < kAcross * kSets; i++)
          Slab::multiply<Half>(sums[i % kSets][i / kSets], left[i % kSets][part],
                               arch::lds() + i / kSets * kSide * kPitch + part * kSide * 2, kPitch);
        loadLeft(k + kStep, part);
      }
    }
  }

  RT_METHOD void store() const {
    RT_UNROLL
    for (int i = 0; i < kSets * Slab::kOwnRows * kAcross * Slab::kRuns; i++) {
      const int held = i % Slab::kRuns, slab = i / Slab::kRuns % kAcross,
                line = i / Slab::kRuns / kAcross;
      const int own = line % Slab::kOwnRows, set = line / Slab::kOwnRows;
      const int64_t row = arch::settled(ownRow(set, own)),
                    column = slab * kSide + Slab::runOf(arch::lane(), held) * RT_RUN;
      Run run;
      RT_UNROLL
      for (int j = 0; j < RT_RUN; j++) run.at[j] = sums[set][slab].at[own][held * RT_RUN + j];
      if (row < block.rows && column < block.columns)
        run.store(block.output.from(row * job.n + column), block.columns - column);
    }
  }
};

RT_DEVICE void dense_tiled(const rt_dense_args &job, const Grid &grid) {
  DenseTile<Float16>::run(job, grid);
}
RT_DEVICE void dense_tiled_bf16(const rt_dense_args &job, const Grid &grid) {
  DenseTile<BFloat16>::run(job, grid);
}

#endif
