/* The matmul for many rows. Weights are the matrix instruction's 16-row operand and go straight
 * from memory to registers; tokens are its columns, gathered into LDS a few steps ahead. */
#ifndef RUNTIME_KERNELS_WMMA_H
#define RUNTIME_KERNELS_WMMA_H

#include "matmul.h"
#include "weights.h"

template <class Shape, bool kZeroPoints>
class Wmma {
public:
  RT_DEVICE void run(const rt_matmul_launch &launch) {
    const Place place = enter(launch);
    const rt_tile tile = tileAt(launch, place.rowTile);
    if (!tile.count) return;
    Wmma wave(launch.job, tile, (place.columnTile * Shape::kWaves + arch::wave()) * 16 * kWidth);
    wave.template multiplyAtMost<kRows>();
    wave.store();
  }

private:
  using Tile = arch::Tile;
  static constexpr int kRows = Shape::kRows, kWidth = Shape::kWidth, kDepth = Shape::kDepth;
  static constexpr int kAhead = Shape::kAhead, kStages = kAhead + 1 + Tile::kStepsInFlight;
  static constexpr int kStageBytes = kRows * RT_WMMA_STEP_BYTES;
  static constexpr int kOwnRows = kWidth * Tile::kRowsPerLane, kOwnChunks = 4 / Tile::kParts;
  /* Weight rows are dealt out so that a lane's sums for one token are this many adjacent columns.
   */
  static constexpr int kRun = kWidth * Tile::kAccRows;
  /* Sixteen threads copy one token's step. */
  static constexpr int kRowsPerCopy = Shape::kWaves * arch::kLanes / 16;
  static constexpr int kCopies = (kRows + kRowsPerCopy - 1) / kRowsPerCopy;
  static_assert(kRowsPerCopy % 8 == 0 && kRows <= Shape::kWaves * arch::kLanes, "too few waves");

  struct Step {
    Chunk chunks[kOwnRows][kOwnChunks];
  };

  const rt_matmul_job &job;
  const rt_tile tile;
  const int ownColumn, ownChunk = Tile::part(arch::lane()) * kOwnChunks;
  const int steps = (job.matrix.k + RT_WMMA_STEP - 1) / RT_WMMA_STEP;
  int32_t *const outputRows = reinterpret_cast<int32_t *>(arch::lds() + kStages * kStageBytes);
  WeightRow weights[kOwnRows];
  uint32_t inputBytes[kCopies];
  Step ring[kDepth];
  typename Tile::Acc sums[kWidth][kRows / Tile::kTokens];

  RT_METHOD Wmma(const rt_matmul_job &job, const rt_tile &tile, int firstColumn)
      : job(job), tile(tile), ownColumn(firstColumn + Tile::accOwner(arch::lane()) * kRun) {
    RT_UNROLL
    for (int i = 0; i < kOwnRows; i++) {
      const int row = Tile::operandRow(arch::lane(), i % Tile::kRowsPerLane);
      const int column = firstColumn + Tile::rowOwner(row) * kRun +
                         i / Tile::kRowsPerLane * Tile::kAccRows + Tile::rowSlot(row);
      weights[i] = WeightRow::of(job.matrix, tile.group, weightRowOf<true>(job, column));
    }
    RT_UNROLL
    for (int step = 0; step < kDepth; step++)
      if (step < steps) loadWeights(ring[step], step);

    uint32_t biases[kRun];
    RT_UNROLL
    for (int i = 0; i < kRun; i++)
      biases[i] = loadBias(job.matrix, tile.group, weightRowOf<true>(job, ownColumn + i));
    RT_UNROLL
    for (int i = 0; i < kCopies; i++) inputBytes[i] = rowAt(job.rows, tile, copiedRow(i));
    if (arch::thread() < kRows) outputRows[arch::thread()] = rowAt(job.rows, tile, arch::thread());
    RT_UNROLL
    for (uint32_t &row : inputBytes) row = inputByteOf(job, row) + arch::thread() % 16 * 16;

    RT_UNROLL
    for (int i = 0; i < kRun; i++) {
      RT_UNROLL
      for (int token = 0; token < kRows / Tile::kTokens * Tile::kAccTokens; token++)
        sums[i / Tile::kAccRows][token / Tile::kAccTokens][slotOf(i, token)] =
            arch::toFloat(biases[i]);
    }
    arch::awaitPreviousKernel();
  }

