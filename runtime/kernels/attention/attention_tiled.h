/* Tiled attention on the matrix instruction. A wave owns 16 rows. The workgroup brings keys and
 * values through LDS a tile at a time, and logits never leave the registers. */
#ifndef RUNTIME_KERNELS_ATTENTION_ATTENTION_TILED_H
#define RUNTIME_KERNELS_ATTENTION_ATTENTION_TILED_H

#include "kernels/arch/slab.h"
#include "softmax.h"

/* A head that is smaller than kHead is padded: queries with zeros, the others with their last unit.
 */
template <int kHead, class Half>
class Attention {
public:
  RT_DEVICE void run(const rt_attention_launch &launch, const Grid &grid) {
    const rt_attention_args &args = launch.job.args;
    const int64_t rows = args.length * launch.group, tiles = (rows + kRows - 1) / kRows;
    const int64_t caches = args.batch * args.kv_heads;
    for (int64_t item = arch::groupX(); item < caches * tiles * launch.splits;
         item += grid.groups) {
      int64_t tile = item;
      const auto split = static_cast<int>(rt_take_remainder(&tile, launch.splits));
      const int64_t cache = rt_take_remainder(&tile, caches);
      /* Later rows see more keys, so they start first. */
      const int64_t firstRow = (tiles - 1 - tile) * kRows;
      Attention wave(launch, cache, firstRow,
                     static_cast<int>(least<int64_t>(kRows, rows - firstRow)));
      wave.attend(split);
      wave.store(split);
    }
  }

private:
  using Slab = arch::Slab;
  static constexpr int kRows = RT_ATTENTION_ROWS, kKeys = RT_ATTENTION_KEYS, kSide = 32;
  static constexpr int kOwn = Slab::kOwnRows, kHeld = Slab::kRuns * RT_RUN;
  static constexpr int kHeadSlabs = kHead / kSide, kKeySlabs = kKeys / kSide;
  static constexpr int kKeyPitch = kHead * 2 + 16, kValuePitch = kKeys * 2 + 16;
  static constexpr bool kLoadsAhead = kHead <= 64; /* Larger heads leave no registers for it. */
  /* A thread copies one unit of two neighboring keys, since values are transposed in pairs. */
  static constexpr int kThreads = RT_ATTENTION_WAVES * arch::kLanes, kHeadUnits = kHead / RT_RUN;
  static constexpr int kCopies = kKeys / 2 * kHeadUnits / kThreads;

  const rt_attention_launch &launch;
  const rt_attention_args &args = launch.job.args;
  const int64_t cache, firstRow; /* Among all rows. */
  const int rowCount, units = static_cast<int>(args.head_size / RT_RUN);
  char *const keyLds = arch::lds(), *const valueLds = keyLds + kKeys * kKeyPitch;

  int firstPosition, lastPosition, positions[kOwn];
  Slab::Operand queries[kHeadSlabs];
  Slab::Sums outputs[kHeadSlabs] = {};
  RunningSoftmax softmax[kOwn];
  Words nextKeys[kCopies][2] = {}, nextValues[kCopies][2] = {};

  RT_DEVICE int ownRow(int i) {
    return arch::thread() / arch::kLanes * 16 + Slab::ownRow(arch::lane(), i);
  }
  RT_DEVICE int heldAt(int i) {
    return Slab::runOf(arch::lane(), i / RT_RUN) * RT_RUN + i % RT_RUN;
  }

  /* Rows past the tile's end are its last again. */
  RT_METHOD Attention(const rt_attention_launch &launch, int64_t cache, int64_t rowInCache,
                      int rowCount)
      : launch(launch), cache(cache), firstRow(cache * args.length * launch.group + rowInCache),
        rowCount(rowCount) {
    RT_UNROLL
    for (int i = 0; i < kOwn; i++) {
      const Words *query = static_cast<const Words *>(launch.queries) +
                           (firstRow + least(ownRow(i), rowCount - 1)) * units;
      RT_UNROLL
      for (int j = 0; j < kHeadSlabs * Slab::kUnits; j++) {
        const int slab = j / Slab::kUnits,
                  unit = slab * 4 + Slab::unitOf(arch::lane(), j % Slab::kUnits);
        queries[slab].at[i][j % Slab::kUnits] =
            unit < units ? arch::loadUnit(query + unit) : Words{};
      }
    }
    int64_t sequence = cache, token = rowInCache;
    rt_take_remainder(&sequence, args.kv_heads);
    const auto member = static_cast<uint32_t>(rt_take_remainder(&token, launch.group));
    firstPosition = startOf(args, sequence) + static_cast<int>(token);
    const auto positionOf = [&](int row) RT_LAMBDA {
      return firstPosition + static_cast<int>((member + least(row, rowCount - 1)) / launch.group);
    };
    lastPosition = positionOf(kRows);
    RT_UNROLL
    for (int i = 0; i < kOwn; i++) positions[i] = positionOf(ownRow(i));
  }

