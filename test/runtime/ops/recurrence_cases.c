/* Linear attention. A GPU takes more than 8 tokens in chunks of 32, if they are of 16 bits and in
 * aligned keys of up to 128 values. It goes through any others one by one. */
#include <inttypes.h>
#include <math.h>

#include "onnx-to-hip/limits.h"
#include "op_trials.h"

enum { QUERY, KEY, VALUE, DECAY, RATE, MOST_SINGLE_TOKENS = 8, SPOILED_TOKEN = 42 };

typedef struct recurrence_case {
  const char *name;
  int64_t length, heads[3], key_size, value_size;
  int64_t batch; /* 0 is 1. */
  enum { GATED_DELTA, DELTA, GATED, LINEAR } rule;
  /* Decays and rates as they are, or as a model's projections give them. */
  enum { FINAL, WITH_GAINS, WITH_LOGARITHMS } gates;
  double decay;               /* The usual size of a decay's logarithm. 0 is 0.1. */
  int64_t forgets_at;         /* If not 0, that token's decay is -infinity. */
  int64_t blank_at;           /* If not 0, that token's query and key are zeros. */
  int shifts[3], state_shift; /* Exponents of two. */
  double bad_value;           /* If not 0, one element of SPOILED_TOKEN's bad part. */
  int bad_part;
  bool same_keys; /* All of a head's are nearly one, so that each token undoes the one before. */
  bool packed, no_past, normalizes, decays_by_key, shares_rates, values_come_first;
  bool narrow; /* States and gates have the activations' type, and else float32. */
  bool unaligned, invariant;
} recurrence_case;

// clang-format off
static const recurrence_case token_cases[] = {
    {"Qwen3.5 step", 1, {1, 1, 2}, 128, 128, .gates = WITH_LOGARITHMS, .packed = true,
     .normalizes = true},
    {"step, values first", 1, {2, 1, 2}, 128, 12, 3, .gates = WITH_GAINS, .normalizes = true,
     .values_come_first = true},
    {"step, small head", 1, {1, 1, 3}, 20, 4, .shares_rates = true},
    {"step, linear", 1, {1, 1, 1}, 16, 8, .rule = LINEAR, .values_come_first = true},
    {"step, widest keys", 1, {1, 1, 1}, 256, 8, .rule = DELTA},
    {"step, any address", 1, {1, 1, 1}, 16, 8, .unaligned = true},
    {"few tokens", 8, {2, 1, 2}, 16, 8, 2, .gates = WITH_GAINS, .values_come_first = true},
    {"odd sizes", 10, {1, 2, 2}, 37, 7, .shares_rates = true, .narrow = true},
    {"widest keys", 9, {1, 1, 1}, 256, 8, .normalizes = true},
    {"wide values", 1, {1, 1, 1}, 8, 70, .no_past = true},
    {"more query heads", 9, {6, 1, 2}, 16, 8, .packed = true, .normalizes = true},
    {"decays by key", 9, {2, 2, 2}, 72, 8, .decays_by_key = true},
    {"decays by key, gated", 2, {1, 1, 1}, 136, 5, .rule = GATED, .decays_by_key = true},
    {"delta", 3, {1, 1, 1}, 16, 8, .rule = DELTA},
    {"linear", 3, {1, 1, 1}, 16, 8, .rule = LINEAR, .narrow = true},
    {"no tokens", 0, {1, 1, 2}, 8, 8, .packed = true},
    {"any address", 9, {1, 1, 1}, 16, 8, .unaligned = true},
    {"batch invariant", 9, {1, 1, 1}, 16, 8, .invariant = true},
};

