/* Attention for any type, head size and alignment, and the merging of split rows. A wave takes a
 * row. */
#ifndef RUNTIME_KERNELS_ATTENTION_ATTENTION_GENERAL_H
#define RUNTIME_KERNELS_ATTENTION_ATTENTION_GENERAL_H

#include "onnx-to-hip/limits.h"
#include "softmax.h"

/* A weighted sum of vectors, whose elements are dealt out to the lanes. */
template <int kMostSize>
struct HeadSum {
  bool skipsHidden; /* What a bias hides may hold anything. */
  float at[kMostSize / arch::kLanes] = {};

  /* Lane i has the weight of the i-th vector. */
  RT_METHOD void add(float factor, float ownWeight, const Elements &vectors, int count, int size,
                     int pitch) {
    RT_UNROLL
    for (int i = 0; i < kMostSize / arch::kLanes; i++) {
      if (i * arch::kLanes >= size) continue;
      const int element = least(i * arch::kLanes + arch::lane(), size - 1);
      at[i] *= factor;
      for (int first = 0; first < count; first += kAtOnce) {
        uint32_t bits[kAtOnce];
        RT_UNROLL
        for (int j = 0; j < kAtOnce; j++)
          bits[j] =
              loadBits(vectors.bytes, least(first + j, count - 1) * pitch + element, vectors.type);
        RT_UNROLL
        for (int j = 0; j < kAtOnce; j++)
          if (const float weight = arch::broadcast(ownWeight, first + j);
              weight != 0 || !skipsHidden)
            at[i] += weight * floatOf(bits[j], vectors.type);
      }
    }
  }

  RT_METHOD void store(const Elements &to, float factor, int size) const {
    RT_UNROLL
    for (int i = 0; i < kMostSize / arch::kLanes; i++)
      if (i * arch::kLanes + arch::lane() < size)
        to.store(i * arch::kLanes + arch::lane(), at[i] * factor);
  }

  static constexpr int kAtOnce = kMostSize == arch::kLanes ? 16 : 8;
};

/* Sums count vectors by the softmax of logitAt(0), logitAt(1) and so on. It takes kMostSize of
 * their elements, from the first on. */
template <int kMostSize, class Logit>
RT_DEVICE void attendTo(const rt_attention_args &args, const AttentionRow &row,
                        const Elements &vectors, int count, int firstElement, Logit logitAt) {
  const int pitch = static_cast<int>(args.value_size),
            size = least(pitch - firstElement, kMostSize);
  RunningSoftmax softmax;
  HeadSum<kMostSize> sum{args.bias != nullptr};
  for (int first = 0; first < count; first += arch::kLanes) {
    const int own = first + arch::lane();
    const float logit = own < count ? logitAt(own) : -infinity();
    const float factor = softmax.raiseTo(reduceLanes(most(logit, -infinity()), Most()));
    sum.add(factor, softmax.add(logit), vectors.from(int64_t{first} * pitch + firstElement),
            least(count - first, +arch::kLanes), size, pitch);
  }
  softmax.sum = arch::waveSum(softmax.sum);
  sum.store(row.output(args).from(firstElement), softmax.finish(args, row.head), size);
}

RT_DEVICE void attend_general(const rt_attention_launch &launch, const Grid &grid) {
  const rt_attention_args &args = launch.job.args;
  const int64_t size = args.head_size;
  for (int64_t index = grid.firstWave(); index < args.batch * args.length * args.heads;
       index += grid.allWaves()) {
    const AttentionRow row(launch, index);
    const rt_places places = rt_places_of(&launch.job, row.sequence);
    const int position = places.first_query + static_cast<int>(row.token),
              first = rt_first_seen(&args, position);
    const int64_t at = row.cache * launch.job.cache_length + first;
    const int64_t bias = rt_bias_row(&launch.job, row.sequence, row.head, row.token);
    const Elements query(launch.queries, args.type, index * size),
        keys(args.present_key, args.type, at * size);
    attendTo<RT_MAX_HEAD_SIZE>(
        args, row, {args.present_value, args.type, at * args.value_size},
        rt_last_seen(&args, places, position) + 1 - first, 0, [&](int key) RT_LAMBDA {
          float product = 0;
          RT_NO_UNROLL
          for (int64_t done = 0; done < size; done += RT_RUN) {
            const Run left = Run::load(query.from(done), size - done),
                      right = Run::load(keys.from(key * size + done), size - done);
            RT_UNROLL
            for (int i = 0; i < RT_RUN; i++) product += left.at[i] * right.at[i];
          }
          const float logit =
              args.softcap != 0 ? cappedLogitOf(args, product) : logitOf(args, product);
          return args.bias ? rt_biased(&launch.job, bias, first + key, logit, kLog2E) : logit;
        });
  }
}

/* The splits' results are values, and the logarithms of their sums are logits. A lane takes one
 * element. */
RT_DEVICE void merge(const rt_attention_launch &launch, const Grid &grid) {
  const rt_attention_args &args = launch.job.args;
  const int64_t parts = (args.value_size + arch::kLanes - 1) / arch::kLanes;
  for (int64_t item = grid.firstWave(); item < args.batch * args.length * args.heads * parts;
       item += grid.allWaves()) {
    int64_t index = item;
    const auto part = static_cast<int>(rt_take_remainder(&index, parts));
    const int64_t first = index * launch.splits;
    attendTo<arch::kLanes>(args, {launch, index},
                           {launch.partial, RT_TYPE_FLOAT32, first * args.value_size},
                           launch.splits, part * arch::kLanes,
                           [&](int split) RT_LAMBDA { return launch.log_sums[first + split]; });
  }
}

#endif
