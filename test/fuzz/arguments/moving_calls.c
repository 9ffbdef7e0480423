/* The calls of calls.def that look elements up, or only move them. */
#include "calls.h"

static void draw_packed_table(rt_gather_args *args, int64_t entries) {
  args->is_signed = draw_switch();
  args->default_zero_point = draw_switch();
  args->block_size = draw_size(1, 32);
  args->code_stride = draw_size(0, 2);
  args->scale_width = draw_size(0, 3);
  const int64_t blocks = quotient(args->row_width, args->block_size);
  const int64_t scales = PRODUCT(quotient(entries, args->row_width), blocks);
  const int64_t width = args->scale_width ? args->scale_width : blocks;
  args->zp_pitch = draw_usually(width % 64 + draw_choice(3));
  args->table = draw_tensor(RT_TYPE_UINT8, packed_bytes(entries, args->bits));
  args->scales = draw_tensor(args->type, scales);
  args->zero_points = draw_optional(
      RT_TYPE_UINT8, packed_bytes(PRODUCT(quotient(scales, width), args->zp_pitch), args->bits));
}

rt_status call_gather(rt_context *context) {
  rt_gather_args args = {.name = "gather"};
  args.bits = (int32_t)draw_usually(draw_flag() ? 2 << draw_choice(3) : 0);
  args.type = args.bits ? draw_float_type() : draw_value_type();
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

rt_status call_dequantize(rt_context *context) {
  rt_dequantize_args args = {.type = draw_float_type()};
  args.scale_type = draw_float_type();
  args.outer = draw_size(0, 3);
  args.length = draw_size(0, 20);
  args.inner = draw_size(0, 5);
  args.block_size = draw_size(0, 8);
  args.bits = (int32_t)draw_size(2, 8);
  args.is_signed = draw_switch();
  args.is_fp8 = (int32_t)draw_size(0, args.bits == 8);
  const int64_t count = PRODUCT(args.outer, args.length, args.inner);
  const int64_t scales =
      args.block_size ? PRODUCT(args.outer, quotient(args.length, args.block_size), args.inner)
                      : args.length;
  args.codes = draw_tensor(RT_TYPE_UINT8, packed_bytes(count, args.bits));
  args.scales = draw_tensor(args.scale_type, scales);
  args.zero_points = draw_optional(RT_TYPE_UINT8, packed_bytes(scales, args.bits));
  args.output = draw_tensor(args.type, count);
  return CALL(rt_op_dequantize, context, args);
}

/* The array is exactly that long. Its count is 0 where no call may accept it. */
static const int64_t *draw_array(int64_t *count, int32_t least, int32_t most) {
  if (*count < 0 || *count > RT_MAX_RANK) *count = 0;
  return draw_sizes(*count, least, most);
}

rt_status call_indexed(rt_context *context) {
  rt_indexed_args args = {.type = draw_value_type()};
  int64_t rank = args.rank = draw_size(1, 4);
  args.index_rank = draw_usually(rank);
  args.shape = draw_array(&rank, 2, 4);
  int64_t index_rank = args.index_rank;
  args.index_shape = draw_array(&index_rank, 0, 3);
  args.index_type = draw_integer_type();
  args.axis = (int32_t)draw_size(0, 2);
  args.function = (int32_t)draw_size(RT_MAP_NONE, RT_MAP_Where);
  args.averages = draw_switch();
  const int64_t count = product_of(args.shape, rank),
                picks = product_of(args.index_shape, index_rank);
  args.input = draw_tensor(args.type, count);
  args.indices = draw_integers(args.index_type, picks, -3, 2);
  args.updates = draw_optional(args.type, picks);
  args.output = draw_tensor(args.type, args.updates ? count : picks);
  return CALL(rt_op_indexed, context, args);
}

rt_status call_one_hot(rt_context *context) {
  rt_one_hot_args args = {.type = draw_value_type()};
  args.index_type = draw_number_type();
  args.outer = draw_size(0, 3);
  args.depth = draw_size(0, 9);
  args.inner = draw_size(0, 3);
  args.indices = draw_integers(args.index_type, PRODUCT(args.outer, args.inner), -9, 9);
  args.values = draw_tensor(args.type, 2);
  args.output = draw_tensor(args.type, PRODUCT(args.outer, args.depth, args.inner));
  return CALL(rt_op_one_hot, context, args);
}

rt_status call_strided(rt_context *context) {
  rt_strided_args args = {.type = draw_value_type()};
  int64_t rank = args.rank = draw_size(0, 4), stride_count = args.stride_count = draw_usually(rank);
  args.shape = draw_array(&rank, 0, 8);
  args.strides = draw_array(&stride_count, -4, 8);
  args.offset = draw_size(0, 40);
  args.input_count = draw_size(0, 200);
  args.is_skipped = draw_choice(8) == 7;
  args.input = draw_tensor(args.type, args.input_count);
  args.output = draw_tensor(args.type, product_of(args.shape, rank));
  return CALL(rt_op_strided, context, args);
}

rt_status call_concat(rt_context *context) {
  rt_concat_args args = {.type = draw_value_type()};
  args.rows = draw_size(0, 4);
  args.left_width = draw_size(0, 16);
  args.right_width = draw_size(0, 16);
  args.left = draw_tensor(args.type, PRODUCT(args.rows, args.left_width));
  args.right = draw_tensor(args.type, PRODUCT(args.rows, args.right_width));
  args.output = draw_tensor(args.type, PRODUCT(args.rows, sum(args.left_width, args.right_width)));
  return CALL(rt_op_concat, context, args);
}

rt_status call_fill(rt_context *context) {
  rt_fill_args args = {.type = draw_integer_type()};
  args.count = draw_size(0, RT_MAX_RANK);
  args.values = draw_integers(RT_TYPE_INT64, args.count, -9, 9);
  args.output = draw_tensor(args.type, args.count);
  return CALL(rt_op_fill, context, args);
}
