/* Attention for any type, head size and alignment, and the merging of split rows. A wave takes a
 * row. */
#ifndef RUNTIME_KERNELS_ATTENTION_ATTENTION_GENERAL_H
#define RUNTIME_KERNELS_ATTENTION_ATTENTION_GENERAL_H

#include "onnx-to-hip/limits.h"
#include "softmax.h"

/* A weighted sum of vectors, whose elements are dealt out to the lanes. */
struct HeadSum {
  static constexpr int kMostSize = RT_MAX_HEAD_SIZE, kAtOnce = 8;
  bool skipsHidden; /* What a bias hides may hold anything. */
  float at[kMostSize / arch::kLanes] = {};

  /* Lane i has the weight of the i-th vector. */
  RT_METHOD void add(float factor, float ownWeight, const Elements &vectors, int count, int size) {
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
              loadBits(vectors.bytes, least(first + j, count - 1) * size + element, vectors.type);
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
};

/* Sums count vectors by the softmax of logitAt(0), logitAt(1) and so on. */
template <class Logit>
RT_DEVICE void attendTo(const rt_attention_args &args, const AttentionRow &row,
                        const Elements &vectors, int count, Logit logitAt) {
  const int size = static_cast<int>(args.value_size);
  RunningSoftmax softmax;
  HeadSum sum{args.bias != nullptr};
  for (int first = 0; first < count; first += arch::kLanes) {
    const int own = first + arch::lane();
    const float logit = own < count ? logitAt(own) : -infinity();
    const float factor = softmax.raiseTo(reduceLanes(most(logit, -infinity()), Most()));
    sum.add(factor, softmax.add(logit), vectors.from(int64_t{first} * size),
            least(count - first, +arch::kLanes), size);
  }
  softmax.sum = arch::waveSum(softmax.sum);
  sum.store(row.output(args), softmax.finish(args, row.head), size);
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
    attendTo(args, row, {args.present_value, args.type, at * args.value_size},
             rt_last_seen(&args, places, position) + 1 - first, [&](int key) RT_LAMBDA {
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
 * element, and asks for many of both at once. */
RT_DEVICE void merge(const rt_attention_launch &launch, const Grid &grid) {
  constexpr int kAtOnce = 16;
  const rt_attention_args &args = launch.job.args;
  const int size = static_cast<int>(args.value_size);
  const int64_t parts = (size + arch::kLanes - 1) / arch::kLanes;
  for (int64_t item = grid.firstWave(); item < args.batch * args.length * args.heads * parts;
       item += grid.allWaves()) {
    int64_t index = item;
    const int element =
        static_cast<int>(rt_take_remainder(&index, parts)) * arch::kLanes + arch::lane();
    const AttentionRow row(launch, index);
    const Elements output = row.output(args);
    const float *logits = launch.log_sums + index * launch.splits,
                *values = launch.partial + index * launch.splits * size + least(element, size - 1);
    takeTurn();
    RunningSoftmax softmax;
    float sum = 0;
    RT_NO_UNROLL
    for (int first = 0; first < launch.splits; first += kAtOnce) {
      float logit[kAtOnce], value[kAtOnce], top = -infinity();
      RT_UNROLL
      for (int i = 0; i < kAtOnce; i++) {
        const bool exists = first + i < launch.splits;
        logit[i] = exists ? logits[first + i] : -infinity();
        value[i] = exists ? values[(first + i) * size] : 0;
      }
      RT_UNROLL
      for (const float each : logit) top = __builtin_fmaxf(top, each);
      sum *= softmax.raiseTo(top);
      RT_UNROLL
      for (int i = 0; i < kAtOnce; i++)
        if (const float weight = softmax.add(logit[i]); weight != 0 || !args.bias)
          sum += weight * value[i];
    }
    const float factor = softmax.finish(args, row.head);
    if (element < size) output.store(element, sum * factor);
  }
}

#endif
