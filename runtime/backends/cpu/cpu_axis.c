/* Functions of a whole line of elements. */
#include "cpu_ops.h"

static int64_t line_start(const rt_axis_args *job, int64_t line) {
  return line / job->inner * job->length * job->inner + line % job->inner;
}

static float element(const rt_axis_args *job, int64_t start, int64_t index) {
  return rt_load_float(job->input, job->type, start + index * job->inner);
}

static void sum_integers(const void *argument, int64_t line) {
  const rt_axis_args *job = argument;
  const int64_t start = line_start(job, line);
  uint64_t sum = 0; /* Unsigned, so that it wraps around. */
  for (int64_t i = 0; i < job->length; i++)
    sum += (uint64_t)rt_load_integer(job->input, job->type, start + i * job->inner);
  rt_store_integer(job->output, job->type, line, (int64_t)sum);
}

static void sum_floats(const void *argument, int64_t line) {
  const rt_axis_args *job = argument;
  const int64_t start = line_start(job, line);
  double sum = 0;
  for (int64_t i = 0; i < job->length; i++) sum += element(job, start, i);
  rt_store_floats(job->output, job->type, line, &(float){(float)sum}, 1);
}

static void softmax(const void *argument, int64_t line) {
  const rt_axis_args *job = argument;
  const int64_t start = line_start(job, line);
  float largest = -INFINITY;
  for (int64_t i = 0; i < job->length; i++) largest = fmaxf(largest, element(job, start, i));
  double sum = 0;
  for (int64_t i = 0; i < job->length; i++) sum += expf(element(job, start, i) - largest);
  for (int64_t i = 0; i < job->length; i++) {
    const float share = (float)(expf(element(job, start, i) - largest) / sum);
    rt_store_floats(job->output, job->type, start + i * job->inner, &share, 1);
  }
}

rt_status rt_cpu_axis(rt_device *device, const rt_axis_args *job) {
  rt_cpu_task *sum = rt_is_float(job->type) ? sum_floats : sum_integers;
  return rt_cpu_spread(device, job->function == RT_AXIS_SUM ? sum : softmax, job,
                       job->outer * job->inner, (double)job->length * RT_CPU_ELEMENT_COST);
}

static void find_best(const void *argument, int64_t row) {
  const rt_best_job *job = argument;
  float largest = NAN;
  int64_t best = -1;
  for (int64_t i = 0; i < job->width; i++) {
    const float value = rt_load_float(job->values, job->type, row * job->width + i);
    if (isnan(value) || value <= largest) continue;
    largest = value;
    best = i;
  }
  job->indices[row] = best;
}

rt_status rt_cpu_best(rt_device *device, const rt_best_job *job) {
  return rt_cpu_spread(device, find_best, job, job->rows, (double)job->width * RT_CPU_ELEMENT_COST);
}
