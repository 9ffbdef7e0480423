/* A wave's scales and zero points, kept in LDS for a span of blocks.
 *
 * Loading each beside its chunk would ask memory for a few bytes of many rows, which costs a third
 * of the bandwidth. A window takes each row's span at once, in aligned 16-byte units. */
#ifndef RUNTIME_KERNELS_SCALES_H
#define RUNTIME_KERNELS_SCALES_H

#include "decoder.h"

/* One group's scales, or its zero points. */
struct SideTensor {
  const uint8_t *group;
  uint32_t groupBytes, rowPitch, elementNibbles;

  RT_DEVICE SideTensor scales(const rt_matrix &matrix, int group) {
    return {reinterpret_cast<const uint8_t *>(matrix.scales + group * matrix.scale_stride),
            static_cast<uint32_t>(matrix.scale_stride) * 2, static_cast<uint32_t>(matrix.blocks),
            4};
  }

  RT_DEVICE SideTensor zeroPoints(const rt_matrix &matrix, int group, int32_t kind) {
    return {matrix.zero_points + group * matrix.zp_stride, static_cast<uint32_t>(matrix.zp_stride),
            static_cast<uint32_t>(matrix.zp_pitch), kind == RT_ZP_PACKED ? 1U : 4U};
  }

  /* The tensor is aligned, so the unit that the group starts in lies within it. */
  RT_METHOD uint32_t leadBytes() const { return reinterpret_cast<uintptr_t>(group) % 16; }

  /* In nibbles, from the start of that unit. */
  RT_METHOD uint32_t positionOf(uint32_t row, uint32_t block) const {
    return leadBytes() * 2 + (row * rowPitch + block) * elementNibbles;
  }
};

template <int kSpan, rt_zp_kind kZeroPoints>
class ScaleWindow {
public:
  static constexpr int kBytes = RT_WAVE_COLUMNS * RT_WINDOW_PITCH(kSpan);

  /* Where a column's first block lies in the window. Later spans put theirs in the same place. */
  struct Row {
    const uint16_t *scales;
    uint32_t zeroPointNibble;
  };

  const uint32_t span;

  RT_METHOD ScaleWindow(const rt_matmul_launch &launch, int group, const Columns &columns,
                        char *lds)
      : span(kZeroPoints ? launch.span : kSpan), matrix(launch.job.matrix), group(group),
        columns(columns), lds(lds) {}

  RT_METHOD Row locate(int column, uint32_t firstBlock) const {
    const uint32_t row = columns.weightRow(column);
    const uint32_t scale = SideTensor::scales(matrix, group).positionOf(row, firstBlock);
    const uint32_t zero =
        SideTensor::zeroPoints(matrix, group, kZeroPoints).positionOf(row, firstBlock);
    return {reinterpret_cast<const uint16_t *>(lds + column * kPitch + scale % 32 / 2),
            (column * kPitch + RT_WINDOW_PITCH(span)) * 2 + zero % 32};
  }

  /* Starts loading the span from firstBlock on, but nothing past lastBlock. */
  RT_METHOD void fill(uint32_t firstBlock, uint32_t lastBlock) const {
    const uint32_t blocks = least(span, lastBlock + 1 - firstBlock);
    arch::waveBarrier();
    copy(SideTensor::scales(matrix, group), firstBlock, blocks, lds);
    if (kZeroPoints)
      copy(SideTensor::zeroPoints(matrix, group, kZeroPoints), firstBlock, blocks,
           lds + RT_WINDOW_PITCH(span));
  }

  /* The block counts from the span's first. */
  RT_METHOD BlockValues read(const Row &row, uint32_t block) const {
    if (!kZeroPoints) return {row.scales[block], 0};
    if (kZeroPoints == RT_ZP_FLOAT16)
      return {row.scales[block],
              reinterpret_cast<const uint16_t *>(lds + row.zeroPointNibble / 2)[block]};
    const uint32_t at = row.zeroPointNibble + block;
    return {row.scales[block],
            uint32_t{reinterpret_cast<const uint8_t *>(lds)[at / 2]} >> (at % 2 * 4)};
  }

private:
  static constexpr int kColumns = RT_WAVE_COLUMNS, kPitch = RT_WINDOW_PITCH(kSpan);
  static constexpr int kRowLanes = 8, kRowsAtOnce = arch::kLanes / kRowLanes;
  static constexpr int kPasses = (kPitch / 16 + kRowLanes - 1) / kRowLanes;
  static_assert(kSpan % 16 == 0 && kSpan >= 48,
                "whole units and batches, and room for zero points");

  const rt_matrix &matrix;
  const int group;
  const Columns &columns;
  char *const lds;

  RT_METHOD void copy(const SideTensor &tensor, uint32_t firstBlock, uint32_t blocks,
                      char *window) const {
    const auto *units = reinterpret_cast<const Words *>(tensor.group - tensor.leadBytes());
    const uint32_t ownPosition = tensor.positionOf(columns.ownWeightRow, firstBlock);
    const uint32_t nibbles = blocks * tensor.elementNibbles;
    const uint32_t endByte = tensor.leadBytes() + tensor.groupBytes;
    if (tensor.elementNibbles == 1 || endByte % 16)
      return copyOwnRow(units, endByte, ownPosition, nibbles, window);

    const uint32_t firstUnit = arch::lane() % kRowLanes, firstColumn = arch::lane() / kRowLanes;
    char *to = window + firstColumn * kPitch + firstUnit * 16;
    arch::LdsCopy copies[kColumns / kRowsAtOnce][kPasses];
    uint32_t positions[kColumns / kRowsAtOnce];
    const auto forEachUnit = [&](auto visit) RT_LAMBDA {
      RT_UNROLL
      for (int i = 0; i < kColumns / kRowsAtOnce * kPasses; i++) {
        const int rows = i / kPasses, skipped = i % kPasses * kRowLanes;
        if ((firstUnit + skipped) * 32 < positions[rows] % 32 + nibbles)
          visit(copies[rows][i % kPasses], to + rows * kRowsAtOnce * kPitch + skipped * 16,
                units + (positions[rows] / 32 + firstUnit) + skipped);
      }
    };
    RT_UNROLL
    for (int i = 0; i < kColumns / kRowsAtOnce; i++)
      positions[i] = arch::shuffle(ownPosition, firstColumn + i * kRowsAtOnce);
    forEachUnit(BeginCopy());
    forEachUnit(FinishCopy());
  }

  /* For rows of a few units, and for a group that ends within a unit, as the tensor then may: its
   * last bytes go one by one. */
  RT_DEVICE void copyOwnRow(const Words *units, uint32_t endByte, uint32_t position,
                            uint32_t nibbles, char *window) {
    char *row = window + arch::lane() % kColumns * kPitch;
    RT_NO_UNROLL
    for (uint32_t unit = arch::lane() / kColumns; unit * 32 < position % 32 + nibbles;
         unit += arch::kLanes / kColumns) {
      const Words *from = units + (position / 32 + unit);
      const uint32_t left = endByte - (position / 32 + unit) * 16;
      if (left >= 16) {
        arch::LdsCopy whole;
        whole.begin(row + unit * 16, from);
        whole.finish(row + unit * 16);
      }
      RT_NO_UNROLL
      for (uint32_t i = 0; left < 16 && i < left; i++)
        row[unit * 16 + i] = reinterpret_cast<const char *>(from)[i];
    }
    arch::waveBarrier(); /* The compiler must know that the lanes are together again. */
  }
};

#endif
