#include "operands.h"

rt_status rt_enqueue_fill(rt_context *context, rt_fill_args *args) {
  rt_error *error = &context->error;
  RT_TRY(rt_check_integer(error, "type", args->type));
  RT_TRY(rt_check_range(error, "count", args->count, 0, RT_MAX_RANK));
  RT_TRY(rt_check_pointer(error, "values", rt_array_span(args->values, RT_TYPE_INT64, args->count),
                          sizeof *args->values));
  RT_TRY(rt_check_operands(context, &(rt_operand){"output", args->output, args->type, args->count},
                           1, 1));
  if (context->dry_run || !args->count) return RT_OK;
  rt_fill_job job = {.output = args->output, .count = args->count, .type = args->type};
  for (int32_t i = 0; i < job.count; i++) job.values[i] = args->values[i];
  return context->backend->fill(context->device, &job);
}
