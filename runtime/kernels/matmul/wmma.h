/* The matmul for many rows. Each wave decodes 16 weight rows in registers, as the matrix
 * instruction's first operand; the tokens are its columns, gathered into LDS for all waves. Both
 * are loaded ahead, in batches of steps. */
#ifndef RUNTIME_KERNELS_MATMUL_WMMA_H
#define RUNTIME_KERNELS_MATMUL_WMMA_H

#include "code_buffer.h"
#include "outliers.h"

template <class Shape, class Format>
class Wmma {
public:
  RT_DEVICE void run(const rt_matmul_launch &launch) {
    const Place place = placeOf(launch);
    const int firstColumn = (place.columnTile * Shape::kWaves + arch::wave()) * RT_WAVE_COLUMNS;
    const Columns columns = Columns::from<true>(launch.job, firstColumn);
    enter(launch.job);
    const rt_tile tile = tileAt(launch, place.rowTile);
    if (!tile.count) return;
    Wmma wave(launch, tile, columns);
    wave.template multiplyAtMost<kRows>();
    if constexpr (!Format::kBFloat16)
      Outliers<Format, kRows>::add(launch, tile.group, columns.ownWeightRow, wave.gainOfOutliers,
                                   wave.sums, wave.waveLds);
    wave.sums.store(launch.job, firstColumn, floatOf(wave.bias, launch.job.matrix.bias_type));
  }

private:
  using Tile = arch::Tile;
  static constexpr int kRows = Shape::kRows, kBatch = Shape::kDepth, kStages = Shape::kStages;
  static constexpr int kStepBytes = kRows * RT_WMMA_STEP_BYTES, kStageBytes = kBatch * kStepBytes;
  static constexpr int kOwnRows = Tile::kRowsPerLane, kStepChunks = 4 / Tile::kParts;
  static constexpr int kOwnChunks = kBatch * kStepChunks;
  /* Sixteen threads copy one token's step. */
  static constexpr int kRowsPerCopy = Shape::kWaves * arch::kLanes / 16;
  static constexpr int kCopies = (kRows + kRowsPerCopy - 1) / kRowsPerCopy;
  static_assert(kRowsPerCopy % 8 == 0 && kRows <= Shape::kWaves * arch::kLanes, "too few waves");

  static constexpr int kAhead = Shape::kAhead;
  /* With no other workgroup to keep the matrix unit busy, loads are issued between the products.
   * Those must not branch, or the compiler stops the products from overlapping. */
  static constexpr bool kInterleaves = Shape::kAlone;
  static constexpr int kCopyTurns = kInterleaves ? 2 : 1;
  static_assert(!kInterleaves || (kOwnChunks == 1 && kAhead == 2 && kRows % kRowsPerCopy == 0),
                "interleaving takes one step a batch, and whole copies");

  static constexpr int kChunkUnits = Format::kBits / 4;
  using Codes = CodeBuffer<4 * kBatch, kChunkUnits, kAhead>;
  using Window = ScaleWindow<Shape::kSpan, Format, true>;
  using Weights = Unpacker<Format>;

  static constexpr int kWaveBytes = Codes::kBytes + Window::kBytes;

  static_assert(kWaveBytes >= RT_WMMA_GRANULE * RT_WAVE_COLUMNS * sizeof(float),
                "room for outliers");

  struct Chunk {
    Words codes[kChunkUnits];
    BlockValues values;
  };

  const rt_matmul_launch &launch;
  const int rowCount;
  const uint32_t ownChunk = Tile::part(arch::lane()) * kStepChunks;
  const int copiedRow = arch::thread() >> 4,
            copyOffset = arch::ldsOffset(copiedRow, (arch::thread() & 15));
  char *const waveLds = arch::lds() + kStages * kStageBytes + arch::wave() * kWaveBytes;
  Codes codes;
  Window window;

