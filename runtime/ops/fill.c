#include "operands.h"

static rt_status enqueue_fill(rt_context *context, const rt_fill_args *args) {
  rt_error *error = &context->error;
  RT_TRY(rt_check_integer(error, "type", args->type));
  RT_TRY(rt_check_range(error, "count", args->count, 0, RT_MAX_RANK));
  const rt_operand operands[] = {{"output", args->output, args->type, args->count},
                                 {"values", args->values, RT_TYPE_INT64, args->count}};
  RT_TRY(rt_check_operands(context, operands, RT_COUNT(operands), 0));
  if (context->dry_run || !args->count) return RT_OK;
  rt_fill_job job = {.output = args->output, .count = (int32_t)args->count, .type = args->type};
  for (int32_t i = 0; i < job.count; i++) job.values[i] = args->values[i];
  return context->backend->fill(context->device, &job);
}

RT_DEFINE_OP(fill, output)
