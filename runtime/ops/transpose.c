#include "operands.h"

rt_status rt_enqueue_transpose(rt_context *context, rt_transpose_args *args) {
  rt_error *error = &context->error;
  const int32_t rank = (int32_t)args->rank;
  RT_TRY(rt_check_range(error, "rank", args->rank, 0, RT_MAX_RANK));
  if (rank && (!args->shape || !args->perm))
    return rt_fail(error, RT_INVALID_ARGUMENT, "shape or perm is NULL");
  RT_TRY(rt_check_equal(error, "perm_count", args->perm_count, rank));
  RT_TRY(rt_check_range(error, "the size of type", (int64_t)rt_type_size(args->type), 1, 8));
  for (int32_t axis = 0; axis < rank; axis++)
    RT_TRY(rt_check_axis(error, "a size", args->shape[axis]));
  rt_transpose_job job = {.count = rt_product(args->shape, rank), .args = *args};
  for (int32_t axis = 0, taken = 0; axis < rank; taken |= 1 << args->perm[axis++]) {
    RT_TRY(rt_check_within(error, "an axis of perm", args->perm[axis], 0, rank - 1));
    const int32_t from = (int32_t)args->perm[axis];
    if (taken >> from & 1) return rt_fail(error, RT_INVALID_ARGUMENT, "perm has %d twice", from);
    job.sizes[axis] = args->shape[from];
    job.strides[axis] = rt_product(args->shape + from + 1, rank - from - 1);
  }
  const rt_operand operands[] = {{"output", args->output, args->type, job.count},
                                 {"input", args->input, args->type, job.count}};
  RT_TRY(rt_check_operands(context, operands, RT_COUNT(operands), 1));
  return context->dry_run || !job.count ? RT_OK
                                        : context->backend->transpose(context->device, &job);
}