  typename Window::Row windowRows[kOwnRows];
  uint32_t inputUnits[kCopies], bias;
  arch::LdsCopy copies[kBatch][kCopies];
  float gains[kOwnRows] = {}, gainOfOutliers = kNoOutliers, gainOfInput = 1;
  TileSums<kRows, typename Format::Activation> sums{tileRows(), rowCount, 1 / Weights::kFixedGain};

  RT_DEVICE TileRow *tileRows() {
    return reinterpret_cast<TileRow *>(arch::lds() + kStages * kStageBytes +
                                       Shape::kWaves * kWaveBytes);
  }

  RT_METHOD Wmma(const rt_matmul_launch &launch, const rt_tile &tile, const Columns &columns)
      : launch(launch), rowCount(tile.count),
        codes(launch.job.matrix, tile.group, columns, waveLds),
        window(launch, tile.group, columns, waveLds + Codes::kBytes) {
    const rt_matmul_job &job = launch.job;
    RT_UNROLL
    for (int i = 0; i < kCopies; i++)
      inputUnits[i] = rowAt(job.rows, tile, copiedRow + i * kRowsPerCopy);
    const int outputRow = rowAt(job.rows, tile, arch::thread());
    bias = loadBias(job.matrix, tile.group, columns.ownWeightRow);
    codes.begin(0, launch.last_chunk);
    const float globalScale = Format::globalScale(job.matrix, tile.group);
    const bool scans = Weights::needsLargestScale(job.matrix);
    if (!scans) window.fill(0, job.matrix.blocks - 1);
    if (kAhead > 1) beginCodes(4 * kBatch);
    const ScaleRange range = scans ? scanScales() : ScaleRange();
    const auto gain = Weights::gainFor(job.matrix, globalScale, range.largest);
    if (Weights::kHasGain) sums.ownFactor = gain.ofSums;
    if (scans && Weights::isTooSmall(range.smallest * gain.ofWeights))
      gainOfOutliers = gain.ofWeights;
    RT_UNROLL
    for (int i = 0; i < kOwnRows; i++) {
      const int row = Tile::operandRow(arch::lane(), i);
      windowRows[i] = window.locate(Codes::columnOfRow(row), 0);
      if (Weights::kHasGain) gains[i] = arch::shuffle(gain.ofWeights, Codes::columnOfRow(row));
    }
    if (arch::thread() < kRows) tileRows()[arch::thread()].index = outputRow;
    RT_UNROLL
    for (uint32_t &row : inputUnits) row = inputOf(launch, row) / 8 + (arch::thread() & 15);

    arch::awaitPreviousKernel();
    if (hasInputGains()) gainOfInput = job.input_gains[divide(outputRow, launch.per_input)];
  }

  RT_METHOD bool hasInputGains() const { return !Format::kBFloat16 && launch.job.input_gains; }

  struct ScaleRange {
    float smallest = __builtin_huge_valf(), largest = 0; /* Zeros are left out. */
  };

  /* In lane i, that of column i. It takes the spans last to first, so the first stays loaded. */
  RT_METHOD ScaleRange scanScales() const {
    const rt_matrix &matrix = launch.job.matrix;
    constexpr int kColumnLanes = arch::kLanes / RT_WAVE_COLUMNS;
    const int blocks = matrix.blocks, span = static_cast<int>(window.span);
    const typename Window::Row own = window.locate(arch::lane() % RT_WAVE_COLUMNS, 0);
    int first = 0;
    while (first + span < blocks) first += span;
    ScaleRange range;
    RT_NO_UNROLL
    for (; first >= 0; first -= span) {
      window.fill(first, blocks - 1);
      arch::closeBatchOfLoads();
      arch::awaitLoadsBut<0>();
      arch::waveBarrier();
      const int count = least(span, blocks - first);
      RT_UNROLL_4
      for (int block = arch::lane() / RT_WAVE_COLUMNS; block < count; block += kColumnLanes) {
        const BlockValues values = window.read(own, block);
        const float scale = magnitude(Format::scale(matrix, values.scaleBits, 0));
        range.largest = most(Weights::sizeOf(matrix, values), range.largest);
        if (Format::kScaleType == RT_TYPE_FLOAT8E8M0 || scale != 0)
          range.smallest = __builtin_fminf(scale, range.smallest);
      }
    }
    RT_UNROLL
    for (int distance = RT_WAVE_COLUMNS; distance < arch::kLanes; distance *= 2)
      range = {least(range.smallest, arch::shuffle(range.smallest, arch::lane() ^ distance)),
               most(range.largest, arch::shuffle(range.largest, arch::lane() ^ distance))};
    return range;
  }

