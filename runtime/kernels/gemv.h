/* The matmul for a few rows, which only has to keep memory busy. Eight lanes read 128 bytes of one
 * weight row at each step. A workgroup's waves split k, and also the experts when it combines. */
#ifndef RUNTIME_KERNELS_GEMV_H
#define RUNTIME_KERNELS_GEMV_H

#include "matmul.h"
#include "routing.h"
#include "weights.h"

template <class Shape, bool kZeroPoints>
class Gemv {
public:
  RT_DEVICE void run(const rt_matmul_launch &launch) {
    const rt_matmul_job &job = launch.job;
    const Place place = enter(launch);
    const rt_tile tile = tileAt(launch, place.rowTile);
    if (!tile.count) return;
    Gemv wave(launch, place.columnTile * kColumns, tile.count);
    const int outputRow = rowAt(job.rows, tile, arch::lane() / (kColumns / 2));

    /* A fused tile is one row; in the combining FC, it is one token. */
    const bool fused = kRows == 1 && job.routing.logits;
    const bool combines = fused && job.epilogue == RT_STORE_COMBINED;
    const int topK = job.routing.top_k;
    Choice choice = {tile.group, 1};
    if (combines) {
      choice = choose<false>(job.routing, tile.first, topK, true);
    } else if (fused) {
      const int slot = tile.first % topK;
      const Choice chosen = choose<true>(job.routing, tile.first / topK, slot + 1, false);
      choice.expert = arch::broadcast(chosen.expert, slot);
    }

    const int slots = combines ? topK : 1;
    for (int task = arch::wave(); task < slots * launch.k_parts; task += launch.waves) {
      const int slot = combines ? task % slots : 0;
      const rt_tile rows = {arch::broadcast(choice.expert, slot), tile.first * slots + slot,
                            tile.count};
      wave.accumulate(rows, combines ? task / slots : task, arch::broadcast(choice.mix, slot));
    }
    wave.store(outputRow);
  }

private:
  static constexpr int kRows = Shape::kRows, kWidth = Shape::kWidth, kDepth = Shape::kDepth;
  static constexpr int kRowLanes = RT_GEMV_ROW_LANES, kColumns = arch::kLanes / kRowLanes * kWidth;
  static_assert(kWidth % 2 == 0 && kRows * kColumns / 2 <= arch::kLanes, "one wave stores it all");

  /* A lane loads just one word of its chunk's activations; the wave swaps them through LDS. */
  struct Step {
    Chunk chunks[kWidth];
    Words activations[kRows];
  };

  struct WaveLds {
    Words exchange[kRows][4][kRowLanes + 1];
    float sums[kRows][kColumns];
  };
  static_assert(sizeof(WaveLds) == kRows * (RT_GEMV_EXCHANGE_BYTES + kColumns * sizeof(float)),
                "the launch provides this much LDS");

  const rt_matmul_launch &launch;
  const int firstColumn, rowCount;
  const int rowLane = arch::lane() % kRowLanes, ownWord = arch::lane() / kRowLanes % 4;
  const int ownColumn = arch::lane() / kRowLanes * kWidth;
  WaveLds &lds = reinterpret_cast<WaveLds *>(arch::lds())[arch::wave()];
  float sums[kRows][kWidth] = {};

  RT_METHOD Gemv(const rt_matmul_launch &launch, int firstColumn, int rowCount)
      : launch(launch), firstColumn(firstColumn), rowCount(rowCount) {
    if (!arch::Dot::carriesActivations(1) && arch::lane() < 4 * kRows)
      lds.exchange[arch::lane() / 4][arch::lane() % 4][kRowLanes] = {};
  }

  RT_METHOD bool hasRow(int row) const { return row == 0 || row < rowCount; }

