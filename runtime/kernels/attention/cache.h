/* The first step of attention: rotates queries and keys, and appends keys and values to the cache.
 * A wave takes one head of one token. */
#ifndef RUNTIME_KERNELS_ATTENTION_CACHE_H
#define RUNTIME_KERNELS_ATTENTION_CACHE_H

#include "kernels/common/workgroup.h"

RT_DEVICE int totalLength(const rt_attention_args &args) {
  return static_cast<int>(args.past_length + args.length);
}

/* Of a sequence's first new token. It is within the past even if the input is wrong. */
RT_DEVICE int startOf(const rt_attention_args &args, int64_t sequence) {
  const int64_t start = int64_t{args.last_positions[sequence]} + 1 - args.length;
  return static_cast<int>(least(most<int64_t>(start, 0), args.past_length));
}

/* Whether the new token's place in the past holds what a padded prompt left there. */
RT_DEVICE bool followsPadding(const rt_attention_args &args, int64_t sequence) {
  const int64_t start = startOf(args, sequence);
  if (args.length > 1 || start == args.past_length) return false;
  const int64_t first = (sequence * args.kv_heads * args.past_length + start) * args.head_size;
  const Elements key(args.past_key, args.type, first), value(args.past_value, args.type, first);
  bool isUsed = false;
  for (int i = arch::lane(); i < args.head_size; i += arch::kLanes)
    isUsed |= key.load(i) != 0 || value.load(i) != 0;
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
      arch::anyLane(isOdd) || !firstGap || end < width || !followsPadding(args, sequence);
  if (isBad && arch::lane() == 0)
    raiseFault(job.fault, RT_FAULT_MASK, args.name, sequence, firstGap);
}

RT_DEVICE void checkSequence(const rt_attention_job &job, int64_t sequence) {
  const rt_attention_args &args = job.args;
  const int last = args.last_positions[sequence], total = totalLength(args);
  const int64_t lastRotated = startOf(args, sequence) + args.length - 1;
  if (args.total_length && *args.total_length != total)
    raiseFault(job.fault, RT_FAULT_TOTAL_LENGTH, args.name, *args.total_length, total);
  else if (last < 0 || last >= total)
    raiseFault(job.fault, RT_FAULT_POSITION, args.name, last, total);
  else if (args.past_key != args.present_key && args.length > 1 && last != total - 1)
    raiseFault(job.fault, RT_FAULT_PADDING, args.name, last, total - 1);
  else if (args.cosines && lastRotated >= args.rotary_positions)
    raiseFault(job.fault, RT_FAULT_ROTARY, args.name, lastRotated, args.rotary_positions);
}

/* Copies a head, and rotates it unless the position is negative. */
RT_DEVICE void copyHead(const rt_attention_args &args, const Elements &to, const Elements &from,
                        int64_t position, float gain = 1) {
  const int width = args.cosines && position >= 0 ? static_cast<int>(args.rotary_width) : 0,
            half = width / 2;
  const int64_t angles = width ? least(position, args.rotary_positions - 1) * half : 0;
  const Elements cosines(args.cosines, args.type, angles), sines(args.sines, args.type, angles);
  for (int pair = arch::lane(); width && pair < half; pair += arch::kLanes) {
    const int first = args.rotary_interleaved ? 2 * pair : pair;
    const int second = args.rotary_interleaved ? first + 1 : first + half;
    const float x = from.load(first) * gain, y = from.load(second) * gain;
    const float cosine = cosines.load(pair), sine = sines.load(pair);
    to.store(first, x * cosine - y * sine);
    to.store(second, y * cosine + x * sine);
  }
  for (int i = width + arch::lane(); i < args.head_size; i += arch::kLanes)
    to.store(i, from.load(i) * gain);
}

RT_DEVICE void rotateQuery(const rt_attention_launch &launch, int64_t row) {
  const rt_attention_args &args = launch.job.args;
  int64_t sequence = row;
  const int64_t member = rt_take_remainder(&sequence, launch.group),
                token = rt_take_remainder(&sequence, args.length);
  const int64_t head = rt_take_remainder(&sequence, args.kv_heads) * launch.group + member;
  if (head == 0 && token == 0 && args.mask && sequence < args.mask_rows)
    checkMask(launch.job, sequence);
  if (head == 0 && token == 0 && arch::lane() == 0) checkSequence(launch.job, sequence);
  const int64_t at =
      (sequence * args.length + token) * launch.job.query_pitch + head * args.head_size;
  copyHead(args, {launch.queries, args.type, row * args.head_size}, {args.query, args.type, at},
           startOf(args, sequence) + token, launch.job.query_gain);
}

/* In place it visits only the new tokens. Otherwise it also copies the past, and clears the rest.
 */
RT_DEVICE void fillCache(const rt_attention_launch &launch, int64_t item) {
  const rt_attention_args &args = launch.job.args;
  int64_t cache = item;
  const bool isValue = rt_take_remainder(&cache, 2);
  const int64_t visited = rt_take_remainder(&cache, launch.cache_rows), size = args.head_size;
  int64_t sequence = cache;
  const int64_t head = rt_take_remainder(&sequence, args.kv_heads), start = startOf(args, sequence);
  const int64_t position = launch.cache_rows == totalLength(args) ? visited : start + visited;
  const void *past = isValue ? args.past_value : args.past_key;
  void *present = isValue ? args.present_value : args.present_key;
  const Elements to(present, args.type, (cache * totalLength(args) + position) * size);
  const int64_t token = position - start;
  /* For followsPadding. */
  const bool isPadding = args.mask && position > args.last_positions[sequence];
  if (token >= 0 && token < args.length && !isPadding) {
    const int64_t at = (sequence * args.length + token) * launch.job.kv_pitch + head * size;
    copyHead(args, to, {isValue ? args.value : args.key, args.type, at}, isValue ? -1 : position);
  } else if (past != present && token < 0) {
    copyHead(args, to, {past, args.type, (cache * args.past_length + position) * size}, -1);
  } else if (past != present || isPadding) {
    for (int i = arch::lane(); i < size; i += arch::kLanes) to.store(i, 0);
  }
}

RT_DEVICE void append(const rt_attention_launch &launch, const Grid &grid) {
  const rt_attention_args &args = launch.job.args;
  const int64_t queries = args.batch * args.length * args.heads;
  const int64_t items = queries + args.batch * args.kv_heads * launch.cache_rows * 2;
  for (int64_t item = grid.firstWave(); item < items; item += grid.allWaves()) {
    if (item < queries)
      rotateQuery(launch, item);
    else
      fillCache(launch, item - queries);
  }
}

#endif
