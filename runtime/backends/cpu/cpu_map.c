/* Chains of elementwise functions, on one run of the innermost axis at a time. */
#include "cpu_ops.h"

typedef struct run {
  int64_t count, output;
  int64_t firsts[RT_MAP_TENSORS], strides[RT_MAP_TENSORS];
} run;

static run locate_run(const rt_map_job *job, int64_t task) {
  const int32_t last = job->rank - 1;
  const int64_t width = job->sizes[last], runs = rt_ceil_div(width, RT_CPU_RUN);
  const int64_t column = task % runs * RT_CPU_RUN;
  run found = {.count = rt_min(RT_CPU_RUN, width - column), .output = task / runs * width + column};
  int64_t rest = found.output;
  for (int32_t axis = last; axis >= 0; rest /= job->sizes[axis--])
    for (int32_t i = 0; i < RT_MAP_TENSORS; i++)
      found.firsts[i] += rest % job->sizes[axis] * job->strides[i][axis];
  for (int32_t i = 0; i < RT_MAP_TENSORS; i++) found.strides[i] = job->strides[i][last];
  return found;
}

static void map_floats(const void *argument, int64_t task) {
  const rt_map_job *job = ((const rt_cpu_watched *)argument)->job;
  const run at = locate_run(job, task);
  float loaded[RT_MAP_INPUTS][RT_CPU_RUN], values[RT_CPU_RUN] = {0};
  for (const rt_map_stage *stage = job->stages; stage < job->stages + job->stage_count; stage++) {
    if (stage > job->stages)
      for (int64_t i = 0; i < at.count; i++) values[i] = rt_rounded(values[i], stage->input_type);
    const float *x[RT_MAP_INPUTS] = {values, values, values};
    for (int32_t i = 0; i < RT_MAP_INPUTS; i++) {
      const int32_t tensor = stage->tensors[i];
      if (tensor < 0) continue;
      rt_load_floats(job->inputs[tensor], stage->input_type, at.firsts[tensor], at.strides[tensor],
                     loaded[i], at.count);
      x[i] = loaded[i];
    }
    for (int64_t i = 0; i < at.count; i++)
      values[i] = rt_map_floats(stage->function, x[0][i], x[1][i], x[2][i]);
  }
  rt_store_floats(job->output, job->output_type, at.output, values, at.count);
}

static void map_numbers(const void *argument, int64_t task) {
  const rt_cpu_watched *watched = argument;
  const run at = locate_run(watched->job, task);
  for (int64_t i = 0; i < at.count; i++)
    if (!rt_map_element(watched->job, at.output + i)) *watched->has_failed = true;
}

rt_status rt_cpu_map(rt_device *device, const rt_map_job *job) {
  const int64_t width = job->sizes[job->rank - 1];
  atomic_bool is_undefined = false;
  RT_TRY(rt_cpu_spread(device, job->has_integers ? map_numbers : map_floats,
                       &(rt_cpu_watched){job, &is_undefined},
                       job->count / width * rt_ceil_div(width, RT_CPU_RUN),
                       (double)rt_min(width, RT_CPU_RUN) * job->stage_count * RT_CPU_ELEMENT_COST));
  if (is_undefined) rt_cpu_fault(job->fault, (rt_fault){job->name, .kind = RT_FAULT_UNDEFINED});
  return RT_OK;
}
