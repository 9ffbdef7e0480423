#include "operands.h"

static rt_status check_rotary(rt_error *error, const rt_rotary_args *args) {
  RT_TRY(rt_check_float(error, "type", args->type));
  RT_TRY(rt_check_reserved(error, args->reserved));
  RT_TRY(RT_CHECK_SIZES(error, "a size", args->batch, args->length, args->heads, args->head_size,
                        args->table_rows));
  RT_TRY(rt_check_within(error, "width", args->width, 2, args->head_size));
  RT_TRY(rt_check_multiple(error, "width", args->width, 2));
  RT_TRY(rt_check_range(error, "streams", args->streams, 0, 3));
  RT_TRY(rt_check_within(error, "second_pairs", args->second_pairs, 0,
                         args->streams > 1 ? args->width / 2 : 0));
  return rt_check_within(error, "third_pairs", args->third_pairs, 0,
                         args->streams > 2 ? args->width / 2 : 0);
}

rt_status rt_enqueue_rotary(rt_context *context, rt_rotary_args *args) {
  RT_TRY(check_rotary(&context->error, args));
  rt_rotary_job job = {
      .count = rt_elements(args->batch, args->length, args->heads, args->head_size), .args = *args};
  const int64_t angles = args->table_rows * args->width / 2;
  const int64_t positions =
      args->streams ? rt_elements(args->streams, args->batch, args->length) : 1;
  const rt_operand operands[] = {
      {"output", args->output, args->type, job.count},
      {"input", args->input, args->type, job.count},
      {"cosines", args->cosines, args->type, angles},
      {"sines", args->sines, args->type, angles},
      rt_optional("positions", args->positions, RT_TYPE_INT64, positions)};
  RT_RUN_PORTABLE(context, rotary, job, operands, 1);
}