  /* Adds mix times one part of k, and with part 0 the bias too. */
  RT_METHOD void accumulate(const rt_tile &tile, int part, float mix) {
    const rt_matmul_job &job = launch.job;
    const rt_matrix &matrix = job.matrix;
    const uint32_t parts = launch.k_parts;
    const uint32_t steps = (static_cast<uint32_t>(matrix.k) + RT_GEMV_STEP - 1) / RT_GEMV_STEP;
    const int count = static_cast<int>((steps - part + parts - 1) / parts);
    const auto chunkOf = [&](int step)
                             RT_LAMBDA { return (part + step * parts) * kRowLanes + rowLane; };

    WeightRow weights[kWidth];
    uint32_t biases[kWidth], inputBytes[kRows];
    RT_UNROLL
    for (int i = 0; i < kWidth; i++) {
      const uint32_t row = weightRowOf<false>(job, firstColumn + ownColumn + i);
      weights[i] = WeightRow::of(matrix, tile.group, row);
      biases[i] = part == 0 && rowLane == 0 ? loadBias(matrix, tile.group, row) : 0;
    }
    const auto loadWeights = [&](Step &into, int step) RT_LAMBDA {
      RT_UNROLL
      for (int i = 0; i < kWidth; i++)
        into.chunks[i] = weights[i].template load<kZeroPoints>(matrix, chunkOf(step));
    };
    const auto loadActivations = [&](Step &into, int step) RT_LAMBDA {
      const uint32_t byte = (WeightRow::clamp(matrix, chunkOf(step)) * 4 + ownWord) * 16;
      const char *input = reinterpret_cast<const char *>(job.input);
      RT_UNROLL
      for (int row = 0; row < kRows; row++)
        if (hasRow(row))
          into.activations[row] =
              *reinterpret_cast<const Words *>(input + (inputBytes[row] + byte));
    };

    Step ring[kDepth];
    RT_UNROLL
    for (int step = 0; step < kDepth; step++)
      if (step < count) loadWeights(ring[step], step);
    RT_UNROLL
    for (int row = 0; row < kRows; row++)
      inputBytes[row] = inputByteOf(job, rowAt(job.rows, tile, row));
    arch::awaitPreviousKernel();
    RT_UNROLL
    for (int step = 0; step < kDepth; step++)
      if (step < count) loadActivations(ring[step], step);

    rotate(
        ring, count,
        [&](const Step &loaded, int step) RT_LAMBDA {
          exchange(loaded);
          RT_UNROLL
          for (int i = 0; i < kWidth; i += 2) multiply(weights, loaded, chunkOf(step), i, mix);
        },
        [&](Step &into, int step) RT_LAMBDA {
          loadWeights(into, step);
          loadActivations(into, step);
        });

    RT_UNROLL
    for (auto &row : sums) {
      RT_UNROLL
      for (int i = 0; i < kWidth; i++) row[i] += mix * arch::toFloat(biases[i]);
    }
  }

  /* Pairs the activations as decoding pairs the codes. */
  RT_METHOD void exchange(const Step &loaded) {
    arch::waveBarrier();
    RT_UNROLL
    for (int row = 0; row < kRows; row++) {
      if (!hasRow(row)) continue;
      const uint32_t *at = loaded.activations[row].at;
      lds.exchange[row][ownWord][rowLane] = {
          arch::lowHalves(at[0], at[2]), arch::highHalves(at[0], at[2]),
          arch::lowHalves(at[1], at[3]), arch::highHalves(at[1], at[3])};
    }
    arch::waveBarrier();
  }

  /* Weight rows first and first + 1. Scaling the float32 sum costs less than scaling each weight.
   */
  RT_METHOD void multiply(const WeightRow (&weights)[kWidth], const Step &loaded, uint32_t chunk,
                          int first, float mix) {
    const rt_matrix &matrix = launch.job.matrix;
    Words decoded[2][4];
    float scales[2];
    Pair fractions[2];
    RT_UNROLL
    for (int i = 0; i < 2; i++) {
      const Chunk &own = loaded.chunks[first + i];
      const auto decoder = weights[first + i].template decoder<kZeroPoints>(matrix, chunk, own);
      scales[i] = mix * arch::toFloat(decoder.scale);
      fractions[i] = decoder.fraction;
      RT_UNROLL
      for (int word = 0; word < 4; word++) decoded[i][word] = decoder.centered(own.codes.at[word]);
    }
    if (kZeroPoints && matrix.zp_kind == RT_ZP_FLOAT16) {
      RT_UNROLL
      for (int i = 0; i < 2 * 16; i++) {
        Pair &pair = decoded[i / 16][i / 4 % 4].at[i % 4];
        pair = arch::add(pair, fractions[i / 16]);
      }
    }

    const int source = arch::Dot::carriesActivations(arch::lane()) ? rowLane : kRowLanes;
    RT_UNROLL
    for (int row = 0; row < kRows; row++) {
      if (!hasRow(row)) break;
      arch::Dot dot;
      RT_UNROLL
      for (int word = 0; word < 4; word++) {
        const Words activations = lds.exchange[row][word][source];
        dot.add(decoded[0][word], decoded[1][word], activations);
      }
      sums[row][first] += scales[0] * dot.sum(0);
      sums[row][first + 1] += scales[1] * dot.sum(1);
    }
  }

  RT_METHOD void store(int outputRow) {
    RT_UNROLL
    for (int row = 0; row < kRows; row++) {
      if (!hasRow(row)) break;
      RT_UNROLL
      for (int i = 0; i < kWidth; i++) {
        const float sum = arch::sumOfEight(sums[row][i]);
        if (rowLane == 0) lds.sums[row][ownColumn + i] = sum;
      }
    }
    arch::barrier();

    const int row = arch::thread() / (kColumns / 2), column = arch::thread() % (kColumns / 2) * 2;
    if (row >= rowCount) return;
    const auto *waves = reinterpret_cast<const WaveLds *>(arch::lds());
    float even = 0, odd = 0;
    for (int wave = 0; wave < launch.waves; wave++) {
      even += waves[wave].sums[row][column];
      odd += waves[wave].sums[row][column + 1];
    }
    storeColumnPair(launch.job, outputRow, firstColumn + column, even, odd);
  }
};

#endif
