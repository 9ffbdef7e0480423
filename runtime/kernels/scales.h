/* A wave's scales and zero points, kept in LDS for a span of blocks.
 *
 * Loading each beside its chunk would ask memory for a few bytes of many rows, which was measured
 * to cost a third of the bandwidth. A window takes each row's span at once, in aligned units. */
#ifndef RUNTIME_KERNELS_SCALES_H
#define RUNTIME_KERNELS_SCALES_H

#include "decoder.h"

/* One group's scales, or its zero points. Positions count nibbles, the smallest element. */
struct SideTensor {
  const uint8_t *group;
  uint32_t groupBytes, rowPitch, elementNibbles;

  RT_DEVICE SideTensor scales(const rt_matrix &matrix, int group) {
    return {reinterpret_cast<const uint8_t *>(matrix.scales + group * matrix.scale_stride),
            static_cast<uint32_t>(matrix.scale_stride) * 2, static_cast<uint32_t>(matrix.blocks),
            4};
  }

  RT_DEVICE SideTensor zeroPoints(const rt_matrix &matrix, int group) {
    return {matrix.zero_points + group * matrix.zp_stride, static_cast<uint32_t>(matrix.zp_stride),
            static_cast<uint32_t>(matrix.zp_pitch), matrix.zp_kind == RT_ZP_PACKED ? 1U : 4U};
  }

  /* The tensor is aligned, so the unit that the group starts in lies within it. */
  RT_METHOD uint32_t leadBytes() const { return reinterpret_cast<uintptr_t>(group) % 16; }

  /* From the start of that unit. */
  RT_METHOD uint32_t positionOf(uint32_t row, uint32_t block) const {
    return leadBytes() * 2 + (row * rowPitch + block) * elementNibbles;
  }

  /* Copies the unit-th unit of a row's blocks, if they reach it. */
  RT_METHOD void copy(char *to, uint32_t row, uint32_t block, uint32_t blocks, int unit) const {
    const uint32_t position = positionOf(row, block), byte = (position / 32 + unit) * 16;
    if (byte * 2 >= position + blocks * elementNibbles) return;
    const char *from = reinterpret_cast<const char *>(group) - leadBytes() + byte;
    const uint32_t left = leadBytes() + groupBytes - byte;
    if (left >= 16) return arch::LdsCopy::run(to, from);
    RT_NO_UNROLL
    for (uint32_t i = 0; i < left; i++) to[i] = from[i];
  }
};

template <int kRows, int kSpan, bool kZeroPoints>
class ScaleWindow {
public:
  static constexpr int kBytes = RT_WINDOW_BYTES(kRows, kSpan, kZeroPoints);

  /* Where one row's first block lies in the window. It stays there when the window moves on. */
  struct Row {
    uint32_t scaleByte, zeroPointNibble;
  };

  struct Values {
    uint32_t scale, zeroPoint;
  };

  RT_METHOD ScaleWindow(const rt_matrix &matrix, int group, char *lds, uint32_t firstChunk)
      : matrix(matrix), group(group), lds(lds), firstBlock(blockOf(firstChunk)) {}

  RT_METHOD Row locate(int index, uint32_t weightRow) const {
    const uint32_t scale = SideTensor::scales(matrix, group).positionOf(weightRow, firstBlock);
    const uint32_t zero = SideTensor::zeroPoints(matrix, group).positionOf(weightRow, firstBlock);
    return {index * kPitch + scale % 32 / 2, (kRows + index) * kPitch * 2 + zero % 32};
  }

  /* Starts the copies, for the chunks up to the last. rowOf(i) is the window's i-th weight row. */
  template <class RowOf>
  RT_METHOD void fill(uint32_t lastChunk, RowOf rowOf) const {
    const uint32_t blocks = least<uint32_t>(kSpan, blockOf(lastChunk) + 1 - firstBlock);
    arch::waveBarrier();
    RT_NO_UNROLL
    for (int index = arch::lane() / kRowLanes; index < kRows; index += arch::kLanes / kRowLanes) {
      const uint32_t row = rowOf(index);
      RT_UNROLL
      for (int first = 0; first < kPitch / 16; first += kRowLanes) {
        const int unit = first + arch::lane() % kRowLanes;
        char *to = lds + index * kPitch + unit * 16;
        SideTensor::scales(matrix, group).copy(to, row, firstBlock, blocks, unit);
        if (kZeroPoints)
          SideTensor::zeroPoints(matrix, group)
              .copy(to + kRows * kPitch, row, firstBlock, blocks, unit);
      }
    }
  }

  RT_METHOD bool holds(uint32_t chunk) const { return blockOf(chunk) - firstBlock < kSpan; }
  RT_METHOD void advance() { firstBlock += kSpan; }

  /* A chunk past the row's end gets a scale of zero. */
  RT_METHOD Values read(const Row &row, uint32_t chunk) const {
    const uint32_t inside = clampChunk(matrix, chunk), block = blockOf(inside) - firstBlock;
    const uint32_t scale = *reinterpret_cast<const uint16_t *>(lds + row.scaleByte + block * 2);
    Values values = {chunk == inside ? scale : 0, 0};
    if (kZeroPoints) {
      const uint32_t at =
          row.zeroPointNibble + block * SideTensor::zeroPoints(matrix, group).elementNibbles;
      values.zeroPoint = reinterpret_cast<const uint16_t *>(lds)[at / 4] >> (at % 4 * 4);
    }
    return values;
  }

  RT_METHOD Decoder<kZeroPoints> decoder(const Values &values) const {
    return {values.scale, values.zeroPoint, matrix.zp_kind == RT_ZP_FLOAT16};
  }

private:
  static constexpr int kPitch = RT_WINDOW_BYTES(1, kSpan, false), kRowLanes = 8;
  static_assert(kSpan % 32 == 0, "moving on by a span keeps each row's place in its unit");

  const rt_matrix &matrix;
  const int group;
  char *const lds;
  uint32_t firstBlock;

  RT_METHOD uint32_t blockOf(uint32_t chunk) const {
    return chunk * RT_CHUNK_CODES >> matrix.block_shift;
  }
};

#endif
