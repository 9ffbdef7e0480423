/* One attention on random tensors, compared with a float64 reference that stores every score. */
#ifndef TEST_RUNTIME_OPS_ATTENTION_TRIAL_H
#define TEST_RUNTIME_OPS_ATTENTION_TRIAL_H

#include "op_trials.h"

enum { MOST_SEQUENCES = 3 };

typedef struct attention_case {
  const char *name;
  int64_t length, past_length, group, kv_heads, head_size;
  int64_t batch;                    /* 0 is 1. */
  int32_t short_by[MOST_SEQUENCES]; /* Each sequence has this many fewer tokens than fit. */
  int64_t window, rotary_width;
  float softcap;
  double deviation;  /* Of queries, keys and values. 0 is 1. */
  double sinks;      /* Their deviation. None for 0. */
  int64_t bad_token; /* If not 0, that token's values are infinite. */
  /* Exponents of two for queries, keys and values. */
  int shifts[3];
  /* If not 0, the first key's logit is this far above all others, and its value is zero. */
  double peak;
  const char *mask;   /* A digit for each element, row after row. */
  bool zeros_in_past; /* Where it holds no token, as a padded prompt leaves it. */
  bool in_place, separate, interleaved, smooth_softmax, unaligned;
  /* With a fault, only its message and the guards around the outputs are checked. */
  const char *fault;
  int32_t wrong_total_by, rotary_short_by;
} attention_case;

void try_attention(const attention_case *test, int32_t type);

#endif
