#include <inttypes.h>
#include <string.h>

#include "operands.h"

static const char *const input_names[RT_MAP_TENSORS] = {"input 0", "input 1", "input 2", "input 3",
                                                        "input 4", "input 5", "input 6", "input 7"};

/* The job so far, and each of its tensors in turn. */
typedef struct chain {
  rt_map_job job;
  int32_t tensor_count;
  const int64_t *shapes[RT_MAP_TENSORS];
  rt_operand operands[1 + RT_MAP_TENSORS]; /* The output first. */
} chain;

/* The given type is that of the first operand, or of the result before. */
static rt_status check_types(rt_error *error, const rt_map_step *step, int32_t given) {
  RT_TRY(rt_check_range(error, "function", step->function, 1, RT_COUNT(rt_map_functions) - 1));
  int32_t expected = given;
  switch (rt_map_functions[step->function].signature) {
  case RT_MAP_OF_Floats:
    RT_TRY(rt_check_float(error, "input_type", given));
    break;
  case RT_MAP_OF_Numbers:
    RT_TRY(rt_check_number(error, "input_type", given));
    break;
  case RT_MAP_OF_Bools:
    RT_TRY(rt_check_equal(error, "input_type, which must be bool,", given, RT_TYPE_BOOL));
    break;
  case RT_MAP_OF_Compares:
    expected = RT_TYPE_BOOL;
    break;
  case RT_MAP_OF_Converts:
  case RT_MAP_OF_Selects:
    expected = step->output_type;
    break;
  }
  RT_TRY(rt_check_value_type(error, "input_type", given));
  if (step->output_type == expected) return rt_check_value_type(error, "output_type", expected);
  return rt_fail(error, RT_INVALID_ARGUMENT, "output_type is %s, expected %s%s",
                 rt_type_name(step->output_type), expected == given ? "the inputs' " : "",
                 rt_type_name(expected));
}

static rt_status check_broadcast(rt_error *error, const rt_map_args *args, const char *name,
                                 const int64_t *shape) {
  if (args->rank && !shape)
    return rt_fail(error, RT_INVALID_ARGUMENT, "the shape of %s is NULL", name);
  for (int32_t axis = 0; axis < args->rank; axis++)
    if (shape[axis] != 1 && shape[axis] != args->output_shape[axis])
      return rt_fail(error, RT_INVALID_ARGUMENT,
                     "axis %" PRId32 " of %s has size %" PRId64
                     ", expected 1 or the output's %" PRId64,
                     axis, name, shape[axis], args->output_shape[axis]);
  return RT_OK;
}

static rt_status append_step(rt_error *error, const rt_map_args *args, const rt_map_step *step,
                             chain *own) {
  rt_map_job *job = &own->job;
  RT_TRY(check_types(error, step, job->output_type));
  const bool selects = rt_map_functions[step->function].signature == RT_MAP_OF_Selects;
  const int32_t type = selects ? step->output_type : job->output_type;
  RT_TRY(rt_check_reserved(error, step->reserved));
  rt_map_stage *stage = &job->stages[job->stage_count++];
  *stage = (rt_map_stage){step->function, type, step->output_type, {-1, -1, -1}};
  job->output_type = step->output_type;
  job->has_integers |= selects || !rt_is_float(type) || !rt_is_float(step->output_type);
  for (int32_t i = 0; i < rt_map_functions[step->function].inputs; i++) {
    if (step->previous >> i & 1) continue;
    const int32_t tensor = stage->tensors[i] = own->tensor_count++;
    RT_TRY(rt_check_range(error, "the number of inputs", tensor + 1, 1, RT_MAP_TENSORS));
    RT_TRY(check_broadcast(error, args, input_names[tensor], step->input_shapes[i]));
    job->inputs[tensor] = step->inputs[i];
    own->shapes[tensor] = step->input_shapes[i];
    own->operands[1 + tensor] =
        (rt_operand){input_names[tensor], step->inputs[i], rt_operand_type(stage, i),
                     rt_product(step->input_shapes[i], args->rank)};
  }
  return RT_OK;
}

/* Adds an axis inside the job's others, or merges it with the innermost of them. */
static void append_axis(chain *own, int32_t axis, const rt_map_args *args) {
  rt_map_job *job = &own->job;
  const int64_t size = args->output_shape[axis];
  const int32_t last = job->rank - 1;
  int64_t strides[RT_MAP_TENSORS] = {0};
  bool merges = job->rank && job->sizes[last] * size <= RT_MAX_AXIS;
  for (int32_t i = 0; i < own->tensor_count; i++) {
    const int64_t *rest = own->shapes[i] + axis;
    if (rest[0] > 1) strides[i] = rt_product(rest + 1, args->rank - axis - 1);
    merges = merges && job->strides[i][last] == strides[i] * size;
  }
  const int32_t place = merges ? last : job->rank++;
  job->sizes[place] = merges ? job->sizes[last] * size : size;
  for (int32_t i = 0; i < own->tensor_count; i++) job->strides[i][place] = strides[i];
}

static rt_status check_sizes(rt_error *error, const rt_map_args *args) {
  RT_TRY(rt_check_range(error, "rank", args->rank, 0, RT_MAX_RANK));
  RT_TRY(rt_check_range(error, "more_step_count", args->more_step_count, 0,
                        args->more_steps ? RT_MAP_STEPS - 1 : 0));
  if (args->rank && !args->output_shape)
    return rt_fail(error, RT_INVALID_ARGUMENT, "output_shape is NULL");
  for (int32_t axis = 0; axis < args->rank; axis++)
    RT_TRY(rt_check_axis(error, "a size of the output", args->output_shape[axis]));
  return RT_OK;
}

rt_status rt_enqueue_map(rt_context *context, rt_map_args *args) {
  RT_TRY(check_sizes(&context->error, args));
  chain own = {.job = {.name = args->name,
                       .output = args->output,
                       .output_type = args->input_type,
                       .count = rt_product(args->output_shape, args->rank)}};
  rt_map_job *job = &own.job;
  rt_map_step first = {args->function, args->output_type, .reserved = args->reserved};
  memcpy((void *)first.inputs, (const void *)args->inputs, sizeof first.inputs);
  memcpy((void *)first.input_shapes, (const void *)args->input_shapes, sizeof first.input_shapes);
  for (int64_t i = 0; i <= args->more_step_count; i++)
    RT_TRY(append_step(&context->error, args, i ? &args->more_steps[i - 1] : &first, &own));
  own.operands[0] = (rt_operand){"output", args->output, job->output_type, job->count};
  RT_TRY(rt_check_operands(context, own.operands, 1 + own.tensor_count, 1));
  if (!job->count) return RT_OK;
  if (job->has_integers) RT_TRY(rt_arm_fault(context, &job->fault));
  if (context->dry_run) return RT_OK;

  for (int32_t axis = 0; axis < args->rank; axis++)
    if (args->output_shape[axis] > 1) append_axis(&own, axis, args);
  if (!job->rank) job->sizes[job->rank++] = 1;
  return context->backend->map(context->device, job);
}
