#include "attention_trial.h"

#include <inttypes.h>
#include <math.h>

static void make_fresh_tokens(attention_trial *t) {
  const rt_attention_args *args = &t->args;
  const int64_t widths[] = {args->heads * t->sizes[QUERY], args->kv_heads * t->sizes[KEY],
                            args->kv_heads * t->sizes[VALUE]};
  const double deviation = t->test->deviation != 0 ? t->test->deviation : 1;
  for (int part = QUERY; part <= VALUE; part++) {
    const bool shares = !t->test->separate && part != QUERY;
    const int64_t tokens = args->batch * (part == QUERY ? args->length : t->new_keys);
    t->pitches[part] =
        t->test->separate ? widths[part] : widths[QUERY] + widths[KEY] + widths[VALUE];
    t->offsets[part] = shares ? t->offsets[part - 1] + widths[part - 1] : 0;
    t->fresh[part] =
        shares ? t->fresh[QUERY] : noise(args->type, tokens * t->pitches[part], deviation);
    /* Keys that do not count must reach no result. */
    for (int64_t i = 0; t->test->ends == BY_COUNTS && part != QUERY && i < tokens * widths[part];
         i++) {
      const int64_t token = i / widths[part];
      if (args->past_length + token % t->new_keys >= key_count_of(t, token / t->new_keys))
        set(t->fresh[part], token * t->pitches[part] + t->offsets[part] + i % widths[part], NAN);
    }
  }
  for (int64_t i = 0; t->test->bad_token && i < widths[VALUE]; i++)
    set(t->fresh[VALUE], t->test->bad_token * t->pitches[VALUE] + t->offsets[VALUE] + i, INFINITY);
}

/* Whatever of a past holds no token is NaN, which must reach no result. */
static void make_cache(attention_trial *t, int part) {
  const rt_attention_args *args = &t->args;
  const int64_t lines = args->batch * args->kv_heads, size = t->sizes[part];
  const int64_t room = t->test->in_place ? t->total : args->past_length;
  const bool is_borrowed = t->test->cache == BORROWED;
  tensor *past = t->pasts[part] =
      noise(args->type, lines * room * size, t->test->deviation != 0 ? t->test->deviation : 1);
  t->caches[part] = doubles(lines * t->total * size);
  for (int64_t line = 0; line < lines; line++)
    for (int64_t i = 0; i < room * size; i++) {
      const bool used =
          i < (is_borrowed ? key_count_of : start_of)(t, line / args->kv_heads) * size;
      if (!used) set(past, line * room * size + i, t->test->zeros_in_past ? 0 : NAN);
      if (used || t->test->in_place)
        t->caches[part][line * t->total * size + i] = get(past, line * room * size + i);
    }
  if (is_borrowed) return;
  t->presents[part] = t->test->in_place ? past : blank(args->type, lines * t->total * size);
}

static void shift_tokens(attention_trial *t) {
  const rt_attention_args *args = &t->args;
  for (int part = QUERY; part <= VALUE; part++) {
    const int64_t width = (part == QUERY ? args->heads : args->kv_heads) * t->sizes[part];
    for (int64_t i = 0; t->test->shifts[part] && i < args->batch * args->length * width; i++) {
      const int64_t at = i / width * t->pitches[part] + t->offsets[part] + i % width;
      set(t->fresh[part], at,
          fmax(-60000, fmin(ldexp(get(t->fresh[part], at), t->test->shifts[part]), 60000)));
    }
  }
}

/* For one head and one new token. Only the first element of a key meets the query. */
static void make_peak(attention_trial *t) {
  const int64_t size = t->args.head_size;
  for (int64_t i = 0; i < size; i++) set(t->fresh[QUERY], i, i == 0);
  set(t->fresh[KEY], t->offsets[KEY], 0);
  for (int64_t i = 0; i < t->args.past_length * size; i++) {
    set(t->pasts[KEY], i, i == 0 ? t->test->peak / t->args.scale : 0);
    set(t->pasts[VALUE], i, i < size ? 0 : 1000 + get(t->pasts[VALUE], i));
    for (int part = KEY; part <= VALUE; part++) t->caches[part][i] = get(t->pasts[part], i);
  }
}

static void make_angles(attention_trial *t) {
  const int64_t count = t->args.rotary_positions * t->args.rotary_width / 2;
  t->cosines = noise(t->args.type, count, 3);
  t->sines = blank(t->args.type, count);
  for (int64_t i = 0; i < count; i++) {
    set(t->sines, i, sin(get(t->cosines, i)));
    set(t->cosines, i, cos(get(t->cosines, i)));
  }
}

