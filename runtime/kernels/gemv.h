/* The matmul for one row a tile, which only has to keep memory busy. A workgroup owns 16 columns;
 * its waves split k, and also the experts when it combines. Eight lanes read one weight row's step.
 */
#ifndef RUNTIME_KERNELS_GEMV_H
#define RUNTIME_KERNELS_GEMV_H

#include "routing.h"
#include "scales.h"

template <class Shape, rt_zp_kind kZeroPoints>
class Gemv {
public:
  RT_DEVICE void run(const rt_matmul_launch &launch) {
    const rt_matmul_job &job = launch.job;
    const Place place = placeOf(launch);
    Gemv wave(launch, place.columnTile * kColumns);
    enter(job);
    const rt_tile tile = tileAt(launch, place.rowTile);
    if (!tile.count) return;
    const int row = rowAt(job.rows, tile, 0);

    /* When it combines, the tile is a token, with a row for each slot. */
    const bool combines = job.epilogue == RT_STORE_COMBINED;
    const int topK = job.routing.top_k, slots = combines ? topK : 1;
    Choice choice = {tile.group, 1};
    if (combines) {
      choice = choose<false>(job.routing, row, topK, true);
    } else if (job.routing.logits) {
      const int token = divide(row, launch.per_input), slot = row - token * topK;
      choice.expert =
          arch::broadcast(choose<true>(job.routing, token, slot + 1, false).expert, slot);
    }

    for (int task = arch::wave(); task < slots * launch.k_parts; task += launch.waves) {
      const int slot = divide(task, launch.per_part);
      wave.accumulate(arch::broadcast(choice.expert, slot), row * slots + slot,
                      task - slot * launch.k_parts, arch::broadcast(choice.mix, slot));
    }
    wave.store(row);
  }

private:
  static constexpr int kDepth = Shape::kDepth;
  static constexpr int kRowLanes = RT_GEMV_ROW_LANES, kColumns = RT_WAVE_COLUMNS;
  static constexpr int kWidth = kColumns * kRowLanes / arch::kLanes; /* Columns in a lane. */
  static_assert(Shape::kRows == 1 && kWidth % 2 == 0, "a Dot takes one row and two columns");

  /* A lane loads just one word of a step's activations; the wave swaps them through LDS. */
  static constexpr int kStepUnits = kWidth + 1;
  using Inbox = arch::Inbox<kDepth * kStepUnits>;
  using Window = ScaleWindow<Shape::kSpan, kZeroPoints>;

  struct Exchange {
    Words words[4][kRowLanes + 1]; /* The last are zeros, for lanes that carry no activations. */
    float sums[kColumns];
  };
  static_assert(sizeof(Exchange) == RT_GEMV_EXCHANGE_BYTES, "the launch provides this much LDS");

  struct WaveLds {
    Exchange exchange;
    char windowAndInbox[Window::kBytes + Inbox::kLdsBytes];
  };

  struct Step {
    Words codes[kWidth], activations[4];
  };

  const rt_matmul_launch &launch;
  const int firstColumn;
  const Columns columns = Columns::from<false>(launch.job, firstColumn);
  const uint32_t rowLane = arch::lane() % kRowLanes, ownColumn = arch::lane() / kRowLanes * kWidth;
  const uint32_t ownWord = arch::lane() % (4 * kRowLanes);
  WaveLds &lds = reinterpret_cast<WaveLds *>(arch::lds())[arch::wave()];
  Inbox inbox{lds.windowAndInbox + Window::kBytes};
  const Words *codes[kWidth], *input;
  float sums[kWidth] = {}, bias = 0;

  RT_METHOD Gemv(const rt_matmul_launch &launch, int firstColumn)
      : launch(launch), firstColumn(firstColumn) {
    if (arch::lane() < 4) lds.exchange.words[arch::lane()][kRowLanes] = {};
  }

  /* Past the row's end, the last chunk is read again and weighted by zero. */
  RT_METHOD void requestCodes(int slot, uint32_t firstChunk) {
    const uint32_t chunk = least(firstChunk + rowLane, launch.last_chunk);
    RT_UNROLL
    for (int i = 0; i < kWidth; i++) inbox.request(slot * kStepUnits + i, codes[i] + chunk);
  }

  RT_METHOD void requestActivations(int slot, uint32_t firstChunk) {
    const uint32_t word = least(firstChunk * 4 + ownWord, launch.last_chunk * 4 + 3);
    inbox.requestShared(slot * kStepUnits + kWidth, input + word);
  }

