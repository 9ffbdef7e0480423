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
    forEachDenseBlock<RT_TILED_ROWS, RT_TILED_COLUMNS>(job, grid,
                                                       [&](const DenseBlock &block) RT_LAMBDA {
                                                         DenseTile tile(job, block);
                                                         tile.multiply();
                                                         tile.store();
                                                       });
  }

private:
  using Slab = arch::Slab;
  static constexpr int kSide = 32, kStep = RT_TILED_STEP, kUnits = kStep / RT_RUN,
                       kPitch = kStep * 2 + 16;
  static constexpr int kSets = RT_TILED_ROWS / RT_SLAB_WAVES / 16,
                       kAcross = RT_TILED_COLUMNS / kSide, kDeep = kStep / kSide;
  /* A thread copies units of two neighboring lines, since those along n are transposed in pairs. */
  static constexpr int kThreads = RT_SLAB_WAVES * arch::kLanes,
                       kCopies = RT_TILED_COLUMNS * kUnits / 2 / kThreads;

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

  RT_METHOD void loadRight(int64_t k) {
    forEachCopy([&](int copy, int pair, int unit) RT_LAMBDA {
      RT_UNROLL
      for (int i = 0; i < 2; i++) {
        const int64_t column = job.is_transposed ? 2 * pair + i : unit * RT_RUN;
        const int64_t depth = k + (job.is_transposed ? unit * RT_RUN : 2 * pair + i);
        const int64_t at = job.is_transposed ? column * job.k + depth : depth * job.n + column;
        next[copy][i] =
            column < block.columns && depth < job.k ? block.right.from(at).unit() : Words{};
      }
    });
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

  RT_METHOD void loadLeft(int64_t k, int part) {
    RT_UNROLL
    for (int i = 0; i < kSets * Slab::kOwnRows * Slab::kUnits; i++) {
      const int unit = i % Slab::kUnits, own = i / Slab::kUnits % Slab::kOwnRows,
                set = i / Slab::kUnits / Slab::kOwnRows;
      const int64_t depth = k + part * kSide + Slab::unitOf(arch::lane(), unit) * RT_RUN,
                    row = ownRow(set, own);
      left[set][part].at[own][unit] =
          row < block.rows && depth < job.k ? block.left.from(row * job.k + depth).unit() : Words{};
    }
  }

  RT_METHOD void multiply() {
    loadRight(0);
    RT_UNROLL
    for (int part = 0; part < kDeep; part++) loadLeft(0, part);
    RT_NO_UNROLL
    for (int64_t k = 0; k < job.k; k += kStep) {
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
      const int64_t row = ownRow(set, own),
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
