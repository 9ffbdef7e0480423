/* Linear attention as every back end sees it. */
#ifndef RUNTIME_TABLES_RECURRENCE_JOB_H
#define RUNTIME_TABLES_RECURRENCE_JOB_H

#include "element_job.h"
#include "float_functions.h"
#include "packing.h"

typedef struct rt_recurrence_job {
  rt_recurrence_args args;                     /* Key and value are never NULL. */
  int64_t query_pitch, key_pitch, value_pitch; /* From one token to the next, in elements. */
  int32_t outputs_per_state;                   /* More than 1 if there are more query heads. */
  int32_t skips_single_tokens; /* Another kernel takes the sequences of one token. */
  void *workspace;
} rt_recurrence_job;

/* The first of `count` heads that goes with a value head. */
RT_PORTABLE int64_t rt_head_among(const rt_recurrence_args *args, int64_t count, int64_t head) {
  return (uint32_t)(head * count) / (uint32_t)args->value_heads;
}

RT_PORTABLE int64_t rt_state_start(const rt_recurrence_args *args, int64_t slot, int64_t head) {
  return (slot * args->value_heads + head) * args->key_size * args->value_size;
}

/* Its logarithm, from an element of decays. */
RT_PORTABLE float rt_decay_from(const rt_recurrence_args *args, float given, int64_t head) {
  if (!args->decays || !args->decay_gains) return given;
  const float gain = ((const float *)args->decay_gains)[head],
              bias = ((const float *)args->decay_biases)[head];
  return (args->gains_are_logarithms ? -exponential(gain) : gain) * rt_softplus(given + bias);
}

RT_PORTABLE float rt_rate_from(const rt_recurrence_args *args, float given) {
  return !args->rates ? 1 : args->rates_are_logits ? rt_sigmoid(given) : given;
}

/* A token is counted through the whole batch. */
RT_PORTABLE float rt_decay_of(const rt_recurrence_args *args, int64_t token, int64_t head,
                              int64_t key) {
  if (!args->decays) return 0;
  const int64_t at = token * args->value_heads + head;
  const float given = rt_load_float(args->decays, args->gate_type,
                                    args->decays_by_key ? at * args->key_size + key : at);
  return rt_decay_from(args, given, head);
}

RT_PORTABLE float rt_rate_of(const rt_recurrence_args *args, int64_t token, int64_t head) {
  if (!args->rates) return 1;
  const float given = rt_load_float(args->rates, args->gate_type,
                                    args->shares_rates ? token : token * args->value_heads + head);
  return rt_rate_from(args, given);
}

/* What a query or a key is multiplied by. */
RT_PORTABLE float rt_normalizer(const rt_recurrence_args *args, float squares) {
  if (!args->normalizes) return 1;
  return squares + args->epsilon == 0 ? 0 : 1 / __builtin_sqrtf(squares + args->epsilon);
}

#endif
