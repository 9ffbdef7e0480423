/* The first step of attention: normalizes and turns queries and keys, and appends keys and values
 * to the cache. A wave takes one head of one token. */
#ifndef RUNTIME_KERNELS_ATTENTION_CACHE_H
#define RUNTIME_KERNELS_ATTENTION_CACHE_H

#include "kernels/common/workgroup.h"

/* Whether the new token's place in the past holds what a padded prompt left there. */
RT_DEVICE bool followsPadding(const rt_attention_job &job, int64_t sequence) {
  const rt_attention_args &args = job.args;
  const int64_t start = rt_places_of(&job, sequence).first_new_key;
  if (args.length > 1 || start == args.past_length) return false;
  const int64_t row = sequence * args.kv_heads * args.past_length + start;
  const Elements key(args.past_key, args.type, row * args.head_size),
      value(args.past_value, args.type, row * args.value_size);
  bool isUsed = false;
  for (int i = arch::lane(); i < args.head_size; i += arch::kLanes) isUsed |= key.load(i) != 0;
  for (int i = arch::lane(); i < args.value_size; i += arch::kLanes) isUsed |= value.load(i) != 0;
  return !arch::anyLane(isUsed);
}

RT_DEVICE void checkMask(const rt_attention_job &job, int64_t sequence) {
  const rt_attention_args &args = job.args;
  const auto width = static_cast<uint32_t>(args.mask_width);
  uint32_t afterGap = 0, toLastToken = 0; /* Counts of columns, each with its own. */
  bool isOdd = false;
  for (uint32_t column = arch::lane(); column < width; column += arch::kLanes) {
    const Elements at(args.mask, args.mask_type, sequence * width + column);
    const float value = rt_is_integer(at.type) ? static_cast<float>(at.loadInteger()) : at.load();
    if (value != 1) afterGap = most(afterGap, width - column);
    if (value != 0) toLastToken = column + 1;
    isOdd |= value != 0 && value != 1;
  }
  const uint32_t firstGap = width - arch::waveMax(afterGap), end = arch::waveMax(toLastToken);
  if (end <= firstGap) return;
  const bool isBad =
      arch::anyLane(isOdd) || !firstGap || end < width || !followsPadding(job, sequence);
  if (isBad && arch::lane() == 0)
    raiseFault(job.fault, RT_FAULT_MASK, args.name, sequence, firstGap);
}

RT_DEVICE void checkSequence(const rt_attention_job &job, int64_t sequence) {
  if (job.args.mask && sequence < job.args.mask_rows) checkMask(job, sequence);
  const rt_fault fault = rt_check_sequence(&job, sequence);
  if (fault.kind && arch::lane() == 0)
    raiseFault(job.fault, fault.kind, fault.name, fault.found, fault.limit);
}

/* What is done to a head on its way. Values and old keys are only copied. */
struct HeadChange {
  const void *gains;
  float epsilon, factor;
  int width, position;
};

/* A lane takes the two elements that turn together, or past the width two others. All its loads go
 * out before the first is needed, since a step of one token waits for nothing else. */
template <int kPairs>
RT_DEVICE void copyHeadIn(const rt_attention_args &args, const Elements &to, const Elements &from,
                          int size, const HeadChange &change) {
  const int half = change.width / 2, rest = (size - change.width + 1) / 2;
  const int64_t angles =
      half ? least<int64_t>(most(change.position, 0), args.rotary_positions - 1) * half : 0;
  const Elements cosines(args.cosines, args.type, angles), sines(args.sines, args.type, angles);
  int places[kPairs][2];
  uint32_t bits[kPairs][2], gains[kPairs][2] = {}, turn[kPairs][2] = {};
  RT_UNROLL
  for (int i = 0; i < kPairs; i++) {
    const int pair = i * arch::kLanes + arch::lane();
    const bool turns = pair < half, neighbors = turns && args.rotary_interleaved;
    places[i][0] = neighbors ? 2 * pair : turns ? pair : pair < half + rest ? half + pair : size;
    places[i][1] = places[i][0] + (neighbors ? 1 : turns ? half : rest);
    RT_UNROLL
    for (int j = 0; j < 2; j++) {
      bits[i][j] = places[i][j] < size ? loadBits(from.bytes, places[i][j], args.type) : 0;
      if (change.gains)
        gains[i][j] = loadBits(change.gains, least(places[i][j], size - 1), args.gain_type);
      if (turns) turn[i][j] = loadBits((j ? sines : cosines).bytes, pair, args.type);
    }
  }
  float factor = change.factor, squares = 0;
  RT_UNROLL
  for (int i = 0; i < 2 * kPairs; i++)
    squares += floatOf(bits[i / 2][i % 2], args.type) * floatOf(bits[i / 2][i % 2], args.type);
  if (change.gains)
    factor *=
        arch::reciprocalRoot(arch::waveSum(squares) / static_cast<float>(size) + change.epsilon);
  RT_UNROLL
  for (int i = 0; i < kPairs; i++) {
    float x[2];
    RT_UNROLL
    for (int j = 0; j < 2; j++)
      x[j] = floatOf(bits[i][j], args.type) *
             (change.gains ? factor * floatOf(gains[i][j], args.gain_type) : factor);
    const bool turns = i * arch::kLanes + arch::lane() < half;
    const float cosine = floatOf(turn[i][0], args.type), sine = floatOf(turn[i][1], args.type);
    if (places[i][0] < size) to.store(places[i][0], turns ? x[0] * cosine - x[1] * sine : x[0]);
    if (places[i][1] < size) to.store(places[i][1], turns ? x[1] * cosine + x[0] * sine : x[1]);
  }
}

