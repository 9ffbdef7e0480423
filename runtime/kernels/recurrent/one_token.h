/* Linear attention for one token of each sequence, with 16-bit inputs and a float32 state. A wave
 * takes four columns of a state and a lane four of their keys, so that it waits for memory once and
 * for other lanes once. */
#ifndef RUNTIME_KERNELS_RECURRENT_ONE_TOKEN_H
#define RUNTIME_KERNELS_RECURRENT_ONE_TOKEN_H

#include "kernels/common/workgroup.h"

class OneToken {
public:
  RT_DEVICE void run(const rt_recurrence_job &job, const Grid &grid) {
    const rt_recurrence_args &args = job.args;
    const uint32_t keySize = args.key_size, valueSize = args.value_size, heads = args.value_heads;
    const uint32_t item = grid.firstWave(), state = item / (valueSize / kSide),
                   column = item % (valueSize / kSide) * kSide;
    const uint32_t sequence = least<uint32_t>(state / heads, args.batch - 1), head = state % heads;
    const rt_tokens tokens = rt_tokens_of(RT_PACKING(&args), sequence);
    const rt_slots slots = rt_slots_of(args.slots, args.slot_count, true, sequence);
    const bool isOurs = state / heads < args.batch && tokens.count == 1;
    const uint32_t token = tokens.first, row = token * heads + head;
    const bool exists = static_cast<uint32_t>(arch::lane()) * kSide < keySize;
    const uint32_t firstKey = exists ? arch::lane() * kSide : 0,
                   pitch = (args.values_come_first ? keySize : valueSize) / kSide;
    const uint32_t within =
        args.values_come_first ? column * keySize + firstKey : firstKey * valueSize + column;
    const Four *past = static_cast<const Four *>(args.past) +
                       (rt_state_start(&args, most<int64_t>(slots.past, 0), head) + within) / kSide;
    Four *present = static_cast<Four *>(args.present) +
                    (rt_state_start(&args, slots.present, head) + within) / kSide;
    const auto *queries =
        halvesAt(args.query, token * job.query_pitch +
                                 rt_head_among(&args, args.query_heads, head) * keySize + firstKey);
    const auto *keys =
        halvesAt(args.key, token * job.key_pitch +
                               rt_head_among(&args, args.key_heads, head) * keySize + firstKey);
    const auto *values = halvesAt(args.value, token * job.value_pitch + head * valueSize + column);
    RT_UNROLL
    for (int i = 0; isOurs && i < kSide; i++) arch::warm(past + i * pitch);
    takeTurn();
    if (!isOurs) return;

    Four block[kSide] = {};
    RT_UNROLL
    for (int i = 0; slots.past >= 0 && i < kSide; i++)
      block[i] =
          arch::bitCast<Four>(arch::loadUnit(reinterpret_cast<const Words *>(past + i * pitch)));
    const Halves queryBits = *queries, keyBits = *keys, valueBits = *values;
    const uint32_t decayBits = args.decays ? loadBits(args.decays, row, args.gate_type) : 0;
    const uint32_t rateBits =
        args.rates ? loadBits(args.rates, args.shares_rates ? token : row, args.gate_type) : 0;
    const float decay = exponential(rt_decay_from(&args, floatOf(decayBits, args.gate_type), head));
    const float rate = rt_rate_from(&args, floatOf(rateBits, args.gate_type));
    const Four query = queryBits.widened(args.type), key = keyBits.widened(args.type),
               value = valueBits.widened(args.type);
    if (!args.values_come_first) transpose(block);

    const auto dot = [&](const Four &a, const Four &b) RT_LAMBDA {
      float sum = 0;
      RT_UNROLL
      for (int i = 0; i < kSide; i++) sum += a.at[i] * b.at[i];
      return arch::waveSum(exists ? sum : 0);
    };
    const float keySquares = dot(key, key), querySquares = dot(query, query),
                overlap = dot(query, key);
    float known[kSide], answers[kSide];
    RT_UNROLL
    for (int c = 0; c < kSide; c++) {
      known[c] = dot(key, block[c]);
      answers[c] = dot(query, block[c]);
    }
    const float keyFactor = rt_normalizer(&args, keySquares),
                queryFactor = args.scale * rt_normalizer(&args, querySquares);
    float own = 0;
    RT_UNROLL
    for (int c = 0; c < kSide; c++) {
      const float change =
          keyFactor * rate * (value.at[c] - (args.rates ? decay * keyFactor * known[c] : 0));
      RT_UNROLL
      for (int i = 0; i < kSide; i++) block[c].at[i] = decay * block[c].at[i] + key.at[i] * change;
      if (arch::lane() == c) own = queryFactor * (decay * answers[c] + overlap * change);
    }
    if (arch::lane() < kSide)
      static_cast<uint16_t *>(args.output)[int64_t{row} * valueSize + column + arch::lane()] =
          sixteenBitsOf(own, args.type);
    if (!args.values_come_first) transpose(block);
    RT_UNROLL
    for (int i = 0; exists && i < kSide; i++) present[i * pitch] = block[i];
  }

private:
  static constexpr int kSide = RT_STATE_COLUMNS;

  struct alignas(Words) Four {
    float at[kSide];
  };

  struct alignas(2 * sizeof(Pair)) Halves {
    Pair low, high;

    RT_METHOD Four widened(int32_t type) const {
      return {{floatOf(low, type), floatOf(low >> 16, type), floatOf(high, type),
               floatOf(high >> 16, type)}};
    }
  };

  RT_DEVICE const Halves *halvesAt(const void *tensor, int64_t first) {
    return static_cast<const Halves *>(tensor) + first / kSide;
  }

  RT_DEVICE void transpose(Four (&block)[kSide]) {
    RT_UNROLL
    for (int i = 0; i < kSide * kSide; i++) {
      if (i / kSide >= i % kSide) continue;
      const float above = block[i / kSide].at[i % kSide];
      block[i / kSide].at[i % kSide] = block[i % kSide].at[i / kSide];
      block[i % kSide].at[i / kSide] = above;
    }
  }
};

RT_DEVICE void recur_once(const rt_recurrence_job &job, const Grid &grid) {
  OneToken::run(job, grid);
}

#endif
