/* The matmul for a few rows, which only has to keep memory busy. A workgroup owns 16 columns; its
 * waves split k, and also the experts when it combines. Eight lanes read one weight row's step. */
#ifndef RUNTIME_KERNELS_GEMV_H
#define RUNTIME_KERNELS_GEMV_H

#include "routing.h"
#include "scales.h"

template <class Shape, bool kZeroPoints>
class Gemv {
public:
  RT_DEVICE void run(const rt_matmul_launch &launch) {
    const rt_matmul_job &job = launch.job;
    const Place place = placeOf(launch);
    Gemv wave(launch, place.columnTile * kColumns);
    enter(job);
    const rt_tile tile = tileAt(launch, place.rowTile);
    if (!tile.count) return;
    wave.rowCount = tile.count;
    const int outputRow = rowAt(job.rows, tile, arch::lane() / (kColumns / 2));

    /* A fused tile is one row; in the combining FC, it is one token. */
    const bool fused = kRows == 1 && job.routing.logits;
    const bool combines = fused && job.epilogue == RT_STORE_COMBINED;
    const int topK = job.routing.top_k;
    Choice choice = {tile.group, 1};
    if (combines) {
      choice = choose<false>(job.routing, tile.first, topK, true);
    } else if (fused) {
      const int token = divide(tile.first, launch.per_input), slot = tile.first - token * topK;
      choice.expert =
          arch::broadcast(choose<true>(job.routing, token, slot + 1, false).expert, slot);
    }

    const int slots = combines ? topK : 1;
    for (int task = arch::wave(); task < slots * launch.k_parts; task += launch.waves) {
      const int slot = divide(task, launch.per_part);
      const rt_tile rows = {arch::broadcast(choice.expert, slot), tile.first * slots + slot,
                            tile.count};
      wave.accumulate(rows, task - slot * launch.k_parts, arch::broadcast(choice.mix, slot));
    }
    wave.store(outputRow);
  }

private:
  static constexpr int kRows = Shape::kRows, kDepth = Shape::kDepth;
  static constexpr int kRowLanes = RT_GEMV_ROW_LANES, kColumns = RT_WAVE_COLUMNS;
  static constexpr int kWidth = kColumns * kRowLanes / arch::kLanes; /* Columns in a lane. */
  static_assert(kWidth % 2 == 0 && kRows * kColumns / 2 <= arch::kLanes, "one wave stores it all");

  /* A lane loads just one word of a step's activations; the wave swaps them through LDS. */
  static constexpr int kStepUnits = kWidth + kRows;
  using Inbox = arch::Inbox<kDepth * kStepUnits>;
  using Window = ScaleWindow<Shape::kSpan, kZeroPoints>;

  struct WaveLds {
    Words exchange[kRows][4][kRowLanes + 1];
    float sums[kRows][kColumns];
    char windowAndInbox[Window::kBytes + Inbox::kLdsBytes];
  };
  static_assert(sizeof(WaveLds::exchange) == size_t{kRows} * RT_GEMV_EXCHANGE_BYTES, "as launched");

  const rt_matmul_launch &launch;
  const int firstColumn;
  const Columns columns = Columns::from<false>(launch.job, firstColumn);
  const uint32_t rowLane = arch::lane() % kRowLanes, ownColumn = arch::lane() / kRowLanes * kWidth;
  const uint32_t ownWord = arch::lane() % (4 * kRowLanes);
  WaveLds &lds = reinterpret_cast<WaveLds *>(arch::lds())[arch::wave()];
  Inbox inbox{lds.windowAndInbox + Window::kBytes};
  const Words *codes[kWidth], *inputs[kRows];
  int rowCount = 0;
  float sums[kRows][kWidth] = {}, bias = 0;

  RT_METHOD Gemv(const rt_matmul_launch &launch, int firstColumn)
      : launch(launch), firstColumn(firstColumn) {
    if (!arch::Dot::carriesActivations(1) && arch::lane() < 4 * kRows)
      lds.exchange[arch::lane() / 4][arch::lane() % 4][kRowLanes] = {};
  }

  RT_METHOD bool hasRow(int row) const { return row == 0 || row < rowCount; }

  /* Past the row's end, the last chunk is read again and weighted by zero. */
  RT_METHOD void requestCodes(int slot, uint32_t firstChunk) {
    const uint32_t chunk = least(firstChunk + rowLane, launch.last_chunk);
    RT_UNROLL
    for (int i = 0; i < kWidth; i++) inbox.request(slot * kStepUnits + i, codes[i] + chunk);
  }

  RT_METHOD void requestActivations(int slot, uint32_t firstChunk) {
    const uint32_t word = least(firstChunk * 4 + ownWord, launch.last_chunk * 4 + 3);
    RT_UNROLL
    for (int row = 0; row < kRows; row++)
      if (hasRow(row)) inbox.requestShared(slot * kStepUnits + kWidth + row, inputs[row] + word);
  }

