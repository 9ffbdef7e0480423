/* The portable jobs that rank. Each element counts those that beat it, so nothing is sorted. */
#ifndef RUNTIME_TABLES_RANK_JOBS_H
#define RUNTIME_TABLES_RANK_JOBS_H

#include "copy_jobs.h"
#include "map_functions.h"

/* A key orders as its float does, with NaN last and both zeros equal. */
RT_PORTABLE int64_t rt_key_of(float value) {
  const int64_t size = rt_float_bits(value) & INT32_MAX;
  return value != value ? INT64_MIN : value < 0 ? -size : size;
}

RT_PORTABLE int64_t rt_top_k_key(const rt_top_k_args *args, int64_t at) {
  const rt_number number = rt_load_number(args->input, args->type, at);
  if (rt_is_float(args->type)) return rt_key_of(args->takes_smallest ? -number.real : number.real);
  return args->takes_smallest ? ~number.whole : number.whole;
}

/* It looks outward, so that in a sorted line too most elements soon meet k better ones. */
RT_ELEMENT_JOB(top_k, rt_top_k_args args;) {
  const rt_top_k_args *args = &job->args;
  int64_t outer = index, rank = 0;
  const int64_t inner = rt_take_remainder(&outer, args->inner),
                place = rt_take_remainder(&outer, args->length);
  const int64_t own = rt_top_k_key(args, index), after = args->length - 1 - place;
  for (int64_t step = 1; step <= rt_max(place, after) && rank < args->k; step++) {
    rank += step <= place && rt_top_k_key(args, index - step * args->inner) >= own;
    rank += step <= after && rt_top_k_key(args, index + step * args->inner) > own;
  }
  if (rank >= args->k) return RT_ALL_WELL;
  const int64_t to = (outer * args->k + rank) * args->inner + inner;
  rt_copy_element(rt_type_size(args->type), args->output, to, args->input, index);
  rt_store_integer(args->indices, RT_TYPE_INT64, to, place);
  return RT_ALL_WELL;
}

RT_PORTABLE int64_t rt_group_key(const rt_best_groups_args *args, int64_t group) {
  float first = __builtin_nanf(""), second = first;
  for (int64_t i = group * args->group_size; i < (group + 1) * args->group_size; i++) {
    const float value = rt_load_float(args->input, args->type, i);
    if (value > second || second != second) second = value;
    if (value > first || first != first) second = first, first = value;
  }
  return rt_key_of(rt_rounded(first + second, args->type));
}

/* An element is a whole group. */
RT_ELEMENT_JOB(best_groups, rt_best_groups_args args;) {
  const rt_best_groups_args *args = &job->args;
  int64_t row = index, rank = 0;
  rt_take_remainder(&row, args->groups);
  const int64_t own = rt_group_key(args, index);
  for (int64_t other = row * args->groups; other < (row + 1) * args->groups; other++)
    rank += other < index ? rt_group_key(args, other) >= own : rt_group_key(args, other) > own;
  for (int64_t i = index * args->group_size; i < (index + 1) * args->group_size; i++) {
    const float value =
        rank < args->kept ? rt_load_float(args->input, args->type, i) : -__builtin_huge_valf();
    rt_store_floats(args->output, args->type, i, &value, 1);
  }
  return RT_ALL_WELL;
}

#endif
