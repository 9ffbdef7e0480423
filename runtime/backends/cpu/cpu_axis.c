/* Functions of a whole line of elements. */
#include "cpu_ops.h"

static int64_t line_start(const rt_axis_args *job, int64_t line) {
  return line / job->inner * job->length * job->inner + line % job->inner;
}

static float element(const rt_axis_args *job, int64_t start, int64_t index) {
  return rt_load_float(job->input, job->type, start + index * job->inner);
}

/* Integers are unsigned here, so that they wrap around. */
typedef struct running_sum {
  double real;
  uint64_t whole;
} running_sum;

static void add_element(const rt_axis_args *job, int64_t at, running_sum *sum) {
  const rt_number term = rt_load_number(job->input, job->type, at);
  sum->real += term.real;
  sum->whole += (uint64_t)term.whole;
}

static void store_sum(const rt_axis_args *job, int64_t at, running_sum sum) {
  rt_store_number(job->output, job->type, at, (rt_number){(float)sum.real, (int64_t)sum.whole});
}

static void sum_line(const void *argument, int64_t line) {
  const rt_axis_args *job = argument;
  const int64_t start = line_start(job, line);
  running_sum sum = {0};
  for (int64_t i = 0; i < job->length; i++) add_element(job, start + i * job->inner, &sum);
  store_sum(job, line, sum);
}

static void sum_along_line(const void *argument, int64_t line) {
  const rt_axis_args *job = argument;
  const int64_t start = line_start(job, line);
  running_sum sum = {0};
  for (int64_t i = 0; i < job->length; i++) {
    const int64_t at = start + (job->reverse ? job->length - 1 - i : i) * job->inner;
    const running_sum before = sum;
    add_element(job, at, &sum);
    store_sum(job, at, job->exclusive ? before : sum);
  }
}

static void find_largest(const void *argument, int64_t line) {
  const rt_axis_args *job = argument;
  const int64_t start = line_start(job, line);
  rt_number largest = {-INFINITY, rt_lowest_integer(job->type)};
  for (int64_t i = 0; i < job->length; i++) {
    const rt_number next = rt_load_number(job->input, job->type, start + i * job->inner);
    largest = (rt_number){rt_map_floats(RT_MAP_Max, largest.real, next.real, 0),
                          rt_max(largest.whole, next.whole)};
  }
  rt_store_number(job->output, job->type, line, largest);
}

static void normalize(const void *argument, int64_t line) {
  const rt_axis_args *job = argument;
  const int64_t start = line_start(job, line);
  const bool squares = job->function == RT_AXIS_L2_NORMALIZE;
  double sum = 0;
  for (int64_t i = 0; i < job->length; i++) {
    const double size = fabsf(element(job, start, i));
    sum += squares ? size * size : size;
  }
  const double factor = sum == 0 ? 0 : 1 / (squares ? sqrt(sum) : sum);
  for (int64_t i = 0; i < job->length; i++)
    rt_store_floats(job->output, job->type, start + i * job->inner,
                    &(float){(float)(element(job, start, i) * factor)}, 1);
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
  static rt_cpu_task *const tasks[] = {
      [RT_AXIS_SUM] = sum_line,           [RT_AXIS_SOFTMAX] = softmax,
      [RT_AXIS_MAX] = find_largest,       [RT_AXIS_L1_NORMALIZE] = normalize,
      [RT_AXIS_L2_NORMALIZE] = normalize, [RT_AXIS_RUNNING_SUM] = sum_along_line};
  return rt_cpu_spread(device, tasks[job->function], job, job->outer * job->inner,
                       (double)job->length * RT_CPU_ELEMENT_COST);
}
