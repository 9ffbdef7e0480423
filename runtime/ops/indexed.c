/* The calls that take an index for each element. */
#include "operands.h"

static rt_status check_indexed(rt_error *error, const rt_indexed_args *args) {
  RT_TRY(rt_check_value_type(error, "type", args->type));
  RT_TRY(rt_check_integer(error, "index_type", args->index_type));
  RT_TRY(rt_check_sizes(error, "a size", args->shape, args->rank));
  RT_TRY(rt_check_sizes(error, "a size of the indices", args->index_shape, args->index_rank));
  RT_TRY(rt_check_equal(error, "index_rank", args->index_rank, args->rank));
  RT_TRY(rt_check_within(error, "axis", args->axis, 0, args->rank - 1));
  RT_TRY(rt_check_range(error, "function", args->function, 0, RT_COUNT(rt_map_functions) - 1));
  for (int32_t axis = 0; axis < args->rank; axis++)
    if (axis != args->axis)
      RT_TRY(rt_check_within(error, "a size of the indices", args->index_shape[axis], 0,
                             args->shape[axis]));
  return RT_OK;
}

rt_status rt_enqueue_indexed(rt_context *context, rt_indexed_args *args) {
  RT_TRY(check_indexed(&context->error, args));
  const int32_t rank = (int32_t)args->rank;
  const int64_t count = rt_product(args->shape, rank), picks = rt_product(args->index_shape, rank);
  rt_indexed_shapes shapes = {0};
  for (int32_t axis = 0; axis < rank; axis++) {
    shapes.own[axis] = (int32_t)(args->updates ? args->shape : args->index_shape)[axis];
    shapes.other[axis] = (int32_t)(args->updates ? args->index_shape : args->shape)[axis];
  }
  const rt_operand operands[] = {
      {"output", args->output, args->type, args->updates ? count : picks},
      {"input", args->input, args->type, count},
      {"indices", args->indices, args->index_type, picks},
      rt_optional("updates", args->updates, args->type, picks)};
  if (args->updates) {
    rt_scatter_elements_job job = {.count = count, .args = *args, .shapes = shapes};
    RT_RUN_PORTABLE(context, scatter_elements, job, operands, 1);
  }
  rt_gather_elements_job job = {.count = picks, .args = *args, .shapes = shapes};
  RT_RUN_PORTABLE(context, gather_elements, job, operands, 1);
}

rt_status rt_enqueue_one_hot(rt_context *context, rt_one_hot_args *args) {
  rt_error *error = &context->error;
  RT_TRY(rt_check_value_type(error, "type", args->type));
  RT_TRY(rt_check_number(error, "index_type", args->index_type));
  RT_TRY(rt_check_reserved(error, args->reserved));
  RT_TRY(RT_CHECK_SIZES(error, "outer, depth or inner", args->outer, args->depth, args->inner));
  rt_one_hot_job job = {.count = rt_elements(args->outer, args->depth, args->inner), .args = *args};
  const rt_operand operands[] = {
      {"output", args->output, args->type, job.count},
      {"indices", args->indices, args->index_type, rt_elements(args->outer, args->inner)},
      {"values", args->values, args->type, 2}};
  RT_RUN_PORTABLE(context, one_hot, job, operands, 1);
}
