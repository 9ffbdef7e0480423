/* A matmul of 16-bit floats on the matrix instruction. A wave owns sets of 16 rows, which it loads
 * itself, and the workgroup brings the right side through LDS. Rows are whole aligned units, and k
 * is at least one step. */
#ifndef RUNTIME_KERNELS_POINTWISE_DENSE_TILED_H
#define RUNTIME_KERNELS_POINTWISE_DENSE_TILED_H

#include "dense.h"
#include "kernels/arch/slab.h"

template <class Half, int kTile>
class DenseTile {
public:
  RT_DEVICE void run(const rt_dense_args &job, const Grid &grid) {
    forEachDenseBlock<kTile, kColumns>(job, grid, [&](const DenseBlock &block) RT_LAMBDA {
      DenseTile tile(job, block);
      tile.multiply();
      tile.store();
    });
  }

private:
  using Slab = arch::Slab;
  static constexpr int kSide = 32, kStep = RT_TILED_STEP, kUnits = kStep / RT_RUN,
                       kPitch = kStep * 2 + 16;
  static constexpr int kColumns = Slab::kHasFewRegisters ? RT_SMALL_TILE : kTile;
  static constexpr int kSets = kTile / RT_SLAB_WAVES / 16, kAcross = kColumns / kSide,
                       kDeep = kStep / kSide;
  /* A thread copies units of two neighboring lines, since those along n are transposed in pairs. */
  static constexpr int kThreads = RT_SLAB_WAVES * arch::kLanes,
                       kCopies = kColumns * kUnits / 2 / kThreads;

  const rt_dense_args &job;
  const DenseBlock &block;
  const uint32_t depth = job.k;
  Slab::Sums sums[kSets][kAcross] = {};
  Slab::Operand left[kSets][kDeep];
  Words next[kCopies][2];
  /* In units from a step's start. Past an edge they repeat the last, whose results are dropped. */
  uint32_t leftPlaces[kSets][Slab::kOwnRows], rightPlaces[kCopies][2];

  RT_METHOD DenseTile(const rt_dense_args &job, const DenseBlock &block) : job(job), block(block) {
    const int rows = least<int64_t>(block.rows, kTile),
              columns = least<int64_t>(block.columns, kColumns);
    RT_UNROLL
    for (int i = 0; i < kSets * Slab::kOwnRows; i++)
      leftPlaces[i % kSets][i / kSets] =
          least(ownRow(i % kSets, i / kSets), rows - 1) * (depth / RT_RUN);
    forEachCopy([&](int copy, int pair, int unit) RT_LAMBDA {
      RT_UNROLL
      for (int i = 0; i < 2; i++)
        rightPlaces[copy][i] = job.is_transposed
                                   ? least(2 * pair + i, columns - 1) * (depth / RT_RUN) + unit
                                   : (2 * pair + i) * static_cast<uint32_t>(job.n / RT_RUN) +
                                         least(unit, columns / RT_RUN - 1);
    });
  }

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

  /* Calls visit(unit, its row's place, its index within the step). */
  template <class Visit>
  RT_METHOD void forEachLeft(int part, Visit visit) {
    RT_UNROLL
    for (int i = 0; i < kSets * Slab::kOwnRows * Slab::kUnits; i++) {
      const int unit = i % Slab::kUnits, own = i / Slab::kUnits % Slab::kOwnRows,
                set = i / Slab::kUnits / Slab::kOwnRows;
      visit(left[set][part].at[own][unit], leftPlaces[set][own],
            part * kSide / RT_RUN + Slab::unitOf(arch::lane(), unit));
    }
  }

  /* The last step moves back to end where k does, so that no load needs a branch. */
  RT_METHOD int64_t startOf(uint32_t k) const { return least(k, depth - kStep); }

  RT_METHOD void loadRight(uint32_t k) {
    const Words *step = reinterpret_cast<const Words *>(block.right.bytes) +
                        startOf(k) * (job.is_transposed ? 1 : job.n) / RT_RUN;
    RT_UNROLL
    for (int i = 0; i < kCopies * 2; i++)
      next[i / 2][i % 2] = arch::loadUnit(step + rightPlaces[i / 2][i % 2]);
  }

  RT_METHOD void loadLeft(uint32_t k, int part) {
    const Words *step = reinterpret_cast<const Words *>(block.left.bytes) + startOf(k) / RT_RUN;
    forEachLeft(part, [&](Words &unit, uint32_t row, int index)
                          RT_LAMBDA { unit = arch::loadUnit(step + row + index); });
  }

  /* On both sides, since an infinity times zero is no zero. */
  RT_METHOD void clearRepeated(int units) {
    const auto clear = [&](Words &unit, int index) RT_LAMBDA {
      RT_UNROLL
      for (Pair &pair : unit.at) pair = index < units ? 0 : pair;
    };
    forEachCopy([&](int copy, int pair, int unit) RT_LAMBDA {
      RT_UNROLL
      for (Words &line : next[copy]) clear(line, job.is_transposed ? unit : 2 * pair / RT_RUN);
    });
    RT_UNROLL
    for (int part = 0; part < kDeep; part++)
      forEachLeft(part, [&](Words &unit, uint32_t, int index) RT_LAMBDA { clear(unit, index); });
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
    for (uint32_t k = 0; k < depth; k += kStep) {
      if (k + kStep > depth) clearRepeated((k + kStep - depth) / RT_RUN);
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
        run.store({block.output.bytes, kTypeOf<Half>, row * job.n + column},
                  block.columns - column);
    }
  }
};

RT_DEVICE void dense_64(const rt_dense_args &job, const Grid &grid) {
  DenseTile<Float16, RT_SMALL_TILE>::run(job, grid);
}
RT_DEVICE void dense_64_bf16(const rt_dense_args &job, const Grid &grid) {
  DenseTile<BFloat16, RT_SMALL_TILE>::run(job, grid);
}
RT_DEVICE void dense_128(const rt_dense_args &job, const Grid &grid) {
  DenseTile<Float16, RT_LARGE_TILE>::run(job, grid);
}
RT_DEVICE void dense_128_bf16(const rt_dense_args &job, const Grid &grid) {
  DenseTile<BFloat16, RT_LARGE_TILE>::run(job, grid);
}

#endif
