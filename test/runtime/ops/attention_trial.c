#include "attention_trial.h"

#include <inttypes.h>
#include <math.h>

#include "onnx-to-hip/limits.h"

enum { QUERY, KEY, VALUE };

typedef struct trial {
  const attention_case *test;
  rt_attention_args args;
  int64_t total;
  /* One tensor three times, if they are packed. */
  tensor *fresh[3];
  int64_t pitches[3], offsets[3];
  tensor *cosines, *sines, *sinks;
  tensor *pasts[3], *presents[3];
  double *caches[3]; /* The expected presents. */
} trial;

static int64_t start_of(const trial *t, int64_t sequence) {
  const int64_t start = t->args.past_length - t->test->short_by[sequence];
  return rt_min(rt_max(start, 0), t->args.past_length);
}

static void make_fresh_tokens(trial *t) {
  const rt_attention_args *args = &t->args;
  const int64_t tokens = args->batch * args->length, kv_width = args->kv_heads * args->head_size;
  const int64_t widths[] = {args->heads * args->head_size, kv_width, kv_width};
  const double deviation = t->test->deviation != 0 ? t->test->deviation : 1;
  for (int part = QUERY; part <= VALUE; part++) {
    const bool shares = !t->test->separate && part != QUERY;
    t->pitches[part] = t->test->separate ? widths[part] : widths[QUERY] + 2 * kv_width;
    t->offsets[part] = shares ? t->offsets[part - 1] + widths[part - 1] : 0;
    t->fresh[part] =
        shares ? t->fresh[QUERY] : noise(args->type, tokens * t->pitches[part], deviation);
  }
  for (int64_t i = 0; t->test->bad_token && i < kv_width; i++)
    set(t->fresh[VALUE], t->test->bad_token * t->pitches[VALUE] + t->offsets[VALUE] + i, INFINITY);
}

/* Whatever of a past holds no token is NaN, which must reach no result. */
static void make_cache(trial *t, int part) {
  const rt_attention_args *args = &t->args;
  const int64_t lines = args->batch * args->kv_heads, size = args->head_size;
  const int64_t room = t->test->in_place ? t->total : args->past_length;
  tensor *past = t->pasts[part] =
      noise(args->type, lines * room * size, t->test->deviation != 0 ? t->test->deviation : 1);
  t->caches[part] = doubles(lines * t->total * size);
  for (int64_t line = 0; line < lines; line++)
    for (int64_t i = 0; i < room * size; i++) {
      const bool used = i < start_of(t, line / args->kv_heads) * size;
      if (!used) set(past, line * room * size + i, t->test->zeros_in_past ? 0 : NAN);
      if (used || t->test->in_place)
        t->caches[part][line * t->total * size + i] = get(past, line * room * size + i);
    }
  t->presents[part] = t->test->in_place ? past : blank(args->type, lines * t->total * size);
}

static void shift_tokens(trial *t) {
  const rt_attention_args *args = &t->args;
  for (int part = QUERY; part <= VALUE; part++) {
    const int64_t width = (part == QUERY ? args->heads : args->kv_heads) * args->head_size;
    for (int64_t i = 0; t->test->shifts[part] && i < args->batch * args->length * width; i++) {
      const int64_t at = i / width * t->pitches[part] + t->offsets[part] + i % width;
      set(t->fresh[part], at,
          fmax(-60000, fmin(ldexp(get(t->fresh[part], at), t->test->shifts[part]), 60000)));
    }
  }
}

/* For one head and one new token. Only the first element of a key meets the query. */
static void make_peak(trial *t) {
  const int64_t size = t->args.head_size;
  for (int64_t i = 0; i < size; i++) set(t->fresh[QUERY], i, i == 0);
  set(t->fresh[KEY], t->offsets[KEY], 0);
  for (int64_t i = 0; i < t->args.past_length * size; i++) {
    set(t->pasts[KEY], i, i == 0 ? t->test->peak / t->args.scale : 0);
    set(t->pasts[VALUE], i, i < size ? 0 : 1000 + get(t->pasts[VALUE], i));
    for (int part = KEY; part <= VALUE; part++) t->caches[part][i] = get(t->pasts[part], i);
  }
}