  /* Adds mix times one part of k, and with part 0 the bias too. */
  RT_METHOD void accumulate(const rt_tile &tile, uint32_t part, float mix) {
    const rt_matmul_job &job = launch.job;
    const uint32_t begin = part * launch.part_chunks;
    const uint32_t end = least(begin + launch.part_chunks, launch.last_chunk + 1);
    const uint32_t lastBlock = (end - 1) >> launch.chunk_shift;
    uint32_t firstBlock = begin >> launch.chunk_shift;

    RT_UNROLL
    for (int i = 0; i < kWidth; i++)
      codes[i] = codesOf(job.matrix, tile.group, columns.weightRow(ownColumn + i));
    requestCodes(0, begin);
    const Window window(launch, tile.group, columns, lds.windowAndInbox);
    window.fill(firstBlock, lastBlock);
    RT_UNROLL
    for (int slot = 1; slot < kDepth; slot++)
      if (begin + slot * kRowLanes < end) requestCodes(slot, begin + slot * kRowLanes);
    const uint32_t ownBias = part ? 0 : loadBias(job.matrix, tile.group, columns.ownWeightRow);
    typename Window::Row windowRows[kWidth];
    RT_UNROLL
    for (int i = 0; i < kWidth; i++) windowRows[i] = window.locate(ownColumn + i, firstBlock);
    RT_UNROLL
    for (int row = 0; row < kRows; row++)
      inputs[row] = arch::pinned(
          reinterpret_cast<const Words *>(job.input + inputOf(launch, rowAt(job.rows, tile, row))));
    arch::awaitPreviousKernel();
    RT_UNROLL
    for (int slot = 0; slot < kDepth; slot++) {
      if (begin + slot * kRowLanes < end) requestActivations(slot, begin + slot * kRowLanes);
      arch::closeBatchOfLoads();
    }

    RT_NO_UNROLL
    for (uint32_t first = begin; first < end; first += kDepth * kRowLanes) {
      RT_UNROLL
      for (int slot = 0; slot < kDepth; slot++) {
        const uint32_t chunk = first + slot * kRowLanes;
        if (chunk >= end) break;
        if (__builtin_expect((chunk >> launch.chunk_shift) - firstBlock >= window.span, 0)) {
          firstBlock += window.span;
          window.fill(firstBlock, lastBlock);
          arch::closeBatchOfLoads();
          arch::awaitLoadsBut<0>();
        }
        Words loaded[kWidth];
        receive(slot, loaded, chunk + kDepth * kRowLanes, end);
        const uint32_t own = chunk + rowLane;
        const uint32_t block = (least(own, launch.last_chunk) >> launch.chunk_shift) - firstBlock;
        RT_UNROLL
        for (int i = 0; i < kWidth; i += 2) {
          const Decoder<kZeroPoints> decoders[] = {
              window.decoder(window.read(windowRows[i], block)),
              window.decoder(window.read(windowRows[i + 1], block))};
          multiply(decoders, loaded, i, own <= launch.last_chunk ? mix : 0);
        }
      }
    }
    bias += mix * arch::toFloat(ownBias);
  }

  /* Takes a step out of its slot, pairing the activations as decoding pairs the codes. */
  RT_METHOD void receive(int slot, Words (&loaded)[kWidth], uint32_t nextChunk, uint32_t end) {
    arch::awaitLoadsBut<kDepth - 1>();
    arch::waveBarrier();
    RT_UNROLL
    for (int row = 0; row < kRows; row++) {
      if (!hasRow(row)) break;
      const Words word = inbox.take(slot * kStepUnits + kWidth + row);
      lds.exchange[row][ownWord % 4][ownWord / 4] = {
          arch::lowHalves(word.at[0], word.at[2]), arch::highHalves(word.at[0], word.at[2]),
          arch::lowHalves(word.at[1], word.at[3]), arch::highHalves(word.at[1], word.at[3])};
    }
    RT_UNROLL
    for (int i = 0; i < kWidth; i++) loaded[i] = inbox.take(slot * kStepUnits + i);
    arch::waveBarrier();
    if (nextChunk < end) {
      requestCodes(slot, nextChunk);
      requestActivations(slot, nextChunk);
    }
    arch::closeBatchOfLoads();
  }

  /* Columns first and first + 1. Scaling the float32 sum costs less than scaling each weight. */
  RT_METHOD void multiply(const Decoder<kZeroPoints> (&decoders)[2], const Words (&loaded)[kWidth],
                          int first, float weight) {
    Words decoded[2][4];
    RT_UNROLL
    for (int i = 0; i < 2 * 4; i++)
      decoded[i / 4][i % 4] = decoders[i / 4].centered(loaded[first + i / 4].at[i % 4]);
    if (kZeroPoints && launch.job.matrix.zp_kind == RT_ZP_FLOAT16) {
      RT_UNROLL
      for (int i = 0; i < 2 * 16; i++) {
        Pair &pair = decoded[i / 16][i / 4 % 4].at[i % 4];
        pair = arch::add(pair, decoders[i / 16].fraction);
      }
    }

    const uint32_t source = arch::Dot::carriesActivations(arch::lane()) ? rowLane : kRowLanes;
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
        sums[row][first + i] += weight * arch::toFloat(decoders[i].scale) * dot.sum(i);
    }
  }

  RT_METHOD void store(int outputRow) {
    RT_UNROLL
    for (int i = 0; i < kWidth; i++) {
      const float columnBias = arch::shuffle(bias, ownColumn + i);
      RT_UNROLL
      for (int row = 0; row < kRows; row++) {
        const float sum = arch::sumOfEight(sums[row][i]);
        if (rowLane == 0) lds.sums[row][ownColumn + i] = sum + columnBias;
      }
    }
    arch::barrier();

    const int row = arch::thread() / (kColumns / 2), column = arch::thread() % (kColumns / 2) * 2;
    if (row >= rowCount) return;
    const auto *waves = reinterpret_cast<const WaveLds *>(arch::lds());
    float even = 0, odd = 0;
    RT_UNROLL
    for (int wave = 0; wave < Shape::kWaves; wave++) {
      if (wave >= launch.waves) continue;
      even += waves[wave].sums[row][column];
      odd += waves[wave].sums[row][column + 1];
    }
    storeColumnPair(launch.job, outputRow, firstColumn + column, even, odd);
  }
};

#endif