  /* Of this lane's i-th chunk in a batch, from its first. */
  RT_DEVICE int chunkOffset(int i) { return i / kStepChunks * 4 + i % kStepChunks; }

  RT_METHOD bool hasStep(uint32_t firstChunk, int step) const {
    return step == 0 || firstChunk + step * 4 <= launch.last_chunk;
  }

  RT_METHOD void beginCodes(uint32_t firstChunk) {
    if (firstChunk <= launch.last_chunk) codes.begin(firstChunk, launch.last_chunk);
  }

  /* Calls visit(copy, place in LDS, source) for each of this thread's copies of a batch in one
   * turn. */
  template <int kUsedRows, class Visit>
  RT_METHOD void forEachCopy(int stage, uint32_t firstChunk, Visit visit, int turn = 0,
                             int turns = 1) {
    char *to = arch::lds() + stage + copyOffset;
    const Words *from = arch::pinned(static_cast<const Words *>(launch.job.input) + firstChunk * 4);
    RT_UNROLL
    for (int i = turn; i * kRowsPerCopy < kUsedRows; i += turns) {
      /* Rows past the tile's end keep whatever LDS holds: their sums are dropped. */
      const bool present = kInterleaves || (i + 1) * kRowsPerCopy <= kUsedRows - RT_WMMA_GRANULE ||
                           copiedRow + i * kRowsPerCopy < rowCount;
      RT_UNROLL
      for (int step = 0; step < kBatch; step++)
        if (present && hasStep(firstChunk, step))
          visit(copies[step][i], to + step * kStepBytes + i * kRowsPerCopy * RT_WMMA_STEP_BYTES,
                from + inputUnits[i] + step * 16);
    }
  }

  /* Each count of granules has a loop of its own, so a part-filled tile costs only its part. */
  template <int kUsedRows>
  RT_METHOD void multiplyAtMost() {
    if constexpr (kUsedRows > RT_WMMA_GRANULE)
      if (rowCount <= kUsedRows - RT_WMMA_GRANULE)
        return multiplyAtMost<kUsedRows - RT_WMMA_GRANULE>();

    forEachCopy<kUsedRows>(0, 0, BeginCopy());
    if (kAhead > 1) arch::closeBatchOfLoads();
    /* Only now, so that its load and the first copies overlap. Threads past the end agree on the
     * last. */
    if (!Format::kBFloat16)
      tileRows()[least(arch::thread(), kRows - 1)].gain =
          arch::bitCast<uint32_t>(gainOfInput) >> 16;
    int stage = 0;
    uint32_t firstBlock = 0;
    RT_NO_UNROLL
    for (uint32_t chunk = 0; chunk <= launch.last_chunk; chunk += 4 * kBatch)
      stage = multiplyBatch<kUsedRows>(stage, chunk, firstBlock);
    /* The last interleaved loads are of no use, but must land before the LDS is given up. */
    if (kInterleaves) {
      arch::closeBatchOfLoads();
      arch::awaitLoadsBut<0>();
    }
    Tile::finish(sums.tiles);
  }

