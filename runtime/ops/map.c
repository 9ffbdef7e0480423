#include <inttypes.h>

#include "operands.h"

static const char *const input_names[RT_MAP_INPUTS] = {"input 0", "input 1", "input 2"};

const rt_map_traits rt_map_functions[] = {
    [RT_MAP_CAST] = {"Cast", 1, false},      [RT_MAP_ADD] = {"Add", 2, false},
    [RT_MAP_SUB] = {"Sub", 2, false},        [RT_MAP_MUL] = {"Mul", 2, false},
    [RT_MAP_SIGMOID] = {"Sigmoid", 1, true}, [RT_MAP_GATED_ADD] = {"GatedAdd", 3, true}};

static rt_status check_types(rt_error *error, const rt_map_args *args) {
  RT_TRY(rt_check_range(error, "function", args->function, RT_MAP_CAST,
                        RT_COUNT(rt_map_functions) - 1));
  const bool only_floats = rt_map_functions[args->function].only_floats;
  RT_TRY((only_floats ? rt_check_float : rt_check_number)(error, "input_type", args->input_type));
  if (args->function == RT_MAP_CAST)
    return rt_check_number(error, "output_type", args->output_type);
  if (args->output_type == args->input_type) return RT_OK;
  return rt_fail(error, RT_INVALID_ARGUMENT, "output_type is %s, expected the inputs' %s",
                 rt_type_name(args->output_type), rt_type_name(args->input_type));
}

static rt_status check_broadcast(rt_error *error, const rt_map_args *args, int32_t input) {
  const int64_t *shape = args->input_shapes[input];
  if (args->rank && !shape)
    return rt_fail(error, RT_INVALID_ARGUMENT, "the shape of %s is NULL", input_names[input]);
  for (int32_t axis = 0; axis < args->rank; axis++)
    if (shape[axis] != 1 && shape[axis] != args->output_shape[axis])
      return rt_fail(error, RT_INVALID_ARGUMENT,
                     "axis %" PRId32 " of %s has size %" PRId64
                     ", expected 1 or the output's %" PRId64,
                     axis, input_names[input], shape[axis], args->output_shape[axis]);
  return RT_OK;
}

static rt_status check_shapes(rt_error *error, const rt_map_args *args) {
  RT_TRY(rt_check_range(error, "rank", args->rank, 0, RT_MAX_RANK));
  RT_TRY(rt_check_reserved(error, args->reserved));
  if (args->rank && !args->output_shape)
    return rt_fail(error, RT_INVALID_ARGUMENT, "output_shape is NULL");
  for (int32_t axis = 0; axis < args->rank; axis++)
    RT_TRY(rt_check_axis(error, "a size of the output", args->output_shape[axis]));
  for (int32_t i = 0; i < rt_map_functions[args->function].inputs; i++)
    RT_TRY(check_broadcast(error, args, i));
  return RT_OK;
}

/* Adds an axis inside the job's others, or merges it with the innermost of them. */
static void append_axis(rt_map_job *job, int64_t size, const int64_t *strides) {
  const int32_t last = job->rank - 1;
  bool merges = job->rank && job->sizes[last] * size <= RT_MAX_AXIS;
  for (int32_t i = 0; i < RT_MAP_INPUTS; i++)
    merges = merges && job->strides[i][last] == strides[i] * size;
  const int32_t axis = merges ? last : job->rank++;
  job->sizes[axis] = merges ? job->sizes[last] * size : size;
  for (int32_t i = 0; i < RT_MAP_INPUTS; i++) job->strides[i][axis] = strides[i];
}

static rt_map_job simplify(const rt_map_args *args, int64_t count) {
  const int32_t inputs = rt_map_functions[args->function].inputs;
  rt_map_job job = {.output = args->output,
                    .count = count,
                    .function = args->function,
                    .input_type = args->input_type,
                    .output_type = args->output_type};
  for (int32_t i = 0; i < inputs; i++) job.inputs[i] = args->inputs[i];
  for (int32_t axis = 0; axis < args->rank; axis++) {
    int64_t strides[RT_MAP_INPUTS] = {0};
    for (int32_t i = 0; i < inputs; i++) {
      const int64_t *rest = args->input_shapes[i] + axis;
      if (rest[0] > 1) strides[i] = rt_product(rest + 1, args->rank - axis - 1);
    }
    if (args->output_shape[axis] > 1) append_axis(&job, args->output_shape[axis], strides);
  }
  if (!job.rank) job.sizes[job.rank++] = 1;
  return job;
}

static rt_status enqueue_map(rt_context *context, const rt_map_args *args) {
  RT_TRY(check_types(&context->error, args));
  RT_TRY(check_shapes(&context->error, args));
  const int32_t inputs = rt_map_functions[args->function].inputs;
  const int64_t count = rt_product(args->output_shape, args->rank);
  rt_operand operands[1 + RT_MAP_INPUTS] = {{"output", args->output, args->output_type, count}};
  for (int32_t i = 0; i < inputs; i++)
    operands[1 + i] = (rt_operand){input_names[i], args->inputs[i], args->input_type,
                                   rt_product(args->input_shapes[i], args->rank)};
  RT_TRY(rt_check_operands(context, operands, 1 + inputs, 1));
  if (context->dry_run || !count) return RT_OK;
  const rt_map_job job = simplify(args, count);
  return context->backend->map(context->device, &job);
}

RT_DEFINE_OP(map, output_shape)
