/* Linear attention a token at a time, in float32. A wave keeps a few columns of one state in its
 * registers, with the keys' elements dealt out to the lanes. */
#ifndef RUNTIME_KERNELS_RECURRENT_STEPS_H
#define RUNTIME_KERNELS_RECURRENT_STEPS_H

#include "kernels/common/workgroup.h"

template <int kMostKeySize>
class Recurrence {
public:
  RT_DEVICE void run(const rt_recurrence_job &job, const Grid &grid) {
    const rt_recurrence_args &args = job.args;
    const int64_t parts = (args.value_size + kColumns - 1) / kColumns;
    for (int64_t item = grid.firstWave(); item < args.batch * args.value_heads * parts;
         item += grid.allWaves()) {
      int64_t sequence = item;
      const auto first = static_cast<int>(rt_take_remainder(&sequence, parts)) * kColumns;
      const int64_t head = rt_take_remainder(&sequence, args.value_heads);
      const rt_tokens tokens = rt_tokens_of(RT_PACKING(&args), sequence);
      const rt_slots slots = RT_SLOTS(&args, sequence);
      Recurrence own(job, slots.past, head, first);
      for (int i = 0; i < tokens.count; i++) own.step(tokens.first + i);
      const Elements present(args.present, args.state_type,
                             rt_state_start(&args, slots.present, head));
      own.forEachElement([&](float value, int at) RT_LAMBDA { present.store(at, value); });
    }
  }

private:
  static constexpr int kColumns = RT_STATE_COLUMNS, kKeys = kMostKeySize / arch::kLanes;

  const rt_recurrence_job &job;
  const rt_recurrence_args &args = job.args;
  const int keySize = static_cast<int>(args.key_size),
            valueSize = static_cast<int>(args.value_size);
  const int64_t head;
  const int first;
  float state[kKeys][kColumns] = {};

  RT_METHOD Recurrence(const rt_recurrence_job &job, int64_t slot, int64_t head, int first)
      : job(job), head(head), first(first) {
    if (slot < 0) return;
    const Elements past(args.past, args.state_type, rt_state_start(&args, slot, head));
    forEachElement([&](float &value, int at) RT_LAMBDA {
      value = arch::bitCast<float>(loadBits(past.bytes, at, past.type));
    });
    forEachElement([&](float &value, int)
                       RT_LAMBDA { value = floatOf(arch::bitCast<uint32_t>(value), past.type); });
  }

  RT_DEVICE int ownKey(int i) { return i * arch::kLanes + arch::lane(); }

  template <class Visit>
  RT_METHOD void forEachElement(Visit visit) {
    RT_UNROLL
    for (int i = 0; i < kKeys * kColumns; i++) {
      const int key = ownKey(i / kColumns), column = first + i % kColumns;
      if (key < keySize && column < valueSize)
        visit(state[i / kColumns][i % kColumns],
              args.values_come_first ? column * keySize + key : key * valueSize + column);
    }
  }

  struct Head {
    uint32_t bits[kKeys];
    float at[kKeys];
  };

  RT_METHOD Head request(const void *tensor, int64_t token, int64_t pitch, int64_t index) const {
    const Elements from(tensor, args.type, token * pitch + index * keySize);
    Head own = {};
    RT_UNROLL
    for (int i = 0; i < kKeys; i++)
      own.bits[i] = ownKey(i) < keySize ? loadBits(from.bytes, ownKey(i), args.type) : 0;
    return own;
  }

  RT_METHOD void normalize(Head &own, float gain) const {
    float squares = 0;
    RT_UNROLL
    for (int i = 0; i < kKeys; i++) {
      own.at[i] = floatOf(own.bits[i], args.type);
      squares += own.at[i] * own.at[i];
    }
    const float factor = gain * rt_normalizer(&args, arch::waveSum(squares));
    RT_UNROLL
    for (float &value : own.at) value *= factor;
  }

  RT_METHOD float recall(const Head &with, int column) const {
    float sum = 0;
    RT_UNROLL
    for (int i = 0; i < kKeys; i++) sum += with.at[i] * state[i][column];
    return arch::waveSum(sum);
  }

  RT_METHOD void step(int64_t token) {
    const int64_t firstQuery = rt_head_among(&args, args.query_heads, head);
    Head key = request(args.key, token, job.key_pitch, rt_head_among(&args, args.key_heads, head));
    Head query = request(args.query, token, job.query_pitch, firstQuery);
    const Elements values(args.value, args.type, token * job.value_pitch + head * valueSize);
    uint32_t valueBits[kColumns];
    RT_UNROLL
    for (int c = 0; c < kColumns; c++)
      valueBits[c] = loadBits(values.bytes, least(first + c, valueSize - 1), args.type);
    const float rate = rt_rate_of(&args, token, head);
    float decay = 1;
    RT_UNROLL
    for (int i = 0; i < kKeys; i++) {
      if (i == 0 || args.decays_by_key)
        decay = exponential(rt_decay_of(&args, token, head, least(ownKey(i), keySize - 1)));
      RT_UNROLL
      for (float &value : state[i]) value *= decay;
    }
    normalize(key, 1);
    RT_UNROLL
    for (int c = 0; c < kColumns; c++) {
      const float known = recall(key, c),
                  change = rate * (floatOf(valueBits[c], args.type) - (args.rates ? known : 0));
      RT_UNROLL
      for (int i = 0; i < kKeys; i++) state[i][c] += key.at[i] * change;
    }
    for (int output = 0; output < job.outputs_per_state; output++) {
      if (output) query = request(args.query, token, job.query_pitch, firstQuery + output);
      normalize(query, args.scale);
      float own = 0;
      RT_UNROLL
      for (int c = 0; c < kColumns; c++) {
        const float sum = recall(query, c);
        if (arch::lane() == c) own = sum;
      }
      const int64_t row = (token * args.value_heads + head) * job.outputs_per_state + output;
      if (arch::lane() < least(+kColumns, valueSize - first))
        Elements(args.output, args.type, row * valueSize + first).store(arch::lane(), own);
    }
  }
};

RT_DEVICE void recur(const rt_recurrence_job &job, const Grid &grid) {
  if (job.args.key_size <= RT_MOST_CHUNKED_KEY)
    Recurrence<RT_MOST_CHUNKED_KEY>::run(job, grid);
  else
    Recurrence<RT_MAX_RECURRENT_KEY_SIZE>::run(job, grid);
}

#endif
