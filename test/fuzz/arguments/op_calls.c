/* The calls of calls.def. */
#include "base/types.h"
#include "calls.h"

static int32_t draw_integer_type(void) {
  return draw_type(draw_flag() ? RT_TYPE_INT32 : RT_TYPE_INT64);
}

static int32_t draw_number_type(void) {
  return draw_flag() ? draw_integer_type() : draw_float_type();
}

rt_status call_norm(rt_context *context) {
  rt_norm_args args = {.type = draw_float_type()};
  args.gain_type = draw_float_type();
  args.skip_rows = draw_size(0, 4);
  args.rows = draw_usually(PRODUCT(args.skip_rows, draw_size(1, 3)));
  args.width = draw_size(0, 70);
  args.centered = (int32_t)draw_size(0, 1);
  args.epsilon = draw_float(1e-5f);
  args.reserved = (int32_t)draw_usually(0);
  const int64_t count = PRODUCT(args.rows, args.width);
  args.input = draw_tensor(args.type, count);
  args.output = draw_tensor(args.type, count);
  args.sum = draw_optional(args.type, count);
  args.skip = draw_optional(args.type, PRODUCT(args.skip_rows, args.width));
  args.bias = draw_optional(args.type, args.width);
  args.gain = draw_tensor(args.gain_type, args.width);
  args.shift = draw_optional(args.gain_type, args.width);
  return CALL(rt_op_norm, context, args);
}

rt_status call_map(rt_context *context) {
  const int64_t last = sizeof rt_map_functions / sizeof *rt_map_functions - 1;
  rt_map_args args = {.function = (int32_t)draw_size(RT_MAP_Cast, last)};
  args.input_type = draw_number_type();
  args.output_type = args.function == RT_MAP_Cast ? draw_number_type() : draw_type(args.input_type);
  args.rank = (int32_t)draw_size(0, RT_MAX_RANK);
  const size_t rank = args.rank >= 0 && args.rank <= RT_MAX_RANK ? (size_t)args.rank : 0;
  /* The shapes end where their arrays do. */
  int64_t shapes[RT_MAP_INPUTS][RT_MAX_RANK], output_room[RT_MAX_RANK];
  int64_t *output_shape = output_room + RT_MAX_RANK - rank;
  for (size_t axis = 0; axis < rank; axis++) output_shape[axis] = draw_size(1, rank > 3 ? 3 : 20);
  args.output_shape = draw_usually(1) ? output_shape : NULL;
  const int32_t between = args.output_type;
  rt_map_step step = {(int32_t)draw_size(RT_MAP_Cast, last), .previous = (int32_t)draw_size(0, 7)};
  step.output_type = step.function == RT_MAP_Cast ? draw_number_type() : draw_type(between);
  args.more_steps = &step;
  args.more_step_count = draw_flag();
  args.output = draw_tensor(args.more_step_count ? step.output_type : between,
                            product_of(output_shape, rank));
  for (int32_t i = 0; i < RT_MAP_INPUTS; i++) {
    int64_t *shape = shapes[i] + RT_MAX_RANK - rank;
    for (size_t axis = 0; axis < rank; axis++)
      shape[axis] = draw_usually(draw_flag() ? 1 : output_shape[axis]);
    args.input_shapes[i] = draw_usually(1) ? shape : NULL;
    args.inputs[i] = draw_tensor(args.input_type, product_of(shape, rank));
    step.input_shapes[i] = args.input_shapes[i];
    step.inputs[i] = draw_tensor(between, product_of(shape, rank));
  }
  return CALL(rt_op_map, context, args);
}

rt_status call_axis(rt_context *context) {
  rt_axis_args args = {.function = (int32_t)draw_size(RT_AXIS_SUM, RT_AXIS_SOFTMAX)};
  args.type = draw_number_type();
  args.outer = draw_size(0, 5);
  args.length = draw_size(0, 70);
  args.inner = draw_size(0, 5);
  const int64_t kept = args.function == RT_AXIS_SUM ? 1 : args.length;
  args.input = draw_tensor(args.type, PRODUCT(args.outer, args.length, args.inner));
  args.output = draw_tensor(args.type, PRODUCT(args.outer, kept, args.inner));
  return CALL(rt_op_axis, context, args);
}

static void draw_packed_table(rt_gather_args *args, int64_t entries) {
  args->is_signed = (int32_t)draw_size(0, 1);
  args->default_zero_point = (int32_t)draw_size(0, 1);
  args->block_size = draw_size(1, 32);
  const int64_t rows = quotient(entries, args->row_width), per_byte = quotient(8, args->bits);
  const int64_t blocks = quotient(args->row_width, args->block_size);
  args->zp_pitch = draw_usually(blocks % 64 + draw_choice(3));
  args->table = draw_tensor(RT_TYPE_UINT8, quotient(entries, per_byte));
  args->scales = draw_tensor(args->type, PRODUCT(rows, blocks));
  args->zero_points =
      draw_optional(RT_TYPE_UINT8, quotient(PRODUCT(rows, args->zp_pitch), per_byte));
}

