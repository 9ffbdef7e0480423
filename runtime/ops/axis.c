#include "operands.h"

rt_status rt_enqueue_axis(rt_context *context, rt_axis_args *args) {
  rt_error *error = &context->error;
  RT_TRY(rt_check_range(error, "function", args->function, RT_AXIS_SUM, RT_AXIS_RUNNING_SUM));
  const bool is_max = args->function == RT_AXIS_MAX,
             reduces = is_max || args->function == RT_AXIS_SUM;
  if (reduces || args->function == RT_AXIS_RUNNING_SUM)
    RT_TRY((is_max ? rt_check_value_type : rt_check_number)(error, "type", args->type));
  else
    RT_TRY(rt_check_float(error, "type", args->type));
  RT_TRY(rt_check_reserved(error, args->reserved));
  RT_TRY(rt_check_axis(error, "outer", args->outer));
  RT_TRY(rt_check_axis(error, "length", args->length));
  RT_TRY(rt_check_axis(error, "inner", args->inner));
  const int64_t lines = rt_elements(args->outer, args->inner);
  RT_TRY(rt_check_axis(error, "outer times inner", args->outer * args->inner));
  const int64_t count = rt_elements(lines, args->length);
  const rt_operand operands[] = {{"output", args->output, args->type, reduces ? lines : count},
                                 {"input", args->input, args->type, count}};
  RT_TRY(rt_check_operands(context, operands, RT_COUNT(operands), 1));
  if (context->dry_run || !operands[0].count) return RT_OK;
  return context->backend->axis(context->device, args);
}
