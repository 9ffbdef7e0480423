#include <inttypes.h>

#include "operands.h"

static rt_status check_codes(rt_error *error, rt_gather_args *args) {
  if (!args->code_stride) args->code_stride = 1;
  if (args->bits != 2 && args->bits != 4 && args->bits != 8)
    return rt_fail(error, RT_UNSUPPORTED, "bits is %" PRId32 ", expected 0, 2, 4 or 8", args->bits);
  RT_TRY(rt_check_float(error, "type", args->type));
  RT_TRY(rt_check_range(error, "is_signed", args->is_signed, 0, 1));
  const int32_t lowest = args->is_signed ? -(1 << (args->bits - 1)) : 0;
  RT_TRY(rt_check_within(error, "default_zero_point", args->default_zero_point, lowest,
                         lowest + (1 << args->bits) - 1));
  RT_TRY(rt_check_range(error, "block_size", args->block_size, 1, RT_MAX_AXIS));
  if (!args->inner) return RT_OK;
  RT_TRY(rt_check_range(error, "row_width", args->row_width, 1, RT_MAX_AXIS));
  RT_TRY(rt_check_range(error, "code_stride", args->code_stride, 1, RT_MAX_AXIS));
  const int64_t entries = rt_elements(args->outer, args->length, args->inner);
  if (entries <= RT_MAX_ELEMENTS)
    RT_TRY(
        rt_check_multiple(error, "the table's size", entries, args->row_width * args->code_stride));
  if (!args->scale_width) args->scale_width = rt_ceil_div(args->row_width, args->block_size);
  RT_TRY(rt_check_range(error, "scale_width", args->scale_width, 1, RT_MAX_AXIS));
  if (!args->zero_points) return RT_OK;
  return rt_check_range(error, "zp_pitch", args->zp_pitch, args->scale_width, RT_MAX_AXIS);
}

static rt_status check_gather(rt_error *error, rt_gather_args *args) {
  RT_TRY(rt_check_integer(error, "index_type", args->index_type));
  RT_TRY(rt_check_axis(error, "outer", args->outer));
  RT_TRY(rt_check_axis(error, "length", args->length));
  RT_TRY(rt_check_axis(error, "inner", args->inner));
  RT_TRY(rt_check_axis(error, "index_count", args->index_count));
  RT_TRY(rt_check_axis(error, "outer times index_count", args->outer * args->index_count));
  if (args->bits) return check_codes(error, args);
  if (rt_type_size(args->type)) return RT_OK;
  return rt_fail(error, RT_INVALID_ARGUMENT, "type is %s, expected one of whole bytes",
                 rt_type_name(args->type));
}

/* Too many codes stay too many, for the operand's check to find. */
static int64_t packed_bytes(int64_t codes, int32_t bits) {
  return codes > RT_MAX_ELEMENTS ? codes : rt_ceil_div(codes * bits, 8);
}

rt_status rt_enqueue_gather(rt_context *context, rt_gather_args *args) {
  RT_TRY(check_gather(&context->error, args));
  const int64_t entries = rt_elements(args->outer, args->length, args->inner);
  rt_operand table = {"table", args->table, args->type, entries};
  int64_t scale_count = 0, zero_point_bytes = 0;
  if (args->bits && entries) {
    const int64_t rows = entries / args->row_width;
    table = (rt_operand){"table", args->table, RT_TYPE_UINT8, packed_bytes(entries, args->bits)};
    scale_count = rows * rt_ceil_div(args->row_width, args->block_size);
    if (args->zero_points)
      zero_point_bytes = packed_bytes(
          rt_elements(rt_ceil_div(scale_count, args->scale_width), args->zp_pitch), args->bits);
  }
  const int64_t count = rt_elements(args->outer, args->index_count, args->inner);
  const rt_operand operands[] = {
      {"output", args->output, args->type, count},
      table,
      {"indices", args->indices, args->index_type, args->index_count},
      {"scales", args->scales, args->type, scale_count},
      {"zero_points", args->zero_points, RT_TYPE_UINT8, zero_point_bytes}};
  rt_gather_job job = {.count = count, .args = *args};
  RT_RUN_PORTABLE(context, gather, job, operands, 1);
}

rt_status rt_enqueue_dequantize(rt_context *context, rt_dequantize_args *args) {
  rt_error *error = &context->error;
  RT_TRY(rt_check_float(error, "type", args->type));
  RT_TRY(rt_check_float(error, "scale_type", args->scale_type));
  RT_TRY(rt_check_range(error, "bits", args->bits, args->is_fp8 ? 8 : 2, 8));
  RT_TRY(rt_check_range(error, "is_signed", args->is_signed, 0, 1));
  RT_TRY(RT_CHECK_SIZES(error, "a size", args->outer, args->length, args->inner, args->block_size));
  rt_dequantize_job job = {.count = rt_elements(args->outer, args->length, args->inner),
                           .args = *args};
  const int64_t scales =
      args->block_size
          ? rt_elements(args->outer, rt_ceil_div(args->length, args->block_size), args->inner)
          : args->length;
  const rt_operand operands[] = {
      {"output", args->output, args->type, job.count},
      {"codes", args->codes, RT_TYPE_UINT8, packed_bytes(job.count, args->bits)},
      {"scales", args->scales, args->scale_type, scales},
      rt_optional("zero_points", args->zero_points, RT_TYPE_UINT8,
                  packed_bytes(scales, args->bits))};
  RT_RUN_PORTABLE(context, dequantize, job, operands, 1);
}
