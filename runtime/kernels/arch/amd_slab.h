/* The rows from LDS are the instruction's first operand, so a lane's sums belong to one own row. */
#ifndef RUNTIME_KERNELS_ARCH_AMD_SLAB_H
#define RUNTIME_KERNELS_ARCH_AMD_SLAB_H

#include "arch.h"

namespace arch {

struct Slab {
  static constexpr int kOwners = kLanes / 16; /* The lanes that share a row. */
  static constexpr int kOwnRows = 1, kUnits = 4 / Tile::kParts, kRuns = 4 / kOwners;
  static constexpr bool kHasFewRegisters = kLanes == 32;

  struct Operand {
    Words at[kOwnRows][kUnits];
  };
  struct Sums {
    float at[kOwnRows][kRuns * 8];
  };

  RT_DEVICE int ownRow(int lane, int) { return lane & 15; }
  RT_DEVICE int unitOf(int lane, int i) { return i * Tile::kParts + Tile::part(lane); }
  RT_DEVICE int runOf(int lane, int i) { return i * kOwners + (lane >> 4); }

  template <class Half>
  RT_DEVICE void multiply(Sums &sums, const Operand &own, const char *rows, int pitch) {
    RT_UNROLL
    for (int first = 0; first < kRuns * 8; first += Tile::kAccRows) {
      /* The row whose sum lands in the right place of the right lane. */
      const int held = first + Tile::rowSlot(lane() & 15);
      const int row = (held / 8 * kOwners + Tile::rowOwner(lane() & 15)) * 8 + held % 8;
      const auto *units = reinterpret_cast<const Words *>(rows + row * pitch);
      Tile::Acc tile;
      RT_UNROLL
      for (int i = 0; i < Tile::kAccRows; i++) tile[i] = sums.at[0][first + i];
      RT_UNROLL
      for (int unit = 0; unit < kUnits; unit += Tile::kWords) {
        Words left[Tile::kWords], right[Tile::kWords];
        RT_UNROLL
        for (int i = 0; i < Tile::kWords; i++) {
          left[i] = units[unitOf(lane(), unit + i)];
          right[i] = own.at[0][unit + i];
        }
        tile = mmaKeepingSubnormals<Half>(left, right, tile);
      }
      RT_UNROLL
      for (int i = 0; i < Tile::kAccRows; i++) sums.at[0][first + i] = tile[i];
    }
    /* Or the scheduler loads a whole tile ahead, and runs out of registers. */
    keepOrder();
  }

  template <class Half>
  RT_DEVICE Operand operandOf(const Sums &sums) {
    Operand operand;
    RT_UNROLL
    for (int i = 0; i < kRuns * 4; i++) {
      const Pair pair = lowHalves(Half::from(sums.at[0][2 * i]), Half::from(sums.at[0][2 * i + 1]));
      if constexpr (kUnits == kRuns) {
        operand.at[0][i / 4].at[i % 4] = pair;
      } else { /* Both halves of the wave need all of it. */
        const Pair other = shuffle(pair, lane() ^ 16);
        operand.at[0][i / 4 * 2].at[i % 4] = lane() < 16 ? pair : other;
        operand.at[0][i / 4 * 2 + 1].at[i % 4] = lane() < 16 ? other : pair;
      }
    }
    return operand;
  }

  template <class Combine>
  RT_DEVICE float reduceRow(float value, Combine combine) {
    RT_UNROLL
    for (int distance = 16; distance < kLanes; distance *= 2)
      value = combine(value, shuffle(value, lane() ^ distance));
    return value;
  }

private:
  template <class Half>
  RT_DEVICE Tile::Acc mmaKeepingSubnormals(const Words (&a)[Tile::kWords],
                                           const Words (&b)[Tile::kWords], Tile::Acc sums) {
#ifdef __GFX9__
    if (kFlushesSubnormals && Half::kBias == Float16::kBias &&
        anyLane(hasSubnormal(a[0]) || hasSubnormal(b[0])))
      return Tile::mmaInFloat32(a[0], b[0], sums);
#endif
    return Tile::mma(Half(), a, b, sums);
  }

  RT_DEVICE bool hasSubnormal(const Words &halves) {
    /* The first sum carries into a half's sign unless it is zero, and the second if it is normal.
     */
    uint32_t signs = 0;
    RT_UNROLL
    for (const Pair pair : halves.at) {
      const uint32_t sizes = pair & 0x7FFF7FFF;
      signs |= (sizes + 0x7FFF7FFF) & ~(sizes + 0x7C007C00);
    }
    return signs & 0x80008000;
  }
};

} // namespace arch

#endif