  /* Adds mix times one part of k, and with part 0 the bias too. A part fits one window. */
  RT_METHOD void accumulate(int group, int row, uint32_t part, float mix) {
    const rt_matmul_job &job = launch.job;
    const uint32_t begin = part * launch.part_chunks;
    const uint32_t end = least(begin + launch.part_chunks, launch.last_chunk + 1);
    const uint32_t firstBlock = begin >> launch.chunk_shift;

    RT_UNROLL
    for (int i = 0; i < kWidth; i++)
      codes[i] = codesOf(job.matrix, group, columns.weightRow(ownColumn + i));
    requestCodes(0, begin);
    const Window window(launch, group, columns, lds.windowAndInbox);
    window.fill(firstBlock, (end - 1) >> launch.chunk_shift);
    RT_UNROLL
    for (int slot = 1; slot < kDepth; slot++)
      if (begin + slot * kRowLanes < end) requestCodes(slot, begin + slot * kRowLanes);
    const uint32_t ownBias = part ? 0 : loadBias(job.matrix, group, columns.ownWeightRow);
    typename Window::Row windowRows[kWidth];
    RT_UNROLL
    for (int i = 0; i < kWidth; i++) windowRows[i] = window.locate(ownColumn + i, firstBlock);
    input = arch::pinned(reinterpret_cast<const Words *>(job.input + inputOf(launch, row)));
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
        if (chunk >= end) continue;
        const Step step = receive(slot, chunk + kDepth * kRowLanes, end);
        const uint32_t own = chunk + rowLane;
        const uint32_t block = (least(own, launch.last_chunk) >> launch.chunk_shift) - firstBlock;
        BlockValues values[kWidth];
        RT_UNROLL
        for (int i = 0; i < kWidth; i++) values[i] = window.read(windowRows[i], block);
        multiply(values, step, own <= launch.last_chunk ? mix : 0);
      }
    }
    bias += mix * arch::toFloat(ownBias);
  }

  /* Takes a step out of its slot, and asks for the next in its place. */
  RT_METHOD Step receive(int slot, uint32_t nextChunk, uint32_t end) {
    arch::awaitLoadsBut<kDepth - 1>();
    arch::waveBarrier();
    lds.exchange.words[ownWord % 4][ownWord / 4] =
        pairedAsCodes(inbox.take(slot * kStepUnits + kWidth));
    Step step;
    RT_UNROLL
    for (int i = 0; i < kWidth; i++) step.codes[i] = inbox.take(slot * kStepUnits + i);
    arch::waveBarrier();
    if (nextChunk < end) {
      requestCodes(slot, nextChunk);
      requestActivations(slot, nextChunk);
    }
    arch::closeBatchOfLoads();
    const uint32_t source = arch::Dot::carriesActivations(arch::lane()) ? rowLane : kRowLanes;
    RT_UNROLL
    for (int word = 0; word < 4; word++) step.activations[word] = lds.exchange.words[word][source];
    return step;
  }

  /* Scaling the float32 sum costs less than scaling each weight. So does moving a float16 zero
   * point from 8 afterwards, by way of the activations' total. */
  RT_METHOD void multiply(const BlockValues (&values)[kWidth], const Step &step, float weight) {
    arch::Dot total;
    if (kZeroPoints == RT_ZP_FLOAT16) {
      constexpr Pair kOnes = 0x3C00 * kTwice;
      const Words ones = {kOnes, kOnes, kOnes, kOnes};
      RT_UNROLL
      for (const Words &activations : step.activations) total.add(ones, ones, activations);
    }
    RT_UNROLL
    for (int first = 0; first < kWidth; first += 2) {
      arch::Dot dot;
      const Origin even = originOf<kZeroPoints>(values[first]),
                   odd = originOf<kZeroPoints>(values[first + 1]);
      RT_UNROLL
      for (int word = 0; word < 4; word++)
        dot.add(centered(step.codes[first].at[word], even),
                centered(step.codes[first + 1].at[word], odd), step.activations[word]);
      RT_UNROLL
      for (int i = first; i < first + 2; i++) {
        float sum = dot.sum(i - first);
        if (kZeroPoints == RT_ZP_FLOAT16)
          sum += (8 - arch::toFloat(values[i].zeroPoint)) * total.sum(0);
        sums[i] += weight * arch::toFloat(values[i].scale) * sum;
      }
    }
  }

  RT_METHOD void store(int row) {
    RT_UNROLL
    for (int i = 0; i < kWidth; i++) {
      const float sum = arch::sumOfEight(sums[i]) + arch::shuffle(bias, ownColumn + i);
      if (rowLane == 0) lds.exchange.sums[ownColumn + i] = sum;
    }
    arch::barrier();

    const int column = arch::thread() * 2;
    if (column >= kColumns) return;
    const auto *waves = reinterpret_cast<const WaveLds *>(arch::lds());
    float even = 0, odd = 0;
    RT_UNROLL
    for (int wave = 0; wave < Shape::kWaves; wave++) {
      if (wave >= launch.waves) continue;
      even += waves[wave].exchange.sums[column];
      odd += waves[wave].exchange.sums[column + 1];
    }
    storeColumnPair(launch.job, row, firstColumn + column, even, odd);
  }
};

#endif
