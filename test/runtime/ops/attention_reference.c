/* What an attention should have given, in float64 and with every score stored. */
#include <math.h>

#include "attention_trial.h"
#include "onnx-to-hip/limits.h"

int64_t key_count_of(const attention_trial *t, int64_t sequence) {
  return t->total - (t->test->ends == BY_SHAPE ? 0 : t->test->short_by[sequence]);
}

static int64_t first_query_of(const attention_trial *t, int64_t sequence) {
  if (t->test->ends == BY_SHAPE) return t->args.past_length;
  const int64_t first = key_count_of(t, sequence) - t->args.length;
  return t->test->ends == BY_COUNTS ? first : rt_min(rt_max(first, 0), t->args.past_length);
}

int64_t start_of(const attention_trial *t, int64_t sequence) {
  return t->test->ends == BY_POSITIONS ? first_query_of(t, sequence) : t->args.past_length;
}

/* One head of a new token. Queries and keys are normalized and turned, but not yet rounded. */
static void read_head(const attention_trial *t, int part, int64_t sequence, int64_t token,
                      int64_t head, double *to) {
  const rt_attention_args *args = &t->args;
  const int64_t size = t->sizes[part], tokens = part == QUERY ? args->length : t->new_keys;
  const int64_t first =
      (sequence * tokens + token) * t->pitches[part] + t->offsets[part] + head * size;
  const int64_t half = args->rotary_width / 2, position = start_of(t, sequence) + token;
  double own[RT_MAX_HEAD_SIZE] = {0},
         square = part == QUERY ? args->query_epsilon : args->key_epsilon;
  for (int64_t i = 0; i < size; i++) {
    own[i] = get(t->fresh[part], first + i);
    square += own[i] * own[i] / (double)size;
  }
  for (int64_t i = 0; t->gains[part] && i < size; i++)
    own[i] *= get(t->gains[part], i) / sqrt(square);
  for (int64_t i = 0; i < size; i++) {
    to[i] = own[i];
    if (part == VALUE || i >= args->rotary_width) continue;
    const int64_t partner = args->rotary_interleaved ? i ^ 1 : (i + half) % (2 * half);
    const int64_t angle = position * half + (args->rotary_interleaved ? i / 2 : i % half);
    const double turned = own[partner] * get(t->sines, angle);
    to[i] = to[i] * get(t->cosines, angle) + (partner > i ? -turned : turned);
  }
}

static void append(const attention_trial *t, int part) {
  const rt_attention_args *args = &t->args;
  for (int64_t line = 0; line < args->batch * args->kv_heads; line++)
    for (int64_t token = 0, sequence = line / args->kv_heads; token < t->new_keys; token++)
      if (!t->test->mask || start_of(t, sequence) + token < key_count_of(t, sequence))
        read_head(t, part, sequence, token, line % args->kv_heads,
                  t->caches[part] +
                      (line * t->total + start_of(t, sequence) + token) * t->sizes[part]);
}

typedef struct query_row {
  int64_t sequence, token, head;
} query_row;

/* -infinity for a key that the query does not see. */
static double bias_of(const attention_trial *t, query_row row, int64_t key) {
  const rt_attention_args *args = &t->args;
  const int64_t ahead = key - first_query_of(t, row.sequence) - row.token, *shape = t->bias_shape;
  if (ahead > args->lookahead || (args->window && -ahead >= args->window)) return -INFINITY;
  /* The padding of a causal prompt attends like any token. */
  const bool is_plain = t->test->ends == BY_POSITIONS && !args->lookahead;
  if (!is_plain && key >= key_count_of(t, row.sequence)) return -INFINITY;
  if (!t->bias || (args->bias_is_padding && t->test->in_place)) return 0;
  if (key >= shape[3]) return -INFINITY;
  const int64_t line =
      (row.sequence % shape[0] * shape[1] + row.head % shape[1]) * shape[2] + row.token % shape[2];
  const double bias = get(t->bias, line * shape[3] + key);
  return rt_is_float(args->bias_type) ? bias : bias != 0 ? 0 : -INFINITY;
}

