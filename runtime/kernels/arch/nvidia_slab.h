/* The own rows are mma.sync's first operand. The four lanes of a quad share two of them. */
#ifndef RUNTIME_KERNELS_ARCH_NVIDIA_SLAB_H
#define RUNTIME_KERNELS_ARCH_NVIDIA_SLAB_H

#include "nvidia_numbers.h"

namespace arch {

struct Slab {
  static constexpr int kOwnRows = 2, kUnits = 1, kRuns = 1;
  static constexpr bool kHasFewRegisters = false;

  struct Operand {
    Words at[kOwnRows][kUnits];
  };
  struct Sums {
    float at[kOwnRows][kRuns * 8];
  };

  RT_DEVICE int ownRow(int lane, int i) { return (lane >> 2) + 8 * i; }
  RT_DEVICE int unitOf(int lane, int) { return lane & 3; }
  RT_DEVICE int runOf(int lane, int) { return lane & 3; }

  template <class Half>
  RT_DEVICE void multiply(Sums &sums, const Operand &own, const char *rows, int pitch) {
    const int column = lane() >> 2;
    RT_UNROLL
    for (int i = 0; i < 8; i += 2) {
      /* The row whose sum lands in the right place of the right lane. */
      const int row = column / 2 * 8 + i + column % 2;
      float tile[4] = {sums.at[0][i], sums.at[0][i + 1], sums.at[1][i], sums.at[1][i + 1]};
      mma<Half>(tile, own.at[0][0], own.at[1][0],
                Words(reinterpret_cast<const Words *>(rows + row * pitch)[lane() & 3]));
      RT_UNROLL
      for (int j = 0; j < 4; j++) sums.at[j / 2][i + j % 2] = tile[j];
    }
  }

  template <class Half>
  RT_DEVICE Operand operandOf(const Sums &sums) {
    Operand operand;
    RT_UNROLL
    for (int i = 0; i < 8; i++)
      operand.at[i / 4][0].at[i % 4] =
          Half::pair(sums.at[i / 4][i % 4 * 2], sums.at[i / 4][i % 4 * 2 + 1]);
    return operand;
  }

  template <class Combine>
  RT_DEVICE float reduceRow(float value, Combine combine) {
    value = combine(value, shuffle(value, lane() ^ 1));
    return combine(value, shuffle(value, lane() ^ 2));
  }
};

} // namespace arch

#endif