static void make_angles(trial *t) {
  const int64_t count = t->args.rotary_positions * t->args.rotary_width / 2;
  t->cosines = noise(t->args.type, count, 3);
  t->sines = blank(t->args.type, count);
  for (int64_t i = 0; i < count; i++) {
    set(t->sines, i, sin(get(t->cosines, i)));
    set(t->cosines, i, cos(get(t->cosines, i)));
  }
}

/* One head of a new token. Queries and keys are turned, but not yet rounded. */
static void read_head(const trial *t, int part, int64_t sequence, int64_t token, int64_t head,
                      double *to) {
  const rt_attention_args *args = &t->args;
  const int64_t first = (sequence * args->length + token) * t->pitches[part] + t->offsets[part] +
                        head * args->head_size;
  const int64_t half = args->rotary_width / 2, position = start_of(t, sequence) + token;
  for (int64_t i = 0; i < args->head_size; i++) {
    to[i] = get(t->fresh[part], first + i);
    if (part == VALUE || i >= args->rotary_width) continue;
    const int64_t partner = args->rotary_interleaved ? i ^ 1 : (i + half) % (2 * half);
    const int64_t angle = position * half + (args->rotary_interleaved ? i / 2 : i % half);
    const double turned = get(t->fresh[part], first + partner) * get(t->sines, angle);
    to[i] = to[i] * get(t->cosines, angle) + (partner > i ? -turned : turned);
  }
}

static void append(const trial *t, int part) {
  const rt_attention_args *args = &t->args;
  for (int64_t line = 0; line < args->batch * args->kv_heads; line++)
    for (int64_t token = 0, sequence = line / args->kv_heads; token < args->length; token++)
      if (!t->test->mask || start_of(t, sequence) + token < t->total - t->test->short_by[sequence])
        read_head(t, part, sequence, token, line % args->kv_heads,
                  t->caches[part] +
                      (line * t->total + start_of(t, sequence) + token) * args->head_size);
}

static void attend(const trial *t, int64_t row, double *scores, double *output) {
  const rt_attention_args *args = &t->args;
  const int64_t size = args->head_size, head = row % args->heads;
  const int64_t token = row / args->heads % args->length,
                sequence = row / args->heads / args->length;
  const int64_t line = (sequence * args->kv_heads + head / t->test->group) * t->total * size;
  const int64_t end = start_of(t, sequence) + token + 1;
  const int64_t first = args->window && end > args->window ? end - args->window : 0;
  double query[RT_MAX_HEAD_SIZE] = {0};
  read_head(t, QUERY, sequence, token, head, query);
  for (int64_t i = 0; i < size; i++) query[i] = 2 * rounded(args->type, query[i] / 2);

  const double sink = t->sinks ? get(t->sinks, head) : args->smooth_softmax ? 0 : -INFINITY;
  double largest = sink;
  for (int64_t at = first; at < end; at++) {
    double score = 0;
    for (int64_t i = 0; i < size; i++) score += query[i] * t->caches[KEY][line + at * size + i];
    score *= args->scale;
    scores[at] = args->softcap != 0 ? args->softcap * tanh(score / args->softcap) : score;
    largest = fmax(largest, scores[at]);
  }
  double sum = exp(sink - largest);
  for (int64_t at = first; at < end; at++) sum += scores[at] = exp(scores[at] - largest);
  for (int64_t at = first; at < end; at++)
    for (int64_t i = 0; i < size; i++)
      output[i] += scores[at] / sum * t->caches[VALUE][line + at * size + i];
}

