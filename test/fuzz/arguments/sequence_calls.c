/* The calls of calls.def that go along a sequence of tokens. */
#include "calls.h"

static int64_t cache_length_of(const rt_attention_args *args) {
  return (int64_t)((uint64_t)args->past_length + args->length + args->extra_keys -
                   args->reused_room);
}

static void draw_caches(rt_attention_args *args, int64_t value_size) {
  const int64_t lines = PRODUCT(args->batch, args->kv_heads), total = cache_length_of(args);
  args->past_key = args->present_key =
      draw_tensor(args->type, PRODUCT(lines, total, args->head_size));
  args->past_value = args->present_value =
      draw_tensor(args->type, PRODUCT(lines, total, value_size));
  if (draw_flag()) {
    args->past_key = draw_tensor(args->type, PRODUCT(lines, args->past_length, args->head_size));
    args->past_value = draw_tensor(args->type, PRODUCT(lines, args->past_length, value_size));
    if (draw_choice(4) == 3) args->present_key = args->present_value = NULL;
  }
  const int32_t near_total = (int32_t)(total % 64);
  if (draw_choice(4) != 3)
    args->last_positions =
        draw_integers(RT_TYPE_INT32, args->batch, near_total - 3, near_total - 1);
  if (draw_flag()) args->total_length = draw_integers(RT_TYPE_INT32, 1, near_total, near_total);
  if (draw_flag())
    args->key_counts = draw_integers(RT_TYPE_INT64, args->batch, near_total - 3, near_total);
}

static void draw_rotary(rt_attention_args *args) {
  args->rotary_positions = draw_size(1, 100);
  args->rotary_width = draw_usually(PRODUCT(2, draw_size(1, 4)));
  args->rotary_interleaved = draw_switch();
  const int64_t angles = PRODUCT(args->rotary_positions, args->rotary_width / 2);
  args->cosines = draw_tensor(args->type, angles);
  args->sines = draw_tensor(args->type, angles);
}

static void draw_masks(rt_attention_args *args, int64_t *bias_shape) {
  const int64_t whole[] = {args->batch, args->heads, args->length, cache_length_of(args)};
  for (int axis = 0; axis < 4; axis++)
    bias_shape[axis] = draw_usually(draw_flag() ? 1 : whole[axis]);
  args->bias_shape = bias_shape;
  args->bias_rank = draw_usually(4);
  args->bias_type = draw_value_type();
  args->bias = draw_optional(args->bias_type, product_of(bias_shape, 4));
  args->bias_is_padding = draw_switch();
  args->mask_type = draw_number_type();
  args->mask_rows = draw_usually(args->batch);
  args->mask_width = draw_usually(whole[3]);
  if (draw_flag())
    args->mask = draw_integers(args->mask_type, PRODUCT(args->mask_rows, args->mask_width), 0, 1);
}

static void draw_head_norms(rt_attention_args *args) {
  args->gain_type = draw_float_type();
  args->query_gain = draw_optional(args->gain_type, args->head_size);
  args->key_gain = draw_optional(args->gain_type, args->head_size);
  args->query_epsilon = draw_float(1e-6f);
  args->key_epsilon = draw_float(1e-6f);
}

rt_status call_attention(rt_context *context) {
  rt_attention_args args = {.name = "attention", .type = draw_float_type()};
  args.batch = draw_size(0, 3);
  args.length = draw_size(0, 6);
  args.past_length = draw_size(0, 40);
  args.kv_heads = draw_size(1, 2);
  args.heads = draw_usually(PRODUCT(args.kv_heads, draw_size(1, 3)));
  args.head_size = draw_size(1, 40);
  args.window = draw_size(0, 9);
  args.scale = draw_float(0.25f);
  args.softcap = draw_float(draw_flag() ? 30 : 0);
  args.smooth_softmax = draw_switch();
  args.value_size = draw_size(0, 20);
  args.lookahead = draw_size(0, 2);
  args.extra_keys = draw_flag() ? draw_size(-6, 3) : 0;
  args.reused_room = draw_usually(draw_choice(4) == 3 ? args.length : 0);
  const int64_t value_size = args.value_size ? args.value_size : args.head_size;
  const int64_t keys = PRODUCT(args.batch, sum(args.length, args.extra_keys), args.kv_heads);
  if (draw_flag()) {
    args.key = draw_tensor(args.type, PRODUCT(keys, args.head_size));
    args.value = draw_tensor(args.type, PRODUCT(keys, value_size));
  }
  const int64_t rows = PRODUCT(args.batch, args.length, args.heads);
  const int64_t packed = args.key ? 0 : PRODUCT(keys, sum(args.head_size, value_size));
  args.query = draw_tensor(args.type, sum(PRODUCT(rows, args.head_size), packed));
  args.output = draw_tensor(args.type, PRODUCT(rows, value_size));
  args.sinks = draw_optional(args.type, args.heads);
  args.score_stage = (int32_t)draw_size(0, 3);
  if (draw_choice(4) == 3)
    args.scores = draw_tensor(args.type, PRODUCT(rows, cache_length_of(&args)));
  int64_t bias_shape[4];
  draw_caches(&args, value_size);
  if (draw_flag()) draw_rotary(&args);
  if (draw_flag()) draw_masks(&args, bias_shape);
  if (draw_flag()) draw_head_norms(&args);
  return CALL(rt_op_attention, context, args);
}