  /* Returns the next batch's stage, as an offset into LDS. */
  template <int kUsedRows>
  RT_METHOD int multiplyBatch(int stage, uint32_t firstChunk, uint32_t &firstBlock) {
    codes.finish();
    forEachCopy<kUsedRows>(stage, firstChunk, FinishCopy());
    arch::closeBatchOfLoads();
    arch::awaitLoadsBut<kAhead - 1>();
    Tile::publishTokens();
    arch::waveBarrier();

    /* A chunk past the row's end is the last one again, and meets the zeros of staging. */
    Chunk chunks[kOwnChunks][kOwnRows];
    RT_UNROLL
    for (int i = 0; i < kOwnChunks; i++) {
      const uint32_t chunk = least(firstChunk + ownChunk + chunkOffset(i), launch.last_chunk);
      RT_UNROLL
      for (int row = 0; row < kOwnRows; row++) {
        codes.read(firstChunk, Tile::operandRow(arch::lane(), row), ownChunk + chunkOffset(i),
                   chunks[i][row].codes);
        chunks[i][row].values =
            window.read(windowRows[row], Format::blockOf(launch, chunk) - firstBlock);
      }
    }
    arch::waveBarrier();

    const uint32_t nextChunk = firstChunk + 4 * kBatch;
    const int nextStage = stage == (kStages - 1) * kStageBytes ? 0 : stage + kStageBytes;
    if (kAhead == 1) beginCodes(nextChunk);
    /* This batch has its scales, so the next span can load while it is multiplied. */
    if (__builtin_expect(Format::blockOf(launch, nextChunk) - firstBlock >= window.span, 0) &&
        nextChunk <= launch.last_chunk) {
      firstBlock += window.span;
      window.fill(firstBlock, launch.job.matrix.blocks - 1);
    }
    if (kStages == 2) Tile::releaseTokens();
    arch::barrier();
    if constexpr (kInterleaves) {
      const uint32_t copied = least(nextChunk, launch.last_chunk / 4 * 4);
      multiplyChunk<kUsedRows>(chunks[0], arch::lds() + stage, ownChunk, [&](int word) RT_LAMBDA {
        if (word < kCopyTurns)
          forEachCopy<kUsedRows>(nextStage, copied, BeginCopy(), word, kCopyTurns);
        if (word != kCopyTurns) return;
        arch::closeBatchOfLoads();
        codes.begin(nextChunk + 4, launch.last_chunk);
      });
      return nextStage;
    }

    if (nextChunk <= launch.last_chunk) forEachCopy<kUsedRows>(nextStage, nextChunk, BeginCopy());
    if (kAhead > 1) {
      /* Loads land in order, so those that may stay out past the next wait come last. */
      arch::closeBatchOfLoads();
      beginCodes(nextChunk + 4 * kBatch);
    }

    RT_UNROLL
    for (int i = 0; i < kOwnChunks; i++) {
      if (!hasStep(firstChunk, i / kStepChunks)) break;
      multiplyChunk<kUsedRows>(chunks[i], arch::lds() + stage + i / kStepChunks * kStepBytes,
                               ownChunk + i % kStepChunks, [](int) {});
    }
    return nextStage;
  }

  template <int kUsedRows, class After>
  RT_METHOD void multiplyChunk(const Chunk (&rows)[kOwnRows], const char *tokens, int chunk,
                               After afterWord) {
    Weights unpackers[kOwnRows];
    RT_UNROLL
    for (int row = 0; row < kOwnRows; row++)
      unpackers[row] = {launch.job.matrix, rows[row].values, gains[row]};
    RT_UNROLL
    for (int word = 0; word < 4; word += Tile::kWords) {
      Words weights[kOwnRows * Tile::kWords];
      RT_UNROLL
      for (int i = 0; i < kOwnRows * Tile::kWords; i++) {
        const int row = i / Tile::kWords;
        weights[i] = unpackers[row](rows[row].codes, word + i % Tile::kWords);
      }
      Tile::template multiply<typename Format::Activation, kUsedRows / Tile::kTokens>(
          sums.tiles, weights, tokens, chunk, word);
      afterWord(word);
    }
  }
};

#endif
