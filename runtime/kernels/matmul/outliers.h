/* The products that the matrix instruction leaves out, added afterwards in float32, one at a time:
 * those of blocks that float16 cannot hold beside the rest of their row, and those of subnormal
 * inputs where it flushes them. */
#ifndef RUNTIME_KERNELS_MATMUL_OUTLIERS_H
#define RUNTIME_KERNELS_MATMUL_OUTLIERS_H

#include "tile_sums.h"
#include "unpacker.h"
#include "weight_row.h"

/* Times this gain, no scale is too small. Times 0, each is. */
constexpr float kNoOutliers = __builtin_huge_valf();

template <class Format, int kRows>
class Outliers {
  using Weights = Unpacker<Format>;
  using Sums = TileSums<kRows, Float16>;

public:
  /* Lane i brings the weight row of column i, and the gain at which its blocks were judged. The LDS
   * is the wave's own, with room for a granule's sums. */
  RT_DEVICE void add(const rt_matmul_launch &launch, int group, uint32_t ownWeightRow,
                     float ownGain, Sums &sums, char *lds) {
    const rt_matrix &matrix = launch.job.matrix;
    const WeightRow row(matrix, group, ownWeightRow);
    /* An infinite weight spoils its column for every token, so one token tells. */
    if (Weights::mayOverflow(matrix) && sums.isFirstRowSpoiled() && overflows(matrix, row))
      ownGain = 0;
    const bool hasBlocks = Weights::kHasOutliers && arch::anyLane(ownGain != kNoOutliers);
    const bool hasInputs = arch::kFlushesSubnormals && launch.job.input_gains &&
                           sums.anyRow([](TileRow row) { return row.hasSubnormals(); });
    if (__builtin_expect(!hasBlocks && !hasInputs, 1)) return;

    /* Not for inputs alone, or a row's bits would depend on the others in its tile. */
    if (hasBlocks) sums.applyFactors(ownGain == 0);
    auto *granule = reinterpret_cast<float *>(lds);
    RT_NO_UNROLL
    for (int first = 0; first < sums.rowCount; first += RT_WMMA_GRANULE) {
      const int ownFirst = arch::lane() / RT_WAVE_COLUMNS * kOwnTokens;
      float own[kOwnTokens] = {};
      sumColumn(launch, row, ownGain, hasInputs, sums.rows + first + ownFirst, own);
      arch::waveBarrier();
      RT_UNROLL
      for (int i = 0; i < kOwnTokens; i++)
        granule[(ownFirst + i) * RT_WAVE_COLUMNS + arch::lane() % RT_WAVE_COLUMNS] =
            arch::kFlushesSubnormals && own[i] != 0 ? own[i] / sums.ownFactor : own[i];
      arch::waveBarrier();
      sums.addGranule(first, granule);
    }
  }

private:
  static constexpr int kSmallestBlock = RT_CHUNK_CODES / Format::kChunkBlocks;
  static constexpr int kOwnTokens = RT_WMMA_GRANULE * RT_WAVE_COLUMNS / arch::kLanes;

  RT_DEVICE bool overflows(const rt_matrix &matrix, const WeightRow &row) {
    bool any = false;
    RT_NO_UNROLL
    for (int i = 0; i < matrix.blocks; i++) {
      const WeightRow::Block block = row.blockAt(i);
      any |= Weights::overflows(matrix, block.scale, block.zeroPoint);
    }
    return any;
  }

  /* One loop, in which the lanes stay together: with more, NVIDIA's compiler doubts that they do in
   * the main loop too. */
  RT_DEVICE void sumColumn(const rt_matmul_launch &launch, const WeightRow &row, float gain,
                           bool hasInputs, const TileRow *tokens, float (&sums)[kOwnTokens]) {
    const rt_matrix &matrix = launch.job.matrix;
    RT_NO_UNROLL
    for (int k = 0; k < matrix.k; k++) {
      const uint32_t block = k >> matrix.block_shift;
      const bool isLeftOut = Weights::isTooSmall(row.storedScale(block) * gain);
      if (!hasInputs && !arch::anyLane(isLeftOut)) {
        k += kSmallestBlock - 1;
        continue;
      }
      const float weight = row.weightAt(k, row.blockAt(block));
      const uint16_t *inputs = static_cast<const uint16_t *>(launch.job.input) + stagedPosition(k);
      RT_UNROLL
      for (int i = 0; i < kOwnTokens; i++) {
        const float input = Float16::toFloat(inputs[inputOf(launch, tokens[i].index)]);
        const bool isFlushed = hasInputs && tokens[i].hasSubnormals() && isSubnormalFloat16(input);
        sums[i] += isLeftOut || isFlushed ? weight * input : 0;
      }
    }
  }
};

#endif