  RT_METHOD void attend(int split) {
    const int first = firstKeyOf(args, firstPosition), tiles = (lastPosition - first) / kKeys + 1;
    const int each = (tiles + launch.splits - 1) / launch.splits * kKeys;
    const int begin = first + split * each, end = least(begin + each, lastPosition + 1);
    if (kLoadsAhead && begin < end) load(begin);
    RT_NO_UNROLL
    for (int key = begin; key < end; key += kKeys) {
      if (!kLoadsAhead) load(key);
      if (isMasked(key)) moveBadValuesToKeys();
      arch::barrier();
      publish();
      arch::barrier();
      if (kLoadsAhead && key + kKeys < end) load(key + kKeys);
      if (arch::wave() * 16 < rowCount) attendToTile(key);
    }
  }

  /* Calls visit(copy, pair of keys, unit). Neighboring lanes take two units of 16 pairs. */
  template <class Visit>
  RT_DEVICE void forEachCopy(Visit visit) {
    RT_UNROLL
    for (int i = 0; i < kCopies; i++) {
      const int item = i * kThreads + arch::thread();
      visit(i, item / 2 % (kKeys / 2), item / kKeys * 2 + item % 2);
    }
  }

  /* The cache may hold anything past the last position, so that is read again instead. */
  RT_METHOD void load(int firstKey) {
    const int64_t base = cache * totalLength(args) * units;
    const Words *keys = static_cast<const Words *>(args.present_key) + base;
    const Words *values = static_cast<const Words *>(args.present_value) + base;
    forEachCopy([&](int copy, int pair, int unit) RT_LAMBDA {
      RT_UNROLL
      for (int i = 0; i < 2; i++) {
        const uint32_t at =
            least(firstKey + 2 * pair + i, lastPosition) * units + least(unit, units - 1);
        nextKeys[copy][i] = arch::loadUnit(keys + at);
        nextValues[copy][i] = arch::loadUnit(values + at);
      }
    });
  }

  RT_METHOD bool isMasked(int firstKey) const {
    return firstKey + kKeys - 1 > firstPosition || firstKey < firstKeyOf(args, lastPosition);
  }

  /* A masked weight of 0 times an infinite value would spoil rows that do not see it. A NaN in the
   * key spoils just those that do. */
  RT_METHOD void moveBadValuesToKeys() {
    constexpr Pair kExponentOnes = kTwice << Half::kMantissaBits;
    RT_UNROLL
    for (int i = 0; i < kCopies * 2; i++) {
      Words &values = nextValues[i / 2][i % 2];
      Pair carries = 0;
      RT_UNROLL
      for (const Pair pair : values.at) carries |= (pair & ~kSigns) + kExponentOnes;
      if (!(carries & kSigns)) continue;
      values = Words{};
      nextKeys[i / 2][i % 2].at[0] = Half::kNan;
    }
  }

  RT_METHOD void publish() const {
    forEachCopy([&](int copy, int pair, int unit) RT_LAMBDA {
      RT_UNROLL
      for (int i = 0; i < 2; i++)
        reinterpret_cast<Words *>(keyLds + (2 * pair + i) * kKeyPitch)[unit] = nextKeys[copy][i];
      RT_UNROLL
      for (int i = 0; i < RT_RUN; i++) {
        const Pair even = nextValues[copy][0].at[i / 2], odd = nextValues[copy][1].at[i / 2];
        reinterpret_cast<Pair *>(valueLds + (unit * RT_RUN + i) * kValuePitch)[pair] =
            i % 2 ? arch::highHalves(even, odd) : arch::lowHalves(even, odd);
      }
    });
  }

  /* With the largest term at 2^15 in place of 1, float16 keeps the digits of those down to 2^-29 of
   * it. A huge logit would round, and the term overflow. */
  RT_DEVICE float lowered(float top) {
    return Half::kBias == Float16::kBias && magnitude(top) < 0x1p20F ? top - 15 : top;
  }

