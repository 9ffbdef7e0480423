/* The values of elementwise.def, for the host and the kernels. Whoever includes this has declared
 * exponential and reciprocal. */
#ifndef RUNTIME_TABLES_MAP_FUNCTIONS_H
#define RUNTIME_TABLES_MAP_FUNCTIONS_H

#include "op_jobs.h"

RT_PORTABLE float rt_map_floats(int32_t function, float a, float b, float c) {
  switch ((rt_map_function)function) {
#define ELEMENTWISE(Name, name, inputs, types, floats, integers)                                   \
  case RT_MAP_##Name:                                                                              \
    return floats;
#include "elementwise.def"
  case RT_MAP_NONE:
    break;
  }
  return a;
}

#define WRAPPED(left, operation, right) (int64_t)((uint64_t)(left)operation(uint64_t)(right))
#define UNDEFINED (*is_undefined = true, 0)

RT_PORTABLE int64_t rt_map_integers(int32_t function, int64_t a, int64_t b, bool *is_undefined) {
  switch ((rt_map_function)function) {
#define ELEMENTWISE(Name, name, inputs, types, floats, integers)                                   \
  case RT_MAP_##Name:                                                                              \
    return integers;
#include "elementwise.def" // NOLINT(bugprone-branch-clone)
  case RT_MAP_NONE:
    break;
  }
  return a;
}

/* Truncates and saturates. NaN gives 0. */
RT_PORTABLE int64_t rt_integer_of(float value, int32_t type) {
  const int64_t highest = type == RT_TYPE_INT64 ? INT64_MAX : INT32_MAX;
  const float bound = type == RT_TYPE_INT64 ? 0x1p63F : 0x1p31F;
  if (value < bound && value > -bound) return (int64_t)value;
  return value > 0 ? highest : value < 0 ? -highest - 1 : 0;
}

RT_PORTABLE float rt_rounded(float value, int32_t type) {
  if (type == RT_TYPE_FLOAT16) return rt_half_to_float(rt_half_from_float(value));
  return type == RT_TYPE_BFLOAT16 ? rt_bfloat16_to_float(rt_bfloat16_from_float(value)) : value;
}

/* One element of a chain of any types. False if it has no value. */
RT_PORTABLE bool rt_map_element(const rt_map_job *job, int64_t index) {
  bool is_undefined = false;
  float real = 0;
  int64_t whole = 0;
  for (const rt_map_stage *stage = job->stages; stage < job->stages + job->stage_count; stage++) {
    const bool takes_integers = rt_is_integer(stage->input_type);
    float reals[RT_MAP_INPUTS] = {real, real, real};
    int64_t wholes[RT_MAP_INPUTS] = {whole, whole, whole};
    for (int32_t i = 0; i < RT_MAP_INPUTS; i++) {
      const int32_t tensor = stage->tensors[i];
      if (tensor < 0) continue;
      int64_t rest = index, at = 0;
      for (int32_t axis = job->rank - 1; axis >= 0; axis--)
        at += rt_take_remainder(&rest, job->sizes[axis]) * job->strides[tensor][axis];
      wholes[i] = takes_integers ? rt_load_integer(job->inputs[tensor], stage->input_type, at) : 0;
      reals[i] = takes_integers ? 0 : rt_load_float(job->inputs[tensor], stage->input_type, at);
    }
    if (takes_integers) {
      whole = rt_map_integers(stage->function, wholes[0], wholes[1], &is_undefined);
      real = (float)whole;
    } else {
      real = rt_map_floats(stage->function, reals[0], reals[1], reals[2]);
      whole = rt_integer_of(real, stage->output_type);
    }
    if (stage->output_type == RT_TYPE_INT32) whole = (int32_t)whole;
    real = rt_rounded(real, stage->output_type);
  }
  if (rt_is_integer(job->output_type))
    rt_store_integer(job->output, job->output_type, index, whole);
  else
    rt_store_floats(job->output, job->output_type, index, &real, 1);
  return !is_undefined;
}

#endif
