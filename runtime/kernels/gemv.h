/* The matmul for a few rows, which only has to keep memory busy. Eight lanes read 128 bytes of one
 * weight row at each step. A workgroup's waves split k, and also the experts when it combines. */
#ifndef RUNTIME_KERNELS_GEMV_H
#define RUNTIME_KERNELS_GEMV_H

#include "routing.h"
#include "scales.h"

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
  static constexpr int kRows = Shape::kRows, kDepth = Shape::kDepth;
  static constexpr int kRowLanes = RT_GEMV_ROW_LANES, kColumns = RT_GEMV_COLUMNS;
  static constexpr int kWidth = kColumns * kRowLanes / arch::kLanes; /* Weight rows in a lane. */
  static_assert(kWidth % 2 == 0 && kRows * kColumns / 2 <= arch::kLanes, "one wave stores it all");

  /* A lane loads just one word of a step's activations; the wave swaps them through LDS. */
  static constexpr int kStepUnits = kWidth + kRows;
  using Inbox = arch::Inbox<kDepth * kStepUnits>;
  using Window = ScaleWindow<kColumns, Shape::kSpan, kZeroPoints>;

  struct WaveLds {
    Words exchange[kRows][4][kRowLanes + 1];
    float sums[kRows][kColumns];
    char windowAndInbox[Window::kBytes + Inbox::kLdsBytes];
  };
  static_assert(sizeof(WaveLds::exchange) == kRows * RT_GEMV_EXCHANGE_BYTES, "as launched");

  const rt_matmul_launch &launch;
  const int firstColumn, rowCount;
  const int rowLane = arch::lane() % kRowLanes;
  const int ownWord = arch::lane() % 4, wordChunk = arch::lane() / 4 % kRowLanes;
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
    const uint32_t steps = (static_cast<uint32_t>(matrix.k) + RT_GEMV_STEP - 1) / RT_GEMV_STEP;
    const uint32_t begin = part * steps / launch.k_parts, end = (part + 1) * steps / launch.k_parts;
    const auto rowOf = [&](int i) RT_LAMBDA { return weightRowOf<false>(job, firstColumn + i); };
    const auto chunkOf = [&](uint32_t step) RT_LAMBDA { return step * kRowLanes + rowLane; };

    Inbox inbox(lds.windowAndInbox + Window::kBytes);
    const Words *codes[kWidth], *inputs[kRows];
    const auto requestCodes = [&](int slot, uint32_t step) RT_LAMBDA {
      RT_UNROLL
      for (int i = 0; i < kWidth; i++)
        inbox.request(slot * kStepUnits + i, codes[i] + clampChunk(matrix, chunkOf(step)));
    };
    const auto requestActivations = [&](int slot, uint32_t step) RT_LAMBDA {
      RT_UNROLL
      for (int row = 0; row < kRows; row++)
        if (hasRow(row))
          inbox.requestShared(slot * kStepUnits + kWidth + row,
                              inputs[row] + clampChunk(matrix, step * kRowLanes + wordChunk) * 4);
    };

    RT_UNROLL
    for (int i = 0; i < kWidth; i++)
      codes[i] = arch::pinned(
          reinterpret_cast<const Words *>(codesOf(matrix, tile.group, rowOf(ownColumn + i))));
    RT_UNROLL
    for (int slot = 0; slot < kDepth; slot++)
      if (begin + slot < end) requestCodes(slot, begin + slot);
    Window window(matrix, tile.group, lds.windowAndInbox, begin * kRowLanes);
    const uint32_t lastChunk = clampChunk(matrix, end * kRowLanes - 1);
    window.fill(lastChunk, rowOf);
    typename Window::Row windowRows[kWidth];
    uint32_t biases[kWidth];
    RT_UNROLL
    for (int i = 0; i < kWidth; i++) {
      windowRows[i] = window.locate(ownColumn + i, rowOf(ownColumn + i));
      biases[i] =
          part == 0 && rowLane == 0 ? loadBias(matrix, tile.group, rowOf(ownColumn + i)) : 0;
    }
    RT_UNROLL
    for (int row = 0; row < kRows; row++)
      inputs[row] =
          arch::pinned(reinterpret_cast<const Words *>(job.input) +
                       (inputByteOf(job, rowAt(job.rows, tile, row)) / sizeof(Words) + ownWord));
    arch::awaitPreviousKernel();
    RT_UNROLL
    for (int slot = 0; slot < kDepth; slot++) {
      if (begin + slot < end) requestActivations(slot, begin + slot);
      arch::closeBatchOfLoads();
    }

    RT_NO_UNROLL
    for (uint32_t first = begin; first < end; first += kDepth) {
      RT_UNROLL
      for (int slot = 0; slot < kDepth; slot++) {
        const uint32_t step = first + slot;
        if (step >= end) break;
        if (!window.holds(step * kRowLanes)) {
          window.advance();
          window.fill(lastChunk, rowOf);
          arch::closeBatchOfLoads();
          arch::awaitLoadsBut<0>();
        }
        arch::awaitLoadsBut<kDepth - 1>();
        exchange(inbox, slot * kStepUnits + kWidth);
        Words loaded[kWidth];
        RT_UNROLL
        for (int i = 0; i < kWidth; i++) loaded[i] = inbox.take(slot * kStepUnits + i);
        if (step + kDepth < end) {
          requestCodes(slot, step + kDepth);
          requestActivations(slot, step + kDepth);
        }
        arch::closeBatchOfLoads();
        RT_UNROLL
        for (int i = 0; i < kWidth; i += 2) {
          const Decoder<kZeroPoints> decoders[] = {
              window.decoder(window.read(windowRows[i], chunkOf(step))),
              window.decoder(window.read(windowRows[i + 1], chunkOf(step)))};
          multiply(decoders, loaded, i, mix);
        }
      }
    }

    RT_UNROLL
    for (auto &row : sums) {
      RT_UNROLL
      for (int i = 0; i < kWidth; i++) row[i] += mix * arch::toFloat(biases[i]);
    }
  }

  /* Pairs the activations as decoding pairs the codes. */
  RT_METHOD void exchange(const Inbox &inbox, int firstUnit) {
    arch::waveBarrier();
    RT_UNROLL
    for (int row = 0; row < kRows; row++) {
      if (!hasRow(row)) continue;
      const Words word = inbox.take(firstUnit + row);
      const uint32_t *at = word.at;
      lds.exchange[row][ownWord][wordChunk] = {
          arch::lowHalves(at[0], at[2]), arch::highHalves(at[0], at[2]),
          arch::lowHalves(at[1], at[3]), arch::highHalves(at[1], at[3])};
    }
    arch::waveBarrier();
  }

  /* Weight rows first and first + 1. Scaling the float32 sum costs less than scaling each weight.
   */
  RT_METHOD void multiply(const Decoder<kZeroPoints> (&decoders)[2], const Words (&codes)[kWidth],
                          int first, float mix) {
    Words decoded[2][4];
    RT_UNROLL
    for (int i = 0; i < 2 * 4; i++)
      decoded[i / 4][i % 4] = decoders[i / 4].centered(codes[first + i / 4].at[i % 4]);
    if (kZeroPoints && launch.job.matrix.zp_kind == RT_ZP_FLOAT16) {
      RT_UNROLL
      for (int i = 0; i < 2 * 16; i++) {
        Pair &pair = decoded[i / 16][i / 4 % 4].at[i % 4];
        pair = arch::add(pair, decoders[i / 16].fraction);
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
      RT_UNROLL
      for (int i = 0; i < 2; i++)
        sums[row][first + i] += mix * arch::toFloat(decoders[i].scale) * dot.sum(i);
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