static void check_results(const trial *t, tensor *output) {
  const rt_attention_args *args = &t->args;
  append(t, KEY);
  append(t, VALUE);
  expect_close("present_key", t->presents[KEY], t->caches[KEY], 2e-6);
  expect_equal("present_value", t->presents[VALUE], t->caches[VALUE]);
  for (int64_t i = 0; i < args->batch * args->kv_heads * t->total * args->head_size; i++)
    t->caches[KEY][i] = rounded(args->type, t->caches[KEY][i]);
  const int64_t rows = args->batch * args->length * args->heads;
  double *scores = doubles(t->total), *expected = doubles(rows * args->head_size);
  for (int64_t row = 0; row < rows; row++) attend(t, row, scores, expected + row * args->head_size);
  /* A row that sees a bad token must show it, by infinities or by NaNs. */
  for (int64_t i = 0; t->test->bad_token && i < rows * args->head_size; i++) {
    if (isfinite(expected[i]) || isfinite(get(output, i))) continue;
    expected[i] = 1;
    set(output, i, 1);
  }
  expect_rows("output", output, expected, args->head_size);
}

static void place_tensors(trial *t) {
  rt_attention_args *args = &t->args;
  args->query = on_device(t->fresh[QUERY]);
  if (t->test->separate) {
    args->key = on_device(t->fresh[KEY]);
    args->value = on_device(t->fresh[VALUE]);
  }
  args->present_key = as_output(t->presents[KEY]);
  args->present_value = as_output(t->presents[VALUE]);
  args->past_key = t->test->in_place ? args->present_key : on_device(t->pasts[KEY]);
  args->past_value = t->test->in_place ? args->present_value : on_device(t->pasts[VALUE]);
  args->cosines = on_device(t->cosines);
  args->sines = on_device(t->sines);
  args->sinks = on_device(t->sinks);

  tensor *last_positions = blank(I32, args->batch), *total = blank(I32, 1);
  for (int64_t sequence = 0; sequence < args->batch; sequence++)
    set(last_positions, sequence, (double)(t->total - 1 - t->test->short_by[sequence]));
  set(total, 0, (double)(t->total + t->test->wrong_total_by));
  args->last_positions = on_device(last_positions);
  /* It is optional, so some cases leave it out. */
  args->total_length = t->test->separate ? NULL : on_device(total);
}

static void place_mask(trial *t) {
  t->args.mask_type = t->args.type == F16 ? I64 : t->args.type;
  tensor *mask = blank(t->args.mask_type, t->args.batch * t->total);
  for (int64_t i = 0; t->test->mask[i]; i++) set(mask, i, t->test->mask[i] - '0');
  t->args.mask = on_device(mask);
  t->args.mask_rows = t->args.batch;
  t->args.mask_width = t->total;
}

void try_attention(const attention_case *test, int32_t type) {
  if (!begin_case(test->unaligned,
                  "attention, %s, %" PRId64 " after %" PRId64 ", %" PRId64 "x%" PRId64
                  " heads of %" PRId64 ", %s",
                  test->name, test->length, test->past_length, test->kv_heads, test->group,
                  test->head_size, rt_type_name(type)))
    return;
  trial t = {test, .total = test->past_length + test->length};
  t.args = (rt_attention_args){.struct_size = sizeof t.args,
                               .type = type,
                               .name = "node",
                               .batch = rt_max(test->batch, 1),
                               .length = test->length,
                               .past_length = test->past_length,
                               .heads = test->group * test->kv_heads,
                               .kv_heads = test->kv_heads,
                               .head_size = test->head_size,
                               .rotary_positions = t.total - test->rotary_short_by,
                               .rotary_width = test->rotary_width,
                               .window = test->window,
                               .scale = 1.25f / sqrtf((float)test->head_size),
                               .softcap = test->softcap,
                               .rotary_interleaved = test->interleaved,
                               .smooth_softmax = test->smooth_softmax};
  make_fresh_tokens(&t);
  make_cache(&t, KEY);
  make_cache(&t, VALUE);
  shift_tokens(&t);
  if (test->peak != 0) make_peak(&t);
  if (test->rotary_width) make_angles(&t);
  if (test->sinks != 0) t.sinks = noise(type, t.args.heads, test->sinks);
  place_tensors(&t);
  if (test->mask) place_mask(&t);
  tensor *output = blank(type, t.args.batch * test->length * t.args.heads * test->head_size);
  t.args.output = as_output(output);
  finish(rt_op_attention(context, &t.args), test->fault);
  if (!test->fault) check_results(&t, output);
  end_case();
}