rt_status call_gather(rt_context *context) {
  rt_gather_args args = {.name = "gather"};
  args.bits = (int32_t)draw_usually(draw_flag() ? 2 << draw_choice(3) : 0);
  args.type = args.bits ? draw_float_type() : draw_number_type();
  args.index_type = draw_integer_type();
  args.outer = draw_size(0, 3);
  args.length = draw_size(0, 9);
  args.row_width = draw_size(0, 40);
  args.inner = draw_usually(PRODUCT(args.row_width, draw_size(1, 2)));
  args.index_count = draw_size(0, 5);
  const int64_t entries = PRODUCT(args.outer, args.length, args.inner);
  if (args.bits)
    draw_packed_table(&args, entries);
  else
    args.table = draw_tensor(args.type, entries);
  args.indices = draw_integers(args.index_type, args.index_count, -3, 3);
  args.output = draw_tensor(args.type, PRODUCT(args.outer, args.index_count, args.inner));
  return CALL(rt_op_gather, context, args);
}

rt_status call_dense(rt_context *context) {
  rt_dense_args args = {.type = draw_float_type()};
  args.batch = draw_size(0, 3);
  args.rows = draw_size(0, 9);
  args.k = draw_size(0, 40);
  args.n = draw_size(0, 40);
  args.left = draw_tensor(args.type, PRODUCT(args.batch, args.rows, args.k));
  args.right = draw_tensor(args.type, PRODUCT(args.batch, args.k, args.n));
  args.output = draw_tensor(args.type, PRODUCT(args.batch, args.rows, args.n));
  return CALL(rt_op_dense, context, args);
}

rt_status call_transpose(rt_context *context) {
  int64_t shape[3], perm[3];
  for (int axis = 0; axis < 3; axis++) shape[axis] = draw_size(0, 9), perm[axis] = draw_size(0, 2);
  rt_transpose_args args = {.type = draw_number_type(), .shape = shape, .perm = perm};
  args.rank = args.perm_count = 3;
  args.input = draw_tensor(args.type, product_of(shape, 3));
  args.output = draw_tensor(args.type, product_of(shape, 3));
  return CALL(rt_op_transpose, context, args);
}

rt_status call_fill(rt_context *context) {
  rt_fill_args args = {.type = draw_integer_type()};
  args.count = draw_size(0, RT_MAX_RANK);
  args.values = draw_integers(RT_TYPE_INT64, args.count, -9, 9);
  args.output = draw_tensor(args.type, args.count);
  return CALL(rt_op_fill, context, args);
}

/* Wraps around, as only sizes do that no call may accept. */
static int64_t sum(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }

static void draw_caches(rt_attention_args *args) {
  const int64_t slice = PRODUCT(args->batch, args->kv_heads, args->head_size);
  const int64_t total = sum(args->past_length, args->length);
  args->past_key = args->present_key = draw_tensor(args->type, PRODUCT(slice, total));
  args->past_value = args->present_value = draw_tensor(args->type, PRODUCT(slice, total));
  if (draw_flag()) {
    args->past_key = draw_tensor(args->type, PRODUCT(slice, args->past_length));
    args->past_value = draw_tensor(args->type, PRODUCT(slice, args->past_length));
  }
  const int32_t near_total = (int32_t)(total % 64);
  args->last_positions = draw_integers(RT_TYPE_INT32, args->batch, near_total - 3, near_total - 1);
  if (draw_flag()) args->total_length = draw_integers(RT_TYPE_INT32, 1, near_total, near_total);
}

static void draw_rotary(rt_attention_args *args) {
  args->rotary_positions = draw_size(1, 100);
  args->rotary_width = draw_usually(PRODUCT(2, draw_size(1, 4)));
  args->rotary_interleaved = (int32_t)draw_size(0, 1);
  const int64_t angles = PRODUCT(args->rotary_positions, args->rotary_width / 2);
  args->cosines = draw_tensor(args->type, angles);
  args->sines = draw_tensor(args->type, angles);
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
  args.smooth_softmax = (int32_t)draw_size(0, 1);
  const int64_t slice = PRODUCT(args.batch, args.length, args.head_size);
  if (draw_flag()) {
    args.key = draw_tensor(args.type, PRODUCT(slice, args.kv_heads));
    args.value = draw_tensor(args.type, PRODUCT(slice, args.kv_heads));
  }
  const int64_t packed_heads = args.key ? 0 : PRODUCT(2, args.kv_heads);
  args.query = draw_tensor(args.type, PRODUCT(slice, sum(args.heads, packed_heads)));
  args.output = draw_tensor(args.type, PRODUCT(slice, args.heads));
  args.sinks = draw_optional(args.type, args.heads);
  draw_caches(&args);
  if (draw_flag()) draw_rotary(&args);
  return CALL(rt_op_attention, context, args);
}
