#include "onnx-to-hip/limits.h"
#include "operands.h"

rt_status rt_enqueue_top_k(rt_context *context, rt_top_k_args *args) {
  rt_error *error = &context->error;
  RT_TRY(rt_check_number(error, "type", args->type));
  RT_TRY(rt_check_reserved(error, args->reserved));
  RT_TRY(RT_CHECK_SIZES(error, "outer, length or inner", args->outer, args->length, args->inner));
  RT_TRY(rt_check_within(error, "k", args->k, 0, args->length));
  const int64_t results = rt_elements(args->outer, args->k, args->inner);
  rt_top_k_job job = {.count = rt_elements(args->outer, args->length, args->inner), .args = *args};
  const rt_operand operands[] = {{"output", args->output, args->type, results},
                                 {"indices", args->indices, RT_TYPE_INT64, results},
                                 {"input", args->input, args->type, job.count}};
  RT_RUN_PORTABLE(context, top_k, job, operands, 2);
}

rt_status rt_enqueue_best_groups(rt_context *context, rt_best_groups_args *args) {
  rt_error *error = &context->error;
  RT_TRY(rt_check_float(error, "type", args->type));
  RT_TRY(rt_check_axis(error, "rows", args->rows));
  RT_TRY(rt_check_range(error, "groups", args->groups, 1, RT_MAX_EXPERTS));
  RT_TRY(rt_check_range(error, "group_size", args->group_size, 2, RT_MAX_EXPERTS));
  RT_TRY(rt_check_within(error, "kept", args->kept, 0, args->groups));
  rt_best_groups_job job = {.count = args->rows * args->groups, .args = *args};
  const rt_operand operands[] = {{"output", args->output, args->type, job.count * args->group_size},
                                 {"input", args->input, args->type, job.count * args->group_size}};
  RT_RUN_PORTABLE(context, best_groups, job, operands, 1);
}
