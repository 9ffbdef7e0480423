/* What only the device can check of an attention's sequences. A wave takes one. */
#ifndef RUNTIME_KERNELS_ATTENTION_SEQUENCE_CHECKS_H
#define RUNTIME_KERNELS_ATTENTION_SEQUENCE_CHECKS_H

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

/* Going through the pages of 8192 tokens takes longer than all the rest of appending. */
RT_DEVICE void checkSequence(const rt_attention_job &job, int64_t sequence, bool withPages) {
  if (job.args.mask && sequence < job.args.mask_rows) checkMask(job, sequence);
  const rt_fault fault =
      rt_check_sequence(&job, sequence, arch::lane(), withPages ? arch::kLanes : 0);
  if (fault.kind) raiseFault(job.fault, fault.kind, fault.name, fault.found, fault.limit);
}

#endif
