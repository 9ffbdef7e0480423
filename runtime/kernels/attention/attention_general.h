/* Attention for any type, head size and alignment, and the merging of split rows. A wave takes a
 * row. */
#ifndef RUNTIME_KERNELS_ATTENTION_ATTENTION_GENERAL_H
#define RUNTIME_KERNELS_ATTENTION_ATTENTION_GENERAL_H

#include "onnx-to-hip/limits.h"
#include "softmax.h"

/* A weighted sum of vectors, whose elements are dealt out to the lanes. */
template <int kMostSize>
struct HeadSum {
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
          at[i] += arch::broadcast(ownWeight, first + j) * floatOf(bits[j], vectors.type);
      }
    }
  }

  RT_METHOD void store(const Elements &to, float factor, int size) const {
    RT_UNROLL
    for (int i = 0; i < kMostSize / arch::kLanes; i++)
      if (i * arch::kLanes + arch::lane() < size)
        to.store(i * arch::kLanes + arch::lane(), at[i] * factor);
  }

private:
  static constexpr int kAtOnce = 8;
};

/* Sums count vectors by the softmax of logitAt(0), logitAt(1) and so on. */
template <int kMostSize, class Logit>
RT_DEVICE void attendTo(const rt_attention_args &args, const AttentionRow &row,
                        const Elements &vectors, int count, Logit logitAt) {
  const int size = static_cast<int>(args.head_size);
  RunningSoftmax softmax;
  HeadSum<kMostSize> sum;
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
    const int position = startOf(args, row.sequence) + static_cast<int>(row.token),
              first = firstKeyOf(args, position);
    const int64_t at = (row.cache * totalLength(args) + first) * size;
    const Elements query(launch.queries, args.type, index * size),
        keys(args.present_key, args.type, at);
    attendTo<RT_MAX_HEAD_SIZE>(
        args, row, {args.present_value, args.type, at}, position + 1 - first,
        [&](int key) RT_LAMBDA {
          float product = 0;
          RT_NO_UNROLL
          for (int64_t done = 0; done < size; done += RT_RUN) {
            const Run left = Run::load(query.from(done), size - done),
                      right = Run::load(keys.from(key * size + done), size - done);
            RT_UNROLL
            for (int i = 0; i < RT_RUN; i++) product += left.at[i] * right.at[i];
          }
          return args.softcap != 0 ? cappedLogitOf(args, product) : logitOf(args, product);
        });
  }
}

/* The splits' results are values, and the logarithms of their sums are logits. */
RT_DEVICE void merge(const rt_attention_launch &launch, const Grid &grid) {
  const rt_attention_args &args = launch.job.args;
  for (int64_t index = grid.firstWave(); index < args.batch * args.length * args.heads;
       index += grid.allWaves()) {
    const int64_t first = index * launch.splits;
    attendTo<RT_MOST_TILED_HEAD>(
        args, {launch, index}, {launch.partial, RT_TYPE_FLOAT32, first * args.head_size},
        launch.splits, [&](int split) RT_LAMBDA { return launch.log_sums[first + split]; });
  }
}

#endif
