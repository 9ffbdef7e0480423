/* The values of elementwise.def, for the host and the kernels. */
#ifndef RUNTIME_TABLES_MAP_FUNCTIONS_H
#define RUNTIME_TABLES_MAP_FUNCTIONS_H

#include "base/floats.h"
#include "base/types.h"
#include "calls.h"
#include "element_job.h"
#include "float_functions.h"

RT_PORTABLE float rt_map_floats(int32_t function, float a, float b, float c) {
  switch ((rt_map_function)function) {
#define ELEMENTWISE(Name, name, inputs, signature, floats, integers)                               \
  case RT_MAP_##Name:                                                                              \
    return (float)(floats);
#include "elementwise.def" // NOLINT(bugprone-branch-clone)
  case RT_MAP_NONE:
    break;
  }
  return a;
}

#define WRAPPED(left, operation, right) (int64_t)((uint64_t)(left)operation(uint64_t)(right))
#define UNDEFINED (*is_undefined = true, 0)

RT_PORTABLE int64_t rt_map_integers(int32_t function, int64_t a, int64_t b, int64_t c,
                                    bool *is_undefined) {
  switch ((rt_map_function)function) {
#define ELEMENTWISE(Name, name, inputs, signature, floats, integers)                               \
  case RT_MAP_##Name:                                                                              \
    return integers;
#include "elementwise.def" // NOLINT(bugprone-branch-clone)
  case RT_MAP_NONE:
    break;
  }
  return a;
}

/* Truncates and saturates. NaN gives 0, or true. */
RT_PORTABLE int64_t rt_integer_of(float value, int32_t type) {
  if (type == RT_TYPE_BOOL) return value != 0;
  const int64_t highest = type == RT_TYPE_INT64 ? INT64_MAX : INT32_MAX;
  const float bound = type == RT_TYPE_INT64 ? 0x1p63F : 0x1p31F;
  if (value < bound && value > -bound) return (int64_t)value;
  return value > 0 ? highest : value < 0 ? -highest - 1 : 0;
}

RT_PORTABLE float rt_rounded(float value, int32_t type) {
  if (type == RT_TYPE_FLOAT16) return rt_half_to_float(rt_half_from_float(value));
  return type == RT_TYPE_BFLOAT16 ? rt_bfloat16_to_float(rt_bfloat16_from_float(value)) : value;
}

/* An element of any type that functions take, in both forms. */
typedef struct rt_number {
  float real;
  int64_t whole; /* Of a float, nothing. */
} rt_number;

RT_PORTABLE rt_number rt_load_number(const void *array, int32_t type, int64_t index) {
  rt_number number = {0, 0};
  if (!rt_is_float(type)) number.whole = rt_load_integer(array, type, index);
  number.real = rt_is_float(type) ? rt_load_float(array, type, index) : (float)number.whole;
  return number;
}

RT_PORTABLE void rt_store_number(void *array, int32_t type, int64_t index, rt_number number) {
  if (rt_is_float(type))
    rt_store_floats(array, type, index, &number.real, 1);
  else
    rt_store_integer(array, type, index, number.whole);
}

/* The type is that of the operands. A float result is not rounded. */
RT_PORTABLE rt_number rt_map_numbers(int32_t function, int32_t type, int32_t result_type,
                                     const rt_number *x, bool *is_undefined) {
  rt_number y = {0, 0};
  if (rt_is_float(type)) {
    y.real = rt_map_floats(function, x[0].real, x[1].real, x[2].real);
    y.whole = rt_integer_of(y.real, result_type);
  } else {
    y.whole = rt_map_integers(function, x[0].whole, x[1].whole, x[2].whole, is_undefined);
  }
  if (result_type == RT_TYPE_INT32) y.whole = (int32_t)y.whole;
  if (result_type == RT_TYPE_BOOL) y.whole = y.whole != 0;
  if (!rt_is_float(type) || !rt_is_float(result_type)) y.real = (float)y.whole;
  return y;
}

typedef struct rt_map_stage {
  int32_t function, input_type, output_type; /* A condition is a bool, whatever the input type. */
  int32_t tensors[RT_MAP_INPUTS]; /* Each operand's among the inputs, or -1 for the last result. */
} rt_map_stage;

/* The output's axes, merged where every input allows; the last is the innermost. */
typedef struct rt_map_job {
  const char *name;
  rt_fault *fault; /* Only with integers. */
  void *output;
  int64_t count;
  int32_t rank;                                   /* At least 1. */
  int32_t stage_count, output_type, has_integers; /* Bools count as integers. */
  rt_map_stage stages[RT_MAP_STEPS];
  const void *inputs[RT_MAP_TENSORS];
  int64_t sizes[RT_MAX_RANK], strides[RT_MAP_TENSORS][RT_MAX_RANK]; /* A stride may be 0. */
} rt_map_job;

RT_PORTABLE int32_t rt_operand_type(const rt_map_stage *stage, int32_t operand) {
  return stage->function == RT_MAP_Where && !operand ? RT_TYPE_BOOL : stage->input_type;
}

/* One element of a chain of any types. False if it has no value. */
RT_PORTABLE bool rt_map_element(const rt_map_job *job, int64_t index) {
  bool is_undefined = false;
  rt_number value = {0, 0};
  for (const rt_map_stage *stage = job->stages; stage < job->stages + job->stage_count; stage++) {
    rt_number operands[RT_MAP_INPUTS] = {value, value, value};
    for (int32_t i = 0; i < RT_MAP_INPUTS; i++) {
      const int32_t tensor = stage->tensors[i];
      if (tensor < 0) continue;
      int64_t rest = index, at = 0;
      for (int32_t axis = job->rank - 1; axis >= 0; axis--)
        at += rt_take_remainder(&rest, job->sizes[axis]) * job->strides[tensor][axis];
      operands[i] = rt_load_number(job->inputs[tensor], rt_operand_type(stage, i), at);
    }
    value = rt_map_numbers(stage->function, stage->input_type, stage->output_type, operands,
                           &is_undefined);
    value.real = rt_rounded(value.real, stage->output_type);
  }
  rt_store_number(job->output, job->output_type, index, value);
  return !is_undefined;
}

#endif
