/* A wave's float32 sums for 16 columns of a tile's rows, and their way out to memory. For each of
 * its rows, a lane holds a run of adjacent columns. */
#ifndef RUNTIME_KERNELS_TILE_SUMS_H
#define RUNTIME_KERNELS_TILE_SUMS_H

#include "matmul.h"

template <int kRows>
class TileSums {
  using Tile = arch::Tile;
  static constexpr int kRun = Tile::kAccRows, kOwnRows = kRows / Tile::kTokens * Tile::kAccTokens;

public:
  Tile::Acc tiles[kRows / Tile::kTokens] = {};

  /* Lane i brings column i's bias. */
  RT_METHOD void store(const rt_matmul_job &job, const int32_t *outputRows, int rowCount,
                       int firstColumn, float ownBias) const {
    const int ownColumn = Tile::accOwner(arch::lane()) * kRun, column = firstColumn + ownColumn;
    float biases[kRun];
    RT_UNROLL
    for (int i = 0; i < kRun; i++) biases[i] = arch::shuffle(ownBias, ownColumn + i);
    const auto forEachRow = [&](auto storeRun) RT_LAMBDA {
      RT_UNROLL
      for (int own = 0; own < kOwnRows; own++) {
        const int tile = own / Tile::kAccTokens;
        if (tile * Tile::kTokens >= rowCount) break;
        const int row = tile * Tile::kTokens + Tile::accToken(arch::lane(), own % Tile::kAccTokens);
        Run<float, kRun> run;
        RT_UNROLL
        for (int i = 0; i < kRun; i++) run.at[i] = tiles[tile][slotOf(i, own)] + biases[i];
        if (row < rowCount)
          storeRun(static_cast<uint32_t>(outputRows[row] * job.output_pitch), run);
      }
    };

    if (job.epilogue == RT_STORE_SWIGLU) {
      if (column / 2 < job.output_pitch) forEachRow(StoreSwiglu{job, column / 2});
    } else if (column < job.matrix.n) {
      if (job.epilogue == RT_STORE_FLOAT32)
        forEachRow(StoreFloat32{static_cast<float *>(job.output) + column});
      else
        forEachRow(StoreFloat16{job, column});
    }
  }

private:
  template <class Element, int kCount>
  struct alignas(kCount * sizeof(Element) < 16 ? kCount * sizeof(Element) : 16) Run {
    Element at[kCount];
  };

  RT_DEVICE int slotOf(int column, int ownRow) {
    return column * Tile::kAccTokens + ownRow % Tile::kAccTokens;
  }

  /* This n is another FC's k, so it holds whole runs. */
  struct StoreFloat32 {
    float *output;
    RT_METHOD void operator()(uint32_t offset, const Run<float, kRun> &run) const {
      *reinterpret_cast<Run<float, kRun> *>(output + offset) = run;
    }
  };

  /* The output is staged, so its padding gets zeros. */
  struct StoreSwiglu {
    const rt_matmul_job &job;
    int position;
    RT_METHOD void operator()(uint32_t offset, const Run<float, kRun> &run) const {
      Run<uint16_t, kRun / 2> halves;
      RT_UNROLL
      for (int i = 0; i < kRun / 2; i++) {
        const bool padding = static_cast<int>(unstaged(position + i)) >= job.matrix.n / 2;
        const uint16_t value = arch::toHalf(swiglu(job.swiglu, run.at[2 * i], run.at[2 * i + 1]));
        halves.at[i] = padding ? 0 : value;
      }
      uint16_t *output = static_cast<uint16_t *>(job.output) + position;
      *reinterpret_cast<decltype(halves) *>(output + offset) = halves;
    }
  };

  /* The caller's output, of any width and alignment. */
  struct StoreFloat16 {
    const rt_matmul_job &job;
    int column;
    RT_METHOD void operator()(uint32_t offset, const Run<float, kRun> &run) const {
      using Halves = Run<uint16_t, kRun>;
      Halves halves;
      RT_UNROLL
      for (int i = 0; i < kRun; i++) halves.at[i] = arch::toHalf(run.at[i]);
      uint16_t *output = static_cast<uint16_t *>(job.output) + column + offset;
      if (job.matrix.n % kRun == 0 &&
          reinterpret_cast<uintptr_t>(job.output) % alignof(Halves) == 0) {
        *reinterpret_cast<Halves *>(output) = halves;
        return;
      }
      RT_UNROLL
      for (int i = 0; i < kRun; i++)
        if (column + i < job.matrix.n) output[i] = halves.at[i];
    }
  };
};

#endif