/* Leaves the logits, and shows those of the call's stage. */
static void score(const attention_trial *t, query_row row, const double *keys, double *logits,
                  double *shown) {
  const rt_attention_args *args = &t->args;
  const int64_t size = args->head_size;
  double query[RT_MAX_HEAD_SIZE] = {0};
  read_head(t, QUERY, row.sequence, row.token, row.head, query);
  for (int64_t i = 0; (t->cosines || t->gains[QUERY]) && i < size; i++)
    query[i] = 2 * rounded(args->type, query[i] / 2);
  for (int64_t at = 0; at < t->total; at++) {
    const double bias = bias_of(t, row, at);
    double scaled = 0;
    for (int64_t i = 0; (shown || bias > -INFINITY) && i < size; i++)
      scaled += args->scale * query[i] * keys[at * size + i];
    const double capped =
        args->softcap != 0 ? args->softcap * tanh(scaled / args->softcap) : scaled;
    logits[at] = bias > -INFINITY ? capped + bias : bias;
    if (shown)
      shown[at] = args->score_stage == 0 ? scaled : args->score_stage == 1 ? capped : logits[at];
  }
}

static void attend(const attention_trial *t, query_row row, double *logits, double *shown,
                   double *output) {
  const rt_attention_args *args = &t->args;
  const int64_t first = (row.sequence * args->kv_heads + row.head / t->test->group) * t->total;
  const int64_t size = t->sizes[VALUE];
  score(t, row, t->caches[KEY] + first * args->head_size, logits, shown);
  const double sink = t->sinks ? get(t->sinks, row.head) : args->smooth_softmax ? 0 : -INFINITY;
  double largest = sink;
  for (int64_t at = 0; at < t->total; at++) largest = fmax(largest, logits[at]);
  double sum = exp(sink - largest);
  for (int64_t at = 0; at < t->total; at++) sum += exp(logits[at] - largest);
  for (int64_t at = 0; at < t->total; at++) {
    const bool is_seen = logits[at] != -INFINITY;
    const double weight = is_seen ? exp(logits[at] - largest) / sum : 0;
    if (shown && args->score_stage == 3) shown[at] = weight;
    for (int64_t i = 0; is_seen && i < size; i++)
      output[i] += weight * t->caches[VALUE][(first + at) * size + i];
  }
}

static void check_caches(const attention_trial *t) {
  const rt_attention_args *args = &t->args;
  append(t, KEY);
  append(t, VALUE);
  expect_close("present_key", t->presents[KEY], t->caches[KEY], t->gains[KEY] ? 5e-6 : 2e-6);
  expect_equal("present_value", t->presents[VALUE], t->caches[VALUE]);
  for (int64_t i = 0; i < args->batch * args->kv_heads * t->total * args->head_size; i++)
    t->caches[KEY][i] = rounded(args->type, t->caches[KEY][i]);
}

void check_attention(const attention_trial *t, tensor *output) {
  const rt_attention_args *args = &t->args;
  if (t->presents[KEY]) check_caches(t);
  const int64_t rows = args->batch * args->length * args->heads, size = t->sizes[VALUE];
  double *logits = doubles(t->total), *expected = doubles(rows * size);
  double *scores = t->scores ? doubles(rows * t->total) : NULL;
  for (int64_t i = 0; i < rows; i++) {
    const query_row row = {i / args->heads / args->length, i / args->heads % args->length,
                           i % args->heads};
    const int64_t shown = (row.sequence * args->heads + row.head) * args->length + row.token;
    attend(t, row, logits, scores ? scores + shown * t->total : NULL, expected + i * size);
  }
  /* A row that sees a bad token must show it, by infinities or by NaNs. */
  for (int64_t i = 0; t->test->bad_token && i < rows * size; i++) {
    if (isfinite(expected[i]) || isfinite(get(output, i))) continue;
    expected[i] = 1;
    set(output, i, 1);
  }
  expect_rows("output", output, expected, size);
  if (scores) expect_close("scores", t->scores, scores, 5e-6);
}