  RT_METHOD void attendToTile(int firstKey) {
    Slab::Sums logits[kKeySlabs] = {};
    RT_UNROLL
    for (int i = 0; i < kKeySlabs * kHeadSlabs; i++) {
      const int keys = i % kKeySlabs, part = i / kKeySlabs;
      Slab::multiply<Half>(logits[keys], queries[part],
                           keyLds + keys * kSide * kKeyPitch + part * kSide * 2, kKeyPitch);
    }
    const auto forEachLogit = [&](auto visit) RT_LAMBDA {
      RT_UNROLL
      for (int i = 0; i < kOwn * kKeySlabs * kHeld; i++) {
        const int own = i / (kKeySlabs * kHeld), slab = i / kHeld % kKeySlabs;
        visit(own, firstKey + slab * kSide + heldAt(i % kHeld), logits[slab].at[own][i % kHeld]);
      }
    };
    if (args.softcap != 0)
      forEachLogit([&](int, int, float &logit) RT_LAMBDA { logit = cappedLogitOf(args, logit); });
    else
      forEachLogit([&](int, int, float &logit) RT_LAMBDA { logit = logitOf(args, logit); });
    if (isMasked(firstKey))
      forEachLogit([&](int own, int key, float &logit) RT_LAMBDA {
        if (key > positions[own] || key < firstKeyOf(args, positions[own])) logit = -infinity();
      });

    float tops[kOwn];
    RT_UNROLL
    for (float &top : tops) top = -infinity();
    forEachLogit([&](int own, int, float &logit)
                     RT_LAMBDA { tops[own] = __builtin_fmaxf(tops[own], logit); });
    RT_UNROLL
    for (int own = 0; own < kOwn; own++) {
      const float factor = softmax[own].raiseTo(lowered(Slab::reduceRow(tops[own], Most())));
      RT_UNROLL
      for (int i = 0; i < kHeadSlabs * kHeld; i++) outputs[i / kHeld].at[own][i % kHeld] *= factor;
    }
    forEachLogit([&](int own, int, float &logit) RT_LAMBDA { logit = softmax[own].add(logit); });

    RT_UNROLL
    for (int keys = 0; keys < kKeySlabs; keys++) {
      const Slab::Operand weights = Slab::operandOf<Half>(logits[keys]);
      RT_UNROLL
      for (int part = 0; part < kHeadSlabs; part++)
        Slab::multiply<Half>(outputs[part], weights,
                             valueLds + part * kSide * kValuePitch + keys * kSide * 2, kValuePitch);
    }
  }

  RT_METHOD void store(int split) {
    RT_UNROLL
    for (int own = 0; own < kOwn; own++) {
      RunningSoftmax &total = softmax[own];
      total.sum = Slab::reduceRow(total.sum, Add());
      if (ownRow(own) >= rowCount) continue;
      const int64_t index = firstRow + ownRow(own), part = index * launch.splits + split;
      Elements to(launch.partial, RT_TYPE_FLOAT32);
      float factor = total.sum == 0 ? 0 : arch::reciprocal(total.sum);
      if (launch.splits > 1) {
        to = to.from(part * args.head_size);
        if (heldAt(0) == 0) launch.log_sums[part] = total.top + arch::logarithmOfTwo(total.sum);
      } else {
        const AttentionRow row(launch, index);
        to = row.output(args);
        factor = total.finish(args, row.head);
      }
      RT_UNROLL
      for (int i = 0; i < kHeadSlabs * kHeld; i += RT_RUN) {
        const int first = i / kHeld * kSide + heldAt(i % kHeld);
        Run run;
        RT_UNROLL
        for (int j = 0; j < RT_RUN; j++)
          run.at[j] = outputs[i / kHeld].at[own][i % kHeld + j] * factor;
        if (first < args.head_size) run.store(to.from(first), RT_RUN);
      }
    }
  }
};

RT_DEVICE void attend_64(const rt_attention_launch &launch, const Grid &grid) {
  Attention<64, Float16>::run(launch, grid);
}
RT_DEVICE void attend_64_bf16(const rt_attention_launch &launch, const Grid &grid) {
  Attention<64, BFloat16>::run(launch, grid);
}
RT_DEVICE void attend_128(const rt_attention_launch &launch, const Grid &grid) {
  Attention<128, Float16>::run(launch, grid);
}
RT_DEVICE void attend_128_bf16(const rt_attention_launch &launch, const Grid &grid) {
  Attention<128, BFloat16>::run(launch, grid);
}

#endif
