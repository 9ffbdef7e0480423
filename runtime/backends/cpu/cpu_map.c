/* Elementwise functions, on one run of the innermost axis at a time. */
#include "cpu_ops.h"

typedef struct run {
  int64_t count, output;
  int64_t firsts[RT_MAP_INPUTS], strides[RT_MAP_INPUTS];
} run;

static run locate_run(const rt_map_job *job, int64_t task) {
  const int32_t last = job->rank - 1;
  const int64_t width = job->sizes[last], runs = rt_ceil_div(width, RT_CPU_RUN);
  const int64_t column = task % runs * RT_CPU_RUN;
  run found = {.count = rt_min(RT_CPU_RUN, width - column), .output = task / runs * width + column};
  int64_t rest = found.output;
  for (int32_t axis = last; axis >= 0; rest /= job->sizes[axis--])
    for (int32_t i = 0; i < RT_MAP_INPUTS; i++)
      found.firsts[i] += rest % job->sizes[axis] * job->strides[i][axis];
  for (int32_t i = 0; i < RT_MAP_INPUTS; i++) found.strides[i] = job->strides[i][last];
  return found;
}

static int64_t truncate_to(int32_t type, float value) {
  const bool narrow = type == RT_TYPE_INT32;
  const float bound = narrow ? 0x1p31f : 0x1p63f;
  if (value >= bound) return narrow ? INT32_MAX : INT64_MAX;
  if (value <= -bound) return narrow ? INT32_MIN : INT64_MIN;
  return isnan(value) ? 0 : (int64_t)value;
}

static float of_floats(int32_t function, float a, float b, float c) {
  switch (function) {
  case RT_MAP_ADD:
    return a + b;
  case RT_MAP_SUB:
    return a - b;
  case RT_MAP_MUL:
    return a * b;
  case RT_MAP_SIGMOID:
    return 1 / (1 + expf(-a));
  case RT_MAP_GATED_ADD:
    return a + b * c;
  default:
    return a;
  }
}

static void map_floats(const void *argument, int64_t task) {
  const rt_map_job *job = argument;
  const run at = locate_run(job, task);
  float values[RT_MAP_INPUTS][RT_CPU_RUN] = {{0}}, *results = values[0];
  for (int32_t i = 0; i < RT_MAP_INPUTS && job->inputs[i]; i++)
    rt_load_floats(job->inputs[i], job->input_type, at.firsts[i], at.strides[i], values[i],
                   at.count);
  for (int64_t i = 0; i < at.count; i++)
    results[i] = of_floats(job->function, values[0][i], values[1][i], values[2][i]);
  if (rt_is_float(job->output_type))
    rt_store_floats(job->output, job->output_type, at.output, results, at.count);
  else
    for (int64_t i = 0; i < at.count; i++)
      rt_store_integer(job->output, job->output_type, at.output + i,
                       truncate_to(job->output_type, results[i]));
}

/* Unsigned, so that it wraps around. */
static uint64_t of_integers(int32_t function, uint64_t a, uint64_t b) {
  if (function == RT_MAP_ADD) return a + b;
  return function == RT_MAP_SUB ? a - b : a * b;
}

static void map_integers(const void *argument, int64_t task) {
  const rt_map_job *job = argument;
  const run at = locate_run(job, task);
  for (int64_t i = 0; i < at.count; i++) {
    int64_t a = rt_load_integer(job->inputs[0], job->input_type, at.firsts[0] + i * at.strides[0]);
    if (job->function != RT_MAP_CAST)
      a = (int64_t)of_integers(
          job->function, a,
          rt_load_integer(job->inputs[1], job->input_type, at.firsts[1] + i * at.strides[1]));
    if (rt_is_float(job->output_type))
      rt_store_floats(job->output, job->output_type, at.output + i, &(float){(float)a}, 1);
    else
      rt_store_integer(job->output, job->output_type, at.output + i, a);
  }
}

rt_status rt_cpu_map(rt_device *device, const rt_map_job *job) {
  const int64_t width = job->sizes[job->rank - 1];
  return rt_cpu_spread(device, rt_is_float(job->input_type) ? map_floats : map_integers, job,
                       job->count / width * rt_ceil_div(width, RT_CPU_RUN),
                       (double)rt_min(width, RT_CPU_RUN) * RT_CPU_ELEMENT_COST);
}

rt_status rt_cpu_fill(rt_device *device, const rt_fill_job *job) {
  (void)device;
  for (int32_t i = 0; i < job->count; i++)
    rt_store_integer(job->output, job->type, i, job->values[i]);
  return RT_OK;
}