  /* Of a lane's own columns and tokens. */
  RT_DEVICE int slotOf(int column, int token) {
    return column % Tile::kAccRows * Tile::kAccTokens + token % Tile::kAccTokens;
  }

  RT_DEVICE int copiedRow(int copy) { return copy * kRowsPerCopy + arch::thread() / 16; }

  RT_METHOD void loadWeights(Step &into, int step) const {
    RT_UNROLL
    for (int row = 0; row < kOwnRows; row++) {
      RT_UNROLL
      for (int i = 0; i < kOwnChunks; i++)
        into.chunks[row][i] =
            weights[row].template load<kZeroPoints>(job.matrix, step * 4 + ownChunk + i);
    }
  }

  /* Calls visit(copy, place in LDS) for each of this thread's copies of a step. */
  template <int kUsedRows, class Visit>
  RT_METHOD void forEachCopy(int step, Visit visit) const {
    if (step >= steps) return;
    char *first = stageOf(step) + arch::ldsOffset(copiedRow(0), arch::thread() % 16);
    RT_UNROLL
    for (int i = 0; i * kRowsPerCopy < kUsedRows; i++)
      if (kUsedRows % kRowsPerCopy == 0 || copiedRow(i) < kUsedRows)
        visit(i, first + i * kRowsPerCopy * RT_WMMA_STEP_BYTES);
  }

  RT_DEVICE char *stageOf(uint32_t step) { return arch::lds() + step % kStages * kStageBytes; }

  template <int kUsedRows>
  RT_METHOD void beginCopies(arch::LdsCopy (&copies)[kCopies], int step) const {
    const char *input = reinterpret_cast<const char *>(job.input) + step * RT_WMMA_STEP_BYTES;
    forEachCopy<kUsedRows>(step, [&](int i, char *to)
                                     RT_LAMBDA { copies[i].begin(to, input + inputBytes[i]); });
    arch::LdsCopy::closeBatch();
  }

  template <int kUsedRows>
  RT_METHOD void finishCopies(const arch::LdsCopy (&copies)[kCopies], int step) const {
    forEachCopy<kUsedRows>(step, [&](int i, char *to) RT_LAMBDA { copies[i].finish(to); });
  }

  /* Each count of granules has a loop of its own, so a part-filled tile costs only its part. */
  template <int kUsedRows>
  RT_METHOD void multiplyAtMost() {
    if constexpr (kUsedRows > RT_WMMA_GRANULE)
      if (tile.count <= kUsedRows - RT_WMMA_GRANULE)
        return multiplyAtMost<kUsedRows - RT_WMMA_GRANULE>();

    RT_UNROLL
    for (int step = 0; step < kAhead; step++) {
      arch::LdsCopy copies[kCopies];
      beginCopies<kUsedRows>(copies, step);
      finishCopies<kUsedRows>(copies, step);
    }
    rotate(
        ring, steps,
        [&](const Step &loaded, int step) RT_LAMBDA { multiplyStep<kUsedRows>(loaded, step); },
        [&](Step &into, int step) RT_LAMBDA { loadWeights(into, step); });
    Tile::finish(sums);
  }