/* One head on its way. Without a source it becomes zeros. */
struct HeadCopy {
  const void *from;
  int64_t first;
  Elements to;
  int size;
  HeadChange change;
};

RT_DEVICE HeadCopy copyOfQuery(const rt_attention_launch &launch, int64_t row) {
  const rt_attention_job &job = launch.job;
  const rt_attention_args &args = job.args;
  int64_t sequence = row;
  const int64_t member = rt_take_remainder(&sequence, launch.group),
                token = rt_take_remainder(&sequence, args.length);
  const int64_t head = rt_take_remainder(&sequence, args.kv_heads) * launch.group + member;
  takeTurn();
  return {args.query,
          (sequence * args.length + token) * job.query_pitch + head * args.head_size,
          {launch.queries, args.type, row * args.head_size},
          static_cast<int>(args.head_size),
          {args.query_gain, args.query_epsilon, job.query_factor,
           static_cast<int>(args.rotary_width),
           rt_places_of(&job, sequence).first_query + static_cast<int>(token)}};
}

/* In place it visits only the new tokens. Otherwise it also copies the past, and clears the rest.
 */
RT_DEVICE HeadCopy copyIntoCache(const rt_attention_launch &launch, int64_t item) {
  const rt_attention_job &job = launch.job;
  const rt_attention_args &args = job.args;
  int64_t cache = item;
  const bool isValue = rt_take_remainder(&cache, 2);
  const auto visited = static_cast<int>(rt_take_remainder(&cache, launch.cache_rows));
  int64_t sequence = cache;
  const int64_t head = rt_take_remainder(&sequence, args.kv_heads),
                size = isValue ? args.value_size : args.head_size;
  takeTurn();
  const int start = job.new_keys ? rt_places_of(&job, sequence).first_new_key
                                 : static_cast<int>(args.past_length);
  const int position = args.past_key == args.present_key ? start + visited : visited,
            token = position - start;
  HeadCopy copy = {nullptr,
                   0,
                   {isValue ? args.present_value : args.present_key, args.type,
                    (cache * job.cache_length + position) * size},
                   static_cast<int>(size),
                   {nullptr, 0, 1, 0, position}};
  if (token < 0) {
    copy.from = isValue ? args.past_value : args.past_key;
    copy.first = (cache * args.past_length + position) * size;
  } else if (token < job.new_keys && !(args.mask && position > args.last_positions[sequence])) {
    /* Padding stays zeros, for followsPadding. */
    copy.from = isValue ? args.value : args.key;
    copy.first = (sequence * job.new_keys + token) * (isValue ? job.value_pitch : job.key_pitch) +
                 head * size;
    if (!isValue)
      copy.change = {args.key_gain, args.key_epsilon, 1, static_cast<int>(args.rotary_width),
                     position};
  }
  return copy;
}

RT_DEVICE void append(const rt_attention_launch &launch, const Grid &grid) {
  const rt_attention_args &args = launch.job.args;
  const int64_t queries = args.batch * args.length * args.heads;
  const int64_t heads = queries + args.batch * args.kv_heads * launch.cache_rows * 2;
  for (int64_t item = grid.firstWave(); item < heads + args.batch; item += grid.allWaves()) {
    if (item >= heads) {
      takeTurn();
      checkSequence(launch.job, item - heads);
      continue;
    }
    const HeadCopy copy =
        item < queries ? copyOfQuery(launch, item) : copyIntoCache(launch, item - queries);
    const Elements from(copy.from, args.type, copy.first);
    if (!copy.from)
      for (int i = arch::lane(); i < copy.size; i += arch::kLanes) copy.to.store(i, 0);
    else if (copy.size <= RT_MOST_TILED_HEAD)
      copyHeadIn<RT_MOST_TILED_HEAD / 2 / arch::kLanes>(args, copy.to, from, copy.size,
                                                        copy.change);
    else
      copyHeadIn<RT_MAX_HEAD_SIZE / 2 / arch::kLanes>(args, copy.to, from, copy.size, copy.change);
  }
}

#endif