/* Not in float32, which would only repeat the cases above. */
static const recurrence_case chunk_cases[] = {
    {"Qwen3.5 prompt", 70, {1, 1, 2}, 128, 128, .gates = WITH_LOGARITHMS, .packed = true,
     .no_past = true, .normalizes = true},
    {"short chunk", 9, {2, 1, 4}, 8, 8, 2, .gates = WITH_GAINS, .shares_rates = true},
    {"one chunk", 32, {1, 1, 1}, 64, 64, .values_come_first = true, .narrow = true},
    {"one token more", 33, {1, 1, 1}, 40, 72, 2, .normalizes = true},
    {"delta", 40, {1, 1, 1}, 32, 16, .rule = DELTA},
    {"gated", 40, {1, 1, 1}, 32, 16, .rule = GATED},
    {"linear", 40, {1, 1, 1}, 32, 16, .rule = LINEAR},
    {"long memory", 200, {1, 1, 1}, 64, 16, .decay = 1e-3},
    {"strong decay", 40, {1, 1, 1}, 32, 16, .decay = 30},
    {"forgets all", 40, {1, 1, 1}, 32, 16, .forgets_at = 5},
    {"one key again and again", 64, {1, 1, 1}, 32, 16, .decay = 0.01, .same_keys = true},
    {"state past float16", 40, {1, 1, 1}, 32, 16, .shifts = {-8, 0, 13}, .state_shift = 18},
    {"tiny state", 40, {1, 1, 1}, 32, 16, .shifts = {10, 0, -12}, .state_shift = -20},
    {"a key of zeros", 40, {1, 1, 1}, 32, 16, .blank_at = 7, .shifts = {8, 8}, .normalizes = true},
    {"large keys", 40, {1, 1, 1}, 32, 16, .shifts = {14, 14}, .normalizes = true},
    {"small keys", 40, {1, 1, 1}, 32, 16, .shifts = {-9, -9}, .normalizes = true},
    {"an infinite value", 70, {1, 1, 1}, 32, 16, .bad_part = VALUE, .bad_value = INFINITY},
    {"a NaN value, linear", 70, {1, 1, 1}, 32, 16, .rule = LINEAR, .bad_part = VALUE,
     .bad_value = NAN},
    {"an infinite key", 70, {1, 1, 1}, 32, 16, .bad_part = KEY, .bad_value = -INFINITY},
    {"a NaN key", 70, {1, 1, 1}, 32, 16, .bad_part = KEY, .bad_value = NAN, .normalizes = true},
    {"an infinite query", 70, {1, 1, 1}, 32, 16, .bad_part = QUERY, .bad_value = INFINITY},
    {"a NaN decay", 70, {1, 1, 1}, 32, 16, .bad_part = DECAY, .bad_value = NAN},
    {"an infinite decay", 70, {1, 1, 1}, 32, 16, .bad_part = DECAY, .bad_value = INFINITY},
    {"an infinite rate", 70, {1, 1, 1}, 32, 16, .bad_part = RATE, .bad_value = INFINITY},
};
// clang-format on

typedef struct trial {
  const recurrence_case *test;
  rt_recurrence_args args;
  tensor *parts[3], *decays, *rates, *gains, *biases;
  int64_t sizes[3], pitches[3], offsets[3];
} trial;

static int64_t place_of(const trial *t, int part, int64_t token, int64_t head) {
  return token * t->pitches[part] + t->offsets[part] + head * t->sizes[part];
}

/* Queries and keys have a length of about 1, which keeps the delta rule stable. */
static void make_tokens(trial *t) {
  const recurrence_case *test = t->test;
  const int64_t tokens = t->args.batch * test->length;
  int64_t all = 0;
  for (int part = QUERY; part <= VALUE; part++) {
    t->offsets[part] = test->packed ? all : 0;
    all += t->pitches[part] = test->heads[part] * t->sizes[part];
  }
  for (int part = QUERY; part <= VALUE; part++) {
    const int64_t width = t->pitches[part];
    if (test->packed) t->pitches[part] = all;
    tensor *own = t->parts[part] =
        test->packed && part ? t->parts[QUERY] : noise(t->args.type, tokens * t->pitches[part], 1);
    const double factor =
        ldexp(part == VALUE ? 1 : 1 / sqrt((double)test->key_size), test->shifts[part]);
    for (int64_t i = 0; i < tokens * width; i++) {
      const int64_t at = place_of(t, part, i / width, 0) + i % width;
      const bool repeats = test->same_keys && part == KEY && i >= width;
      if (test->blank_at && i / width == test->blank_at && part != VALUE) set(own, at, 0);
      set(own, at,
          repeats ? get(own, i % width) + get(own, at) * factor / 16 : get(own, at) * factor);
    }
  }
}

