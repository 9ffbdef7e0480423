#include "operands.h"

rt_status rt_enqueue_dense(rt_context *context, rt_dense_args *args) {
  rt_error *error = &context->error;
  RT_TRY(rt_check_float(error, "type", args->type));
  RT_TRY(rt_check_reserved(error, args->reserved));
  RT_TRY(rt_check_axis(error, "batch", args->batch));
  RT_TRY(rt_check_axis(error, "rows", args->rows));
  RT_TRY(rt_check_axis(error, "batch times rows", args->batch * args->rows));
  RT_TRY(rt_check_axis(error, "k", args->k));
  RT_TRY(rt_check_axis(error, "n", args->n));
  const rt_operand operands[] = {
      {"output", args->output, args->type, rt_elements(args->batch, args->rows, args->n)},
      {"left", args->left, args->type, rt_elements(args->batch, args->rows, args->k)},
      {"right", args->right, args->type, rt_elements(args->batch, args->k, args->n)}};
  RT_TRY(rt_check_operands(context, operands, RT_COUNT(operands), 1));
  if (context->dry_run || !operands[0].count) return RT_OK;
  return context->backend->dense(context->device, args);
}