rt_status call_rotary(rt_context *context) {
  rt_rotary_args args = {.type = draw_float_type()};
  args.batch = draw_size(0, 2);
  args.length = draw_size(0, 4);
  args.heads = draw_size(0, 3);
  args.head_size = draw_size(2, 16);
  args.width = draw_usually(PRODUCT(2, draw_size(1, 4)));
  args.table_rows = draw_size(0, 9);
  args.streams = draw_size(0, 3);
  args.second_pairs = draw_size(0, args.streams > 1 ? 2 : 0);
  args.third_pairs = draw_size(0, args.streams > 2 ? 2 : 0);
  args.streams_alternate = draw_switch();
  args.interleaved = draw_switch();
  args.heads_come_first = draw_switch();
  const int64_t count = PRODUCT(args.batch, args.length, args.heads, args.head_size);
  args.input = draw_tensor(args.type, count);
  args.output = draw_tensor(args.type, count);
  args.cosines = draw_tensor(args.type, PRODUCT(args.table_rows, args.width / 2));
  args.sines = draw_tensor(args.type, PRODUCT(args.table_rows, args.width / 2));
  if (draw_flag())
    args.positions = draw_integers(
        RT_TYPE_INT64, args.streams ? PRODUCT(args.streams, args.batch, args.length) : 1, 0, 5);
  return CALL(rt_op_rotary, context, args);
}

rt_status call_convolution(rt_context *context) {
  rt_convolution_args args = {.type = draw_float_type()};
  args.batch = draw_size(0, 2);
  args.length = draw_size(0, 12);
  args.channels = draw_size(0, 20);
  args.taps = draw_size(1, 5);
  args.dilation = draw_size(1, 3);
  args.channels_last = draw_switch();
  args.state_channels_last = draw_switch();
  args.applies_silu = draw_switch();
  const int64_t lines = PRODUCT(args.batch, args.channels),
                state = PRODUCT(lines, sum(args.taps, -1), args.dilation);
  args.input = draw_tensor(args.type, PRODUCT(lines, args.length));
  args.output = draw_tensor(args.type, PRODUCT(lines, args.length));
  args.weights = draw_tensor(args.type, PRODUCT(args.channels, args.taps));
  args.bias = draw_optional(args.type, args.channels);
  args.past = draw_optional(args.type, state);
  args.present = draw_tensor(args.type, state);
  return CALL(rt_op_convolution, context, args);
}

static void draw_gates(rt_recurrence_args *args, int64_t tokens) {
  args->gate_type = draw_float_type();
  args->decays_by_key = draw_switch();
  args->shares_rates = draw_switch();
  args->rates_are_logits = draw_switch();
  args->gains_are_logarithms = draw_switch();
  args->decays = draw_optional(args->gate_type, PRODUCT(tokens, args->value_heads,
                                                        args->decays_by_key ? args->key_size : 1));
  args->rates =
      draw_optional(args->gate_type, PRODUCT(tokens, args->shares_rates ? 1 : args->value_heads));
  if (draw_flag()) return;
  args->decay_gains = draw_tensor(RT_TYPE_FLOAT32, args->value_heads);
  args->decay_biases = draw_tensor(RT_TYPE_FLOAT32, args->value_heads);
}

rt_status call_recurrence(rt_context *context) {
  rt_recurrence_args args = {.type = draw_float_type()};
  args.state_type = draw_float_type();
  args.batch = draw_size(0, 2);
  args.length = draw_size(0, 5);
  args.query_heads = draw_size(1, 4);
  args.key_heads = draw_size(1, 2);
  args.value_heads = draw_usually(PRODUCT(args.key_heads, draw_size(1, 2)));
  args.key_size = draw_size(1, 20);
  args.value_size = draw_size(1, 40);
  args.scale = draw_float(0.25f);
  args.epsilon = draw_float(1e-6f);
  args.normalizes = draw_switch();
  args.values_come_first = draw_switch();
  const int64_t tokens = PRODUCT(args.batch, args.length);
  const int64_t keys = PRODUCT(tokens, args.key_heads, args.key_size),
                values = PRODUCT(tokens, args.value_heads, args.value_size);
  if (draw_flag()) {
    args.key = draw_tensor(args.type, keys);
    args.value = draw_tensor(args.type, values);
  }
  args.query = draw_tensor(args.type, sum(PRODUCT(tokens, args.query_heads, args.key_size),
                                          args.key ? 0 : sum(keys, values)));
  args.output = draw_tensor(
      args.type, PRODUCT(tokens, rt_max(args.query_heads, args.value_heads), args.value_size));
  const int64_t state = PRODUCT(args.batch, args.value_heads, args.key_size, args.value_size);
  args.past = draw_optional(args.state_type, state);
  args.present = draw_tensor(args.state_type, state);
  draw_gates(&args, tokens);
  return CALL(rt_op_recurrence, context, args);
}