/* A third of the keys are hidden, and a whole tile of them from the first head. */
static void make_bias(attention_trial *t) {
  const attention_case *test = t->test;
  const int64_t whole[] = {t->args.batch, t->args.heads, t->args.length,
                           t->total - test->bias_short_by};
  int64_t *shape = t->bias_shape, count = 1;
  for (int axis = 0; axis < 4; axis++)
    count *= shape[axis] = test->bias_repeats >> axis & 1 ? 1 : whole[axis];
  t->bias = noise(test->bias_type, count, 2);
  const double hiding = !rt_is_float(test->bias_type) ? 0
                        : test->hiding != 0           ? test->hiding
                                                      : -INFINITY;
  for (int64_t i = 0; i < count; i++) {
    const int64_t row = i / shape[3], key = i % shape[3];
    const bool is_blind = test->blind_token && row % shape[2] == test->blind_token;
    if (is_blind || (key + row) % 3 == 1 || (row < shape[2] && key < 64 && shape[3] > 128))
      set(t->bias, i, hiding);
  }
  t->args.bias = on_device(t->bias);
  t->args.bias_rank = 4;
  t->args.bias_shape = shape;
}

static void place_tensors(attention_trial *t) {
  rt_attention_args *args = &t->args;
  args->query = on_device(t->fresh[QUERY]);
  if (t->test->separate) {
    args->key = as_present(t->fresh[KEY]);
    args->value = as_present(t->fresh[VALUE]);
  }
  args->present_key = as_output(t->presents[KEY]);
  args->present_value = as_output(t->presents[VALUE]);
  args->past_key = t->test->in_place ? args->present_key : on_device(t->pasts[KEY]);
  args->past_value = t->test->in_place ? args->present_value : on_device(t->pasts[VALUE]);
  args->cosines = on_device(t->cosines);
  args->sines = on_device(t->sines);
  args->sinks = on_device(t->sinks);
  args->query_gain = on_device(t->gains[QUERY]);
  args->key_gain = on_device(t->gains[KEY]);
  args->scores = as_output(t->scores);
}

static void place_ends(attention_trial *t) {
  rt_attention_args *args = &t->args;
  if (t->test->ends == BY_SHAPE && !t->test->bias_is_padding) return;
  const bool by_counts = t->test->ends == BY_COUNTS;
  tensor *ends = blank(by_counts ? I64 : I32, args->batch), *total = blank(I32, 1);
  int64_t longest = t->test->cache == GROWING ? t->total : 0;
  for (int64_t sequence = 0; sequence < args->batch; sequence++) {
    const int64_t count = t->total - t->test->short_by[sequence];
    set(ends, sequence, (double)(count - !by_counts));
    if (t->test->cache != GROWING) longest = rt_max(longest, count);
  }
  set(total, 0, (double)(longest + t->test->wrong_total_by));
  if (by_counts)
    args->key_counts = on_device(ends);
  else
    args->last_positions = on_device(ends);
  /* It is optional, so some cases leave it out. */
  args->total_length = t->test->separate && t->test->cache == GROWING ? NULL : on_device(total);
}

static void place_mask(attention_trial *t) {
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
  if (test->invariant) be_batch_invariant();
  const int64_t new_keys = test->cache == BORROWED ? 0 : test->length + test->extra_keys;
  const int64_t reused_room = test->cache == FIXED ? new_keys : 0;
  attention_trial t = {test, .total = test->past_length + new_keys - reused_room,
                       .new_keys = new_keys,
                       .sizes = {test->head_size, test->head_size,
                                 test->value_size ? test->value_size : test->head_size}};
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
                               .smooth_softmax = test->smooth_softmax,
                               .bias_is_padding = test->bias_is_padding,
                               .extra_keys = new_keys - test->length,
                               .reused_room = reused_room,
                               .value_size = test->value_size,
                               .lookahead = test->lookahead,
                               .bias_type = test->bias_type,
                               .gain_type = test->gain_type,
                               .query_epsilon = 1e-6f,
                               .key_epsilon = 0.25f,
                               .score_stage = test->score_stage ? test->score_stage - 1 : 0};
  make_fresh_tokens(&t);
  make_cache(&t, KEY);
  make_cache(&t, VALUE);
  shift_tokens(&t);
  if (test->peak != 0) make_peak(&t);
  if (test->rotary_width) make_angles(&t);
  if (test->sinks != 0) t.sinks = noise(type, t.args.heads, test->sinks);
  for (int part = QUERY; test->gain_type && part <= KEY; part++)
    t.gains[part] = noise(test->gain_type, test->head_size, 1);
  if (test->bias_type) make_bias(&t);
  const int64_t rows = t.args.batch * test->length * t.args.heads;
  if (test->score_stage) t.scores = blank(type, rows * t.total);
  place_tensors(&t);
  place_ends(&t);
  if (test->mask) place_mask(&t);
  tensor *output = blank(type, rows * t.sizes[VALUE]);
  t.args.output = as_output(output);
  finish(rt_op_attention(context, &t.args), test->fault);
  if (!test->fault) check_attention(&t, output);
  end_case();
}
