/* A wave's float32 sums for 16 columns of a tile's rows, and their way out to memory. For each of
 * its rows, a lane holds a run of adjacent columns. */
#ifndef RUNTIME_KERNELS_TILE_SUMS_H
#define RUNTIME_KERNELS_TILE_SUMS_H

#include "matmul.h"

template <int kRows, class Half>
class TileSums {
  using Tile = arch::Tile;
  static constexpr int kRun = Tile::kAccRows, kOwnRows = kRows / Tile::kTokens * Tile::kAccTokens;

public:
  Tile::Acc tiles[kRows / Tile::kTokens] = {};

  /* Lane i brings the factor and the bias of column i. */
  RT_METHOD void store(const rt_matmul_job &job, const int32_t *outputRows, int rowCount,
                       int firstColumn, float ownFactor, float ownBias) {
    const int ownColumn = Tile::accOwner(arch::lane()) * kRun, column = firstColumn + ownColumn;
    RT_UNROLL
    for (int i = 0; i < kRun; i++) {
      const float factor = arch::shuffle(ownFactor, ownColumn + i);
      const float bias = arch::shuffle(ownBias, ownColumn + i);
      RT_UNROLL
      for (int own = 0; own < kOwnRows; own++) set(own, i, get(own, i) * factor + bias);
    }

    const auto forEachRow = [&](auto storeRun) RT_LAMBDA {
      RT_UNROLL
      for (int own = 0; own < kOwnRows; own++) {
        if (own / Tile::kAccTokens * Tile::kTokens >= rowCount) break;
        Floats run;
        RT_UNROLL
        for (int i = 0; i < kRun; i++) run.at[i] = get(own, i);
        if (rowOf(own) < rowCount)
          storeRun(static_cast<uint32_t>(outputRows[rowOf(own)] * job.output_pitch), run);
      }
    };

    if (job.epilogue == RT_STORE_SWIGLU) {
      if (column / 2 < job.output_pitch) forEachRow(StoreSwiglu{job, column / 2});
      return;
    }
    if (column >= job.output_pitch) return;
    if (job.epilogue == RT_STORE_ACTIVATED) activate(job, outputRows, column);
    if (job.output_type == RT_TYPE_FLOAT32)
      forEachRow(StoreFloat32{static_cast<float *>(job.output) + column});
    else
      forEachRow(StoreHalves{job, column});
  }

private:
  template <class Element, int kCount>
  struct alignas(kCount * sizeof(Element) < 16 ? kCount * sizeof(Element) : 16) Run {
    Element at[kCount];
  };
  using Floats = Run<float, kRun>;

  RT_METHOD float get(int own, int column) const {
    return tiles[own / Tile::kAccTokens][column * Tile::kAccTokens + own % Tile::kAccTokens];
  }

  RT_METHOD void set(int own, int column, float value) {
    tiles[own / Tile::kAccTokens][column * Tile::kAccTokens + own % Tile::kAccTokens] = value;
  }

  RT_DEVICE int rowOf(int own) {
    return own / Tile::kAccTokens * Tile::kTokens +
           Tile::accToken(arch::lane(), own % Tile::kAccTokens);
  }

  /* A staged output's padding gets zeros. */
  RT_DEVICE bool isPadding(int position, int width) {
    return static_cast<int>(unstaged(position)) >= width;
  }

  /* All rows, wanted or not: without branches and stores between them, the gates' loads overlap. */
  RT_METHOD void activate(const rt_matmul_job &job, const int32_t *outputRows, int column) {
    const auto forEachSum = [&](auto change) RT_LAMBDA {
      RT_UNROLL
      for (int i = 0; i < kOwnRows * kRun; i++) {
        const int own = i / kRun, at = i % kRun;
        const float value = change(own, at, get(own, at));
        set(own, at, isPadding(column + at, job.matrix.n) ? 0 : value);
      }
    };
    if (!job.gates)
      return forEachSum([&](int, int, float sum) RT_LAMBDA { return gateOf(job.activator, sum); });
    forEachSum([&](int own, int at, float sum) RT_LAMBDA {
      const auto offset = static_cast<uint32_t>(outputRows[rowOf(own)] * job.output_pitch + column);
      return reinterpret_cast<const Floats *>(job.gates + offset)->at[at] *
             upOf(job.activator, sum);
    });
  }

  /* Only scratch memory is float32, and its rows hold whole runs. */
  struct StoreFloat32 {
    float *output;
    RT_METHOD void operator()(uint32_t offset, const Floats &run) const {
      *reinterpret_cast<Floats *>(output + offset) = run;
    }
  };

  struct StoreSwiglu {
    const rt_matmul_job &job;
    int position;
    RT_METHOD void operator()(uint32_t offset, const Floats &run) const {
      Run<uint16_t, kRun / 2> halves;
      RT_UNROLL
      for (int i = 0; i < kRun / 2; i++) {
        const uint16_t value = Half::from(swiglu(job.activator, run.at[2 * i], run.at[2 * i + 1]));
        halves.at[i] = isPadding(position + i, job.matrix.n / 2) ? 0 : value;
      }
      uint16_t *output = static_cast<uint16_t *>(job.output) + position;
      *reinterpret_cast<decltype(halves) *>(output + offset) = halves;
    }
  };

  /* This may be the caller's output, of any width and alignment. */
  struct StoreHalves {
    const rt_matmul_job &job;
    int column;
    RT_METHOD void operator()(uint32_t offset, const Floats &run) const {
      using Halves = Run<uint16_t, kRun>;
      Halves halves;
      RT_UNROLL
      for (int i = 0; i < kRun; i++) halves.at[i] = Half::from(run.at[i]);
      uint16_t *output = static_cast<uint16_t *>(job.output) + column + offset;
      if (job.output_pitch % kRun == 0 &&
          reinterpret_cast<uintptr_t>(job.output) % alignof(Halves) == 0) {
        *reinterpret_cast<Halves *>(output) = halves;
        return;
      }
      RT_UNROLL
      for (int i = 0; i < kRun; i++)
        if (column + i < job.output_pitch) output[i] = halves.at[i];
    }
  };
};

#endif
