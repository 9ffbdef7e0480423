#ifndef RUNTIME_KERNELS_MOE_COMBINE_H
#define RUNTIME_KERNELS_MOE_COMBINE_H

#include "kernels/common/elements.h"

/* Sums a token's rows in slot order, so that results repeat bit for bit. */
template <int kColumns>
RT_DEVICE void combineColumns(const rt_combine_job &job, int token, int column) {
  struct alignas(kColumns * sizeof(float)) Floats {
    float at[kColumns];
  };
  struct alignas(kColumns * sizeof(uint16_t)) Halves {
    uint16_t at[kColumns];
  };
  const int firstRow = token * job.top_k;
  const float *partial = job.partial + static_cast<size_t>(firstRow) * job.n + column;
  const uint32_t at = token * job.n + column;
  arch::warm(job.mix + firstRow);
  arch::warm(static_cast<uint16_t *>(job.output) + at);
  arch::awaitPreviousKernel();
  arch::admitNextKernel();
  Floats sums = {};
  RT_UNROLL_8
  for (int slot = 0; slot < job.top_k; slot++, partial += job.n) {
    const Floats values = *reinterpret_cast<const Floats *>(partial);
    const float mix = job.mix[firstRow + slot];
    RT_UNROLL
    for (int i = 0; i < kColumns; i++) sums.at[i] += mix * values.at[i];
  }
  if (job.type == RT_TYPE_FLOAT32) {
    *reinterpret_cast<Floats *>(static_cast<float *>(job.output) + at) = sums;
    return;
  }
  Halves halves;
  RT_UNROLL
  for (int i = 0; i < kColumns; i++) halves.at[i] = sixteenBitsOf(sums.at[i], job.type);
  *reinterpret_cast<Halves *>(static_cast<uint16_t *>(job.output) + at) = halves;
}

RT_DEVICE void combine(const rt_combine_job &job) {
  constexpr int kColumns = RT_COMBINE_COLUMNS;
  const int token = arch::groupY();
  const int first = (arch::groupX() * RT_COMBINE_THREADS + arch::thread()) * kColumns;
  const auto address = reinterpret_cast<uintptr_t>(job.output);
  if (job.n % kColumns == 0 && address % (kColumns * sizeof(float)) == 0) {
    if (first < job.n) combineColumns<kColumns>(job, token, first);
    return;
  }
  for (int column = first; column < first + kColumns && column < job.n; column++)
    combineColumns<1>(job, token, column);
}

#endif
