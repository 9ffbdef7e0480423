/* A wave's next few chunks of each of its weight rows, on their way through LDS. Neighboring lanes
 * load one row's chunks, since memory is faster the more of a row one instruction asks for. */
#ifndef RUNTIME_KERNELS_CODE_BUFFER_H
#define RUNTIME_KERNELS_CODE_BUFFER_H

#include "decoder.h"

template <int kChunks, int kSlots>
class CodeBuffer {
public:
  static constexpr int kSlotBytes = RT_CODE_BUFFER_BYTES(kChunks), kBytes = kSlots * kSlotBytes;

  RT_METHOD CodeBuffer(const rt_matrix &matrix, int group, const Columns &columns, char *lds)
      : copiedChunk(arch::lane() % kChunks), lds(lds),
        to(lds + arch::lane() / kChunks * kPitch + copiedChunk * sizeof(Words)) {
    RT_UNROLL
    for (int i = 0; i < kCopies; i++) {
      const uint32_t line = i * kLinesAtOnce + arch::lane() / kChunks;
      const uint32_t row = (line & 8) + line % 4 * 2 + line / 4 % 2;
      rows[i] = codesOf(matrix, group, columns.weightRow(columnOfRow(row)));
    }
  }

  /* Batches take turns in the slots. In units. */
  RT_DEVICE uint32_t slotOf(uint32_t firstChunk) {
    return firstChunk / kChunks % kSlots * (kSlotBytes / sizeof(Words));
  }

  RT_METHOD void begin(uint32_t firstChunk, uint32_t lastChunk) {
    const uint32_t chunk = least(firstChunk + copiedChunk, lastChunk);
    RT_UNROLL
    for (int i = 0; i < kCopies; i++)
      copies[i].beginWeights(to + slotOf(firstChunk) * sizeof(Words) + i * kLinesAtOnce * kPitch,
                             rows[i] + chunk);
  }

  RT_METHOD void finish() const {
    RT_UNROLL
    for (int i = 0; i < kCopies; i++) copies[i].finish(to + i * kLinesAtOnce * kPitch);
  }

  /* The chunks of one row of the matrix instruction. Neighboring rows lie four lines apart: then
   * neither one chunk of eight rows nor four chunks of two share a bank. */
  RT_METHOD const Words *row(uint32_t row) const {
    const uint32_t line = (row & 8) + row % 2 * 4 + row / 2 % 4;
    return reinterpret_cast<const Words *>(lds + line * kPitch);
  }

  /* Rows are dealt out so that the sums that a lane holds for a token are adjacent columns. */
  RT_DEVICE int columnOfRow(uint32_t row) {
    return arch::Tile::rowOwner(row) * arch::Tile::kAccRows + arch::Tile::rowSlot(row);
  }

private:
  static constexpr int kPitch = kSlotBytes / RT_WAVE_COLUMNS, kLinesAtOnce = arch::kLanes / kChunks;
  static_assert(kSlots == 1 || arch::kAsyncCopies, "registers hold only one batch");
  static constexpr int kCopies = RT_WAVE_COLUMNS / kLinesAtOnce;

  const uint32_t copiedChunk;
  char *const lds, *const to;
  const Words *rows[kCopies];
  arch::LdsCopy copies[kCopies];
};

#endif
