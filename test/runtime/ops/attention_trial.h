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

  int64_t value_size, lookahead, extra_keys;
  /* How the call learns where a sequence ends. */
  enum { BY_POSITIONS, BY_COUNTS, BY_SHAPE } ends;
  /* A fixed cache takes the new keys into the past's room. A borrowed one gets none. */
  enum { GROWING, FIXED, BORROWED } cache;
  int32_t gain_type, bias_type; /* None for 0. */
  int bias_repeats;             /* The bias has a size of 1 on the axes whose bits are set. */
  int64_t bias_short_by;
  double hiding;       /* What a float bias hides a key with. 0 is -infinity. */
  int64_t blind_token; /* If not 0, the bias hides all from that token. */
  bool bias_is_padding;
  bool invariant;  /* Then one workgroup takes all of a row's keys, however large the device is. */
  int score_stage; /* One more than the call's, or 0 for no scores. */
} attention_case;

enum { QUERY, KEY, VALUE };

typedef struct attention_trial {
  const attention_case *test;
  rt_attention_args args;
  int64_t total, new_keys, sizes[3], bias_shape[4];
  /* One tensor three times, if they are packed. */
  tensor *fresh[3];
  int64_t pitches[3], offsets[3];
  tensor *cosines, *sines, *sinks, *bias, *scores;
  tensor *gains[3], *pasts[3], *presents[3];
  double *caches[3]; /* The expected presents. */
} attention_trial;

/* The keys that a sequence has, and the position of its first new one. */
int64_t key_count_of(const attention_trial *t, int64_t sequence);
int64_t start_of(const attention_trial *t, int64_t sequence);
void check_attention(const attention_trial *t, tensor *output);

void try_attention(const attention_case *test, int32_t type);

#endif