static void make_gates(trial *t) {
  const recurrence_case *test = t->test;
  const int64_t tokens = t->args.batch * test->length, heads = test->heads[VALUE];
  const int64_t decays = tokens * heads * (test->decays_by_key ? test->key_size : 1);
  const int64_t rates = tokens * (test->shares_rates ? 1 : heads);
  if (test->rule == GATED_DELTA || test->rule == GATED)
    t->decays = noise(t->args.gate_type, decays, 1);
  if (test->rule == GATED_DELTA || test->rule == DELTA)
    t->rates = noise(t->args.gate_type, rates, 2);
  if (test->gates != FINAL) {
    t->gains = noise(F32, heads, 0.5);
    t->biases = noise(F32, heads, 1);
    for (int64_t i = 0; i < heads; i++)
      set(t->gains, i, test->gates == WITH_GAINS ? -fabs(get(t->gains, i)) : get(t->gains, i) - 2);
    return;
  }
  for (int64_t i = 0; t->decays && i < decays; i++)
    set(t->decays, i, -fabs(get(t->decays, i)) * (test->decay != 0 ? test->decay : 0.1));
  for (int64_t i = 0; t->rates && i < rates; i++)
    set(t->rates, i, 1 / (1 + exp(-get(t->rates, i))));
  if (test->forgets_at) set(t->decays, test->forgets_at, -INFINITY);
}

static void spoil(const trial *t) {
  const int part = t->test->bad_part;
  if (part <= VALUE)
    set(t->parts[part], place_of(t, part, SPOILED_TOKEN, 0) + 3, t->test->bad_value);
  else
    set(part == DECAY ? t->decays : t->rates, SPOILED_TOKEN, t->test->bad_value);
}

/* What a bad token reaches must not look sound. It then counts as 0, and the rest is compared. */
static void excuse_spoiled(const char *what, tensor *found, double *expected, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    if (isfinite(expected[i])) continue;
    expect(!isfinite(get(found, i)), "%s[%" PRId64 "] is finite", what, i);
    set(found, i, expected[i] = 0);
  }
}

static void read_head(const trial *t, int part, int64_t token, int64_t head, double *to) {
  double squares = t->args.epsilon;
  for (int64_t i = 0; i < t->sizes[part]; i++) {
    to[i] = get(t->parts[part], place_of(t, part, token, head) + i);
    squares += to[i] * to[i];
  }
  for (int64_t i = 0; t->test->normalizes && part != VALUE && i < t->sizes[part]; i++)
    to[i] /= sqrt(squares);
}

static double decay_of(const trial *t, int64_t token, int64_t head, int64_t key) {
  const int64_t at = token * t->args.value_heads + head;
  const double given = get(t->decays, t->test->decays_by_key ? at * t->args.key_size + key : at);
  if (t->test->gates == FINAL) return exp(given);
  const double gain =
      t->test->gates == WITH_GAINS ? get(t->gains, head) : -exp(get(t->gains, head));
  return pow(1 + exp(given + get(t->biases, head)), gain);
}

static double rate_of(const trial *t, int64_t token, int64_t head) {
  const double given =
      get(t->rates, t->test->shares_rates ? token : token * t->args.value_heads + head);
  return t->test->gates == FINAL ? given : 1 / (1 + exp(-given));
}

/* One head's state as the call stores it, and where one token's outputs start. */
static void advance(const trial *t, int64_t token, int64_t head, double *state, double *outputs) {
  const int64_t *heads = t->test->heads, keys = t->args.key_size, values = t->args.value_size;
  const int64_t down = t->test->values_come_first ? 1 : values,
                across = t->test->values_come_first ? keys : 1;
  double key[RT_MAX_HEAD_SIZE] = {0}, value[RT_MAX_HEAD_SIZE] = {0}, query[RT_MAX_HEAD_SIZE] = {0};
  read_head(t, KEY, token, head / (heads[VALUE] / heads[KEY]), key);
  read_head(t, VALUE, token, head, value);
  for (int64_t i = 0; i < keys; i++) {
    const double decay = decay_of(t, token, head, i);
    for (int64_t j = 0; j < values; j++) {
      state[i * down + j * across] *= decay;
      if (t->rates) value[j] -= key[i] * state[i * down + j * across];
    }
  }
  const double rate = t->rates ? rate_of(t, token, head) : 1;
  for (int64_t i = 0; i < keys; i++)
    for (int64_t j = 0; j < values; j++) state[i * down + j * across] += rate * key[i] * value[j];

  const int64_t all = rt_max(heads[QUERY], heads[VALUE]), each = all / heads[VALUE];
  for (int64_t output = head * each; output < (head + 1) * each; output++) {
    read_head(t, QUERY, token, output / (all / heads[QUERY]), query);
    for (int64_t i = 0; i < keys; i++)
      for (int64_t j = 0; j < values; j++)
        outputs[output * values + j] += t->args.scale * query[i] * state[i * down + j * across];
  }
}

