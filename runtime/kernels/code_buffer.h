/* A wave's next few chunks of each of its weight rows, on their way through LDS. Neighboring lanes
 * load one row's chunks, since memory is faster the more of a row one instruction asks for. */
#ifndef RUNTIME_KERNELS_CODE_BUFFER_H
#define RUNTIME_KERNELS_CODE_BUFFER_H

#include "decoder.h"

template <int kRows, int kChunks>
class CodeBuffer {
public:
  static constexpr int kBytes = kRows * kChunks * sizeof(Words);

  RT_METHOD CodeBuffer(const rt_matrix &matrix, char *lds) : matrix(matrix), lds(lds) {}

  /* rowOf(i) is the buffer's i-th weight row. */
  template <class RowOf>
  RT_METHOD void aim(int group, RowOf rowOf) {
    RT_UNROLL
    for (int i = 0; i < kCopies; i++)
      rows[i] = arch::pinned(
          reinterpret_cast<const Words *>(codesOf(matrix, group, rowOf(copiedRow(i)))));
  }

  RT_METHOD void begin(uint32_t firstChunk) {
    const uint32_t chunk = clampChunk(matrix, firstChunk + copiedChunk());
    RT_UNROLL
    for (int i = 0; i < kCopies; i++)
      copies[i].beginWeights(at(copiedRow(i), copiedChunk()),
                             reinterpret_cast<const char *>(rows[i] + chunk));
  }

  RT_METHOD void finish() const {
    RT_UNROLL
    for (int i = 0; i < kCopies; i++) copies[i].finish(at(copiedRow(i), copiedChunk()));
  }

  RT_METHOD Words read(uint32_t row, uint32_t chunk) const {
    return *reinterpret_cast<const Words *>(at(row, chunk));
  }

private:
  static constexpr int kCopies = kRows * kChunks / arch::kLanes;

  const rt_matrix &matrix;
  char *const lds;
  const Words *rows[kCopies];
  arch::LdsCopy copies[kCopies];

  RT_DEVICE uint32_t copiedChunk() { return static_cast<uint32_t>(arch::lane()) % kChunks; }
  RT_DEVICE uint32_t copiedRow(int i) {
    return i * (arch::kLanes / kChunks) + static_cast<uint32_t>(arch::lane()) / kChunks;
  }

  /* No bank conflict, whether eight lanes read one chunk of eight rows or four chunks of two. */
  RT_METHOD char *at(uint32_t row, uint32_t chunk) const {
    const uint32_t twist = (row % 2 * 4 + row / 2 % 4) % kChunks;
    return lds + (row * kChunks + (chunk ^ twist)) * sizeof(Words);
  }
};

#endif
