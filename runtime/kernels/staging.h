/* The order in which WMMA kernels read activations. A dot product does not care about the order of
 * k, so activations move to where decoding leaves the weights, and weights are never repacked. */
#ifndef RUNTIME_KERNELS_STAGING_H
#define RUNTIME_KERNELS_STAGING_H

#include "arch/arch.h"

/* The k that a staged row holds at this position. It lies in the same step. */
RT_DEVICE uint32_t unstaged(uint32_t position) {
  const uint32_t index = position / 2;
  const uint32_t chunk = index / arch::Tile::kStagedChunkStride % 4, word = index / 16 % 4;
  const uint32_t pair = index / arch::Tile::kStagedPairStride % 4;
  return position - position % RT_WMMA_STEP + chunk * RT_CHUNK_CODES + word * 8 + pair +
         position % 2 * 4;
}

/* Writes the index-th run of RT_STAGE_VALUES staged values. */
RT_DEVICE void stage(const rt_group_job &job, uint32_t index) {
  const uint32_t runs = job.staged_pitch / RT_STAGE_VALUES, token = index / runs;
  if (token >= static_cast<uint32_t>(job.tokens)) return;
  const uint16_t *input = job.input + size_t{token} * job.k;
  arch::Words run = {};
  RT_UNROLL
  for (uint32_t i = 0; i < RT_STAGE_VALUES; i++) {
    const uint32_t k = unstaged(index % runs * RT_STAGE_VALUES + i);
    const uint32_t value = k < static_cast<uint32_t>(job.k) ? input[k] : 0;
    run.at[i / 2] |= value << (i % 2 * 16);
  }
  reinterpret_cast<arch::Words *>(job.staged)[index] = run;
}

#endif