static void run_and_check(trial *t) {
  rt_recurrence_args *args = &t->args;
  const int64_t size = args->key_size * args->value_size, states = args->batch * args->value_heads;
  const int64_t width = rt_max(args->query_heads, args->value_heads) * args->value_size;
  tensor *past = t->test->no_past
                     ? NULL
                     : noise(args->state_type, states * size, ldexp(1, t->test->state_shift));
  tensor *output = blank(args->type, args->batch * args->length * width),
         *present = blank(args->state_type, states * size);
  args->past = on_device(past);
  args->output = as_output(output);
  args->present = as_output(present);
  finish(rt_op_recurrence(context, args), NULL);

  double *expected = doubles(args->batch * args->length * width), *state = doubles(states * size);
  for (int64_t i = 0; i < states * size; i++) state[i] = get(past, i);
  for (int64_t token = 0; token < args->batch * args->length; token++)
    for (int64_t head = 0; head < args->value_heads; head++)
      advance(t, token, head, state + (token / args->length * args->value_heads + head) * size,
              expected + token * width);
  excuse_spoiled("output", output, expected, args->batch * args->length * width);
  excuse_spoiled("present", present, state, states * size);
  /* A query may be almost orthogonal to what a state holds, so a sequence is judged as a whole. */
  expect_rows("output", output, expected, args->length * width);
  const bool may_be_chunked = args->length > MOST_SINGLE_TOKENS && !t->test->invariant;
  expect_rows_like(may_be_chunked ? args->type : F32, "present", present, state, size);
}

static void test_recurrence(const recurrence_case *test, int32_t type) {
  if (!begin_case(test->unaligned, "recurrence, %s, %" PRId64 " tokens, %s", test->name,
                  test->length, rt_type_name(type)))
    return;
  if (test->invariant) be_batch_invariant();
  trial t = {test, .sizes = {test->key_size, test->key_size, test->value_size}};
  t.args =
      (rt_recurrence_args){.struct_size = sizeof t.args,
                           .type = type,
                           .name = "node",
                           .batch = rt_max(test->batch, 1),
                           .length = test->length,
                           .query_heads = test->heads[QUERY],
                           .key_heads = test->heads[KEY],
                           .value_heads = test->heads[VALUE],
                           .key_size = test->key_size,
                           .value_size = test->value_size,
                           .gate_type = test->narrow || test->gates == WITH_LOGARITHMS ? type : F32,
                           .state_type = test->narrow ? type : F32,
                           .scale = 0.3f,
                           .normalizes = test->normalizes,
                           .epsilon = 1e-6f,
                           .decays_by_key = test->decays_by_key,
                           .shares_rates = test->shares_rates,
                           .rates_are_logits = test->gates != FINAL,
                           .gains_are_logarithms = test->gates == WITH_LOGARITHMS,
                           .values_come_first = test->values_come_first};
  make_tokens(&t);
  make_gates(&t);
  if (test->bad_value != 0) spoil(&t);
  t.args.query = on_device(t.parts[QUERY]);
  t.args.key = test->packed ? NULL : on_device(t.parts[KEY]);
  t.args.value = test->packed ? NULL : on_device(t.parts[VALUE]);
  t.args.decays = on_device(t.decays);
  t.args.rates = on_device(t.rates);
  t.args.decay_gains = on_device(t.gains);
  t.args.decay_biases = on_device(t.biases);
  run_and_check(&t);
  end_case();
}

void test_recurrences(void) {
  for (int t = 0; t < FLOAT_TYPES; t++) {
    const int32_t type = value_types[t];
    for (int i = 0; i < COUNT(token_cases); i++) test_recurrence(&token_cases[i], type);
    for (int i = 0; type != F32 && i < COUNT(chunk_cases); i++)
      if (is_turn_of(i, type)) test_recurrence(&chunk_cases[i], type);
  }
}
