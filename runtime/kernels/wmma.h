/* The matmul for many rows. Weights are the matrix instruction's 16-row operand and are decoded
 * in registers; tokens are its columns, gathered into LDS. Both are loaded one batch of steps
 * ahead. */
#ifndef RUNTIME_KERNELS_WMMA_H
#define RUNTIME_KERNELS_WMMA_H

#include "code_buffer.h"
#include "scales.h"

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
  static constexpr int kRows = Shape::kRows, kWidth = Shape::kWidth;
  static constexpr int kBatch = Shape::kDepth, kStages = Shape::kStages;
  static constexpr int kStepBytes = kRows * RT_WMMA_STEP_BYTES, kStageBytes = kBatch * kStepBytes;
  static constexpr int kOwnRows = kWidth * Tile::kRowsPerLane, kOwnChunks = 4 / Tile::kParts;
  /* Weight rows are dealt out so that a lane's sums for one token are this many adjacent columns.
   */
  static constexpr int kRun = kWidth * Tile::kAccRows;
  /* Sixteen threads copy one token's step. */
  static constexpr int kRowsPerCopy = Shape::kWaves * arch::kLanes / 16;
  static constexpr int kCopies = (kRows + kRowsPerCopy - 1) / kRowsPerCopy;
  static_assert(kRowsPerCopy % 8 == 0 && kRows <= Shape::kWaves * arch::kLanes, "too few waves");

  static constexpr int kBatchChunks = kBatch * kOwnChunks;
  using Window = ScaleWindow<16 * kWidth, Shape::kSpan, kZeroPoints>;
  using Codes = CodeBuffer<16 * kWidth, 4 * kBatch>;

  struct Chunk {
    Words codes;
    typename Window::Values values;
  };

  const rt_matmul_job &job;
  const rt_tile tile;
  const int firstColumn, ownColumn = firstColumn + Tile::accOwner(arch::lane()) * kRun;
  const int ownChunk = Tile::part(arch::lane()) * kOwnChunks;
  const int steps = (job.matrix.k + RT_WMMA_STEP - 1) / RT_WMMA_STEP;
  int32_t *const outputRows = reinterpret_cast<int32_t *>(arch::lds() + kStages * kStageBytes);
  char *const waveLds = reinterpret_cast<char *>(outputRows + kRows) +
                        arch::wave() * (Codes::kBytes + Window::kBytes);
  Codes codes{job.matrix, waveLds};
  Window window{job.matrix, tile.group, waveLds + Codes::kBytes, 0};

  typename Window::Row windowRows[kOwnRows];
  uint32_t inputBytes[kCopies];
  arch::LdsCopy copies[kBatch][kCopies];
  typename Tile::Acc sums[kWidth][kRows / Tile::kTokens];

  RT_METHOD Wmma(const rt_matmul_job &job, const rt_tile &tile, int firstColumn)
      : job(job), tile(tile), firstColumn(firstColumn) {
    /* The buffer's rows are in the matrix instruction's order, and the window's in that of columns.
     */
    codes.aim(tile.group, [&](int row) RT_LAMBDA {
      return weightRowOf<true>(job, firstColumn + columnOf(row));
    });
    codes.begin(0);
    RT_UNROLL
    for (int i = 0; i < kOwnRows; i++) {
      const int index = columnOf(ownRow(i));
      windowRows[i] = window.locate(index, weightRowOf<true>(job, firstColumn + index));
    }

    uint32_t biases[kRun];
    RT_UNROLL
    for (int i = 0; i < kRun; i++)
      biases[i] = loadBias(job.matrix, tile.group, weightRowOf<true>(job, ownColumn + i));
    RT_UNROLL
    for (int i = 0; i < kCopies; i++) inputBytes[i] = rowAt(job.rows, tile, copiedRow(i));
    const int outputRow = rowAt(job.rows, tile, arch::thread());
    fillWindow();
    if (arch::thread() < kRows) outputRows[arch::thread()] = outputRow;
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

  RT_DEVICE int ownRow(int i) {
    return i / Tile::kRowsPerLane * 16 + Tile::operandRow(arch::lane(), i % Tile::kRowsPerLane);
  }

  /* Which of the wave's columns a row of its matrix tiles computes. */
  RT_DEVICE int columnOf(uint32_t row) {
    return Tile::rowOwner(row % 16) * kRun + row / 16 * Tile::kAccRows + Tile::rowSlot(row % 16);
  }

  /* Of a lane's own columns and tokens. */
  RT_DEVICE int slotOf(int column, int token) {
    return column % Tile::kAccRows * Tile::kAccTokens + token % Tile::kAccTokens;
  }

  RT_DEVICE int copiedRow(int copy) { return copy * kRowsPerCopy + arch::thread() / 16; }

  /* The i-th of this lane's chunks, counted from a step. */
  RT_METHOD uint32_t chunkOf(int step, int i) const {
    return (step + i / kOwnChunks) * 4 + ownChunk + i % kOwnChunks;
  }

  RT_METHOD void fillWindow() const {
    window.fill(clampChunk(job.matrix, steps * 4),
                [&](int index) RT_LAMBDA { return weightRowOf<true>(job, firstColumn + index); });
  }

  /* Calls visit(copy, place in LDS, source) for each of this thread's copies of a batch. */
  template <int kUsedRows, class Visit>
  RT_METHOD void forEachCopy(char *stage, int first, Visit visit) {
    char *to = stage + arch::ldsOffset(copiedRow(0), arch::thread() % 16);
    const char *from = reinterpret_cast<const char *>(job.input) + first * RT_WMMA_STEP_BYTES;
    RT_UNROLL
    for (int i = 0; i * kRowsPerCopy < kUsedRows; i++) {
      /* Rows past the tile's end keep whatever LDS holds: their sums are dropped. */
      const bool mayBePast = (i + 1) * kRowsPerCopy > kUsedRows - RT_WMMA_GRANULE;
      if (mayBePast && copiedRow(i) >= tile.count) break;
      RT_UNROLL
      for (int step = 0; step < kBatch; step++)
        if (step == 0 || first + step < steps)
          visit(copies[step][i], to + step * kStepBytes + i * kRowsPerCopy * RT_WMMA_STEP_BYTES,
                from + inputBytes[i] + step * RT_WMMA_STEP_BYTES);
    }
  }

  template <int kUsedRows>
  RT_METHOD void beginCopies(char *stage, int first) {
    forEachCopy<kUsedRows>(stage, first,
                           [](arch::LdsCopy &copy, char *to, const char *from)
                               RT_LAMBDA { copy.begin(to, from); });
  }

  template <int kUsedRows>
  RT_METHOD void finishCopies(char *stage, int first) {
    forEachCopy<kUsedRows>(stage, first, [](arch::LdsCopy &copy, char *to, const char *) RT_LAMBDA {
      copy.finish(to);
    });
    arch::closeBatchOfLoads();
    arch::awaitLoadsBut<0>();
    Tile::publishTokens();
  }

  /* Each count of granules has a loop of its own, so a part-filled tile costs only its part. */
  template <int kUsedRows>
  RT_METHOD void multiplyAtMost() {
    if constexpr (kUsedRows > RT_WMMA_GRANULE)
      if (tile.count <= kUsedRows - RT_WMMA_GRANULE)
        return multiplyAtMost<kUsedRows - RT_WMMA_GRANULE>();

    int stage = 0;
    beginCopies<kUsedRows>(arch::lds(), 0);
    RT_NO_UNROLL
    for (int first = 0; first < steps; first += kBatch) {
      char *const tokens = arch::lds() + stage * kStageBytes;
      stage = stage == kStages - 1 ? 0 : stage + 1;
      const int next = first + kBatch;
      codes.finish();
      finishCopies<kUsedRows>(tokens, first);
      arch::waveBarrier();
      Chunk chunks[kBatchChunks][kOwnRows];
      RT_UNROLL
      for (int i = 0; i < kBatchChunks * kOwnRows; i++)
        chunks[i / kOwnRows][i % kOwnRows].codes =
            codes.read(ownRow(i % kOwnRows), chunkOf(0, i / kOwnRows));
      arch::waveBarrier();
      if (next < steps) codes.begin(next * 4);
      if (kStages == 2) Tile::releaseTokens();
      arch::barrier();

      RT_UNROLL
      for (int i = 0; i < kBatchChunks * kOwnRows; i++)
        chunks[i / kOwnRows][i % kOwnRows].values =
            window.read(windowRows[i % kOwnRows], chunkOf(first, i / kOwnRows));
      if (next < steps) beginCopies<kUsedRows>(arch::lds() + stage * kStageBytes, next);
      if (next < steps && !window.holds(next * 4)) {
        window.advance();
        fillWindow();
      }
      RT_UNROLL
      for (int i = 0; i < kBatchChunks; i++) {
        if (i >= kOwnChunks && first + i / kOwnChunks >= steps) break;
        multiplyChunk<kUsedRows>(chunks[i], tokens + i / kOwnChunks * kStepBytes,
                                 ownChunk + i % kOwnChunks);
      }
    }
    Tile::finish(sums);
  }

  template <int kUsedRows>
  RT_METHOD void multiplyChunk(const Chunk (&rows)[kOwnRows], const char *tokens, int chunk) {
    Decoder<kZeroPoints> decoders[kOwnRows];
    RT_UNROLL
    for (int row = 0; row < kOwnRows; row++) decoders[row] = window.decoder(rows[row].values);
    RT_UNROLL
    for (int word = 0; word < 4; word += Tile::kWords) {
      typename Tile::Operand operands[kWidth];
      RT_UNROLL
      for (int i = 0; i < kOwnRows * Tile::kWords; i++) {
        constexpr int kPerOperand = Tile::kRowsPerLane * Tile::kWords;
        const int row = i / Tile::kWords;
        operands[i / kPerOperand].at[i % kPerOperand] =
            decoders[row].scaled(rows[row].codes.at[word + i % Tile::kWords]);
      }
      Tile::template multiply<kUsedRows / Tile::kTokens>(sums, operands, tokens, chunk, word);
    }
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