  template <int kUsedRows>
  RT_METHOD void multiplyStep(const Step &loaded, int step) {
    arch::LdsCopy copies[kCopies];
    arch::LdsCopy::awaitAllBut<kAhead - 1>();
    arch::barrier();
    RT_UNROLL
    for (int chunk = 0; chunk < kOwnChunks; chunk++) {
      Decoder<kZeroPoints> decoders[kOwnRows];
      RT_UNROLL
      for (int row = 0; row < kOwnRows; row++)
        decoders[row] = weights[row].template decoder<kZeroPoints>(
            job.matrix, step * 4 + ownChunk + chunk, loaded.chunks[row][chunk]);
      RT_UNROLL
      for (int word = 0; word < 4; word += Tile::kWords) {
        typename Tile::Operand operands[kWidth];
        RT_UNROLL
        for (int i = 0; i < kOwnRows * Tile::kWords; i++) {
          constexpr int kPerOperand = Tile::kRowsPerLane * Tile::kWords;
          const int row = i / Tile::kWords;
          operands[i / kPerOperand].at[i % kPerOperand] =
              decoders[row].scaled(loaded.chunks[row][chunk].codes.at[word + i % Tile::kWords]);
        }
        Tile::template multiply<kUsedRows / Tile::kTokens>(sums, operands, stageOf(step),
                                                           ownChunk + chunk, word);
        /* Only now, so that the matrix unit has work while the addresses are computed. */
        if (chunk == 0 && word == 0) beginCopies<kUsedRows>(copies, step + kAhead);
      }
    }
    finishCopies<kUsedRows>(copies, step + kAhead);
  }

  /* Calls visit(offset of the output row, sums of the lane's columns) for each of its tokens. */
  template <class Visit>
  RT_METHOD void forEachToken(Visit visit) const {
    RT_UNROLL
    for (int own = 0; own < kRows / Tile::kTokens * Tile::kAccTokens; own++) {
      const int index = own / Tile::kAccTokens;
      const int token =
          index * Tile::kTokens + Tile::accToken(arch::lane(), own % Tile::kAccTokens);
      if (token >= tile.count) continue;
      float run[kRun];
      RT_UNROLL
      for (int i = 0; i < kRun; i++) run[i] = sums[i / Tile::kAccRows][index][slotOf(i, own)];
      visit(static_cast<uint32_t>(outputRows[token] * job.output_pitch), run);
    }
  }

  template <class Element, int kCount>
  struct alignas(kCount * sizeof(Element) < 16 ? kCount * sizeof(Element) : 16) Run {
    Element at[kCount];
  };

  RT_METHOD void store() const {
    if (job.epilogue == RT_STORE_SWIGLU) return storeSwiglu();
    if (ownColumn >= job.matrix.n) return;
    if (job.epilogue == RT_STORE_FLOAT16) return storeFloat16();
    /* This n is another FC's k, so it holds whole runs. */
    forEachToken([&](uint32_t row, const float (&run)[kRun]) RT_LAMBDA {
      float *output = static_cast<float *>(job.output) + row + ownColumn;
      *reinterpret_cast<Run<float, kRun> *>(output) = arch::bitCast<Run<float, kRun>>(run);
    });
  }

  RT_METHOD void storeSwiglu() const {
    const int first = ownColumn / 2;
    if (first >= job.output_pitch) return;
    forEachToken([&](uint32_t row, const float (&run)[kRun]) RT_LAMBDA {
      Run<uint16_t, kRun / 2> halves;
      RT_UNROLL
      for (int i = 0; i < kRun / 2; i++) {
        const bool padding = static_cast<int>(unstaged(first + i)) >= job.matrix.n / 2;
        const uint16_t value = arch::toHalf(swiglu(job.swiglu, run[2 * i], run[2 * i + 1]));
        halves.at[i] = padding ? 0 : value;
      }
      uint16_t *output = static_cast<uint16_t *>(job.output) + row + first;
      *reinterpret_cast<decltype(halves) *>(output) = halves;
    });
  }

  RT_METHOD void storeFloat16() const {
    using Halves = Run<uint16_t, kRun>;
    const bool whole =
        job.matrix.n % kRun == 0 && reinterpret_cast<uintptr_t>(job.output) % alignof(Halves) == 0;
    forEachToken([&](uint32_t row, const float (&run)[kRun]) RT_LAMBDA {
      Halves halves;
      RT_UNROLL
      for (int i = 0; i < kRun; i++) halves.at[i] = arch::toHalf(run[i]);
      uint16_t *output = static_cast<uint16_t *>(job.output) + row + ownColumn;
      if (whole) {
        *reinterpret_cast<Halves *>(output) = halves;
        return;
      }
      RT_UNROLL
      for (int i = 0; i < kRun; i++)
        if (ownColumn + i < job.matrix.n) output[i] = halves.at[i];
    });
  }
};

#endif
