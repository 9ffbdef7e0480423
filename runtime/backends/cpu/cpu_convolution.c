/* A task is a run of channels at one place of the output or of the present. */
#include "cpu_ops.h"

static int64_t state_length(const rt_convolution_args *job) {
  return (job->taps - 1) * job->dilation;
}

typedef struct channel_run {
  int64_t sequence, first, count;
} channel_run;

/* Where a run starts in a tensor of this length, and its stride. */
static int64_t locate(const rt_convolution_args *job, channel_run run, bool is_state, int64_t time,
                      int64_t *stride) {
  const int64_t length = is_state ? state_length(job) : job->length;
  const bool channels_last = is_state ? job->state_channels_last : job->channels_last;
  *stride = channels_last ? 1 : length;
  return run.sequence * job->channels * length + run.first * *stride +
         time * (channels_last ? job->channels : 1);
}

/* A negative time is in the past. */
static void load_inputs(const rt_convolution_args *job, channel_run run, int64_t time,
                        float *values) {
  int64_t stride = 0;
  const int64_t at =
      locate(job, run, time < 0, time < 0 ? time + state_length(job) : time, &stride);
  if (time >= 0 || job->past)
    rt_load_floats(time < 0 ? job->past : job->input, job->type, at, stride, values, run.count);
  else
    memset(values, 0, (size_t)run.count * sizeof *values);
}

static void convolve(const rt_convolution_args *job, channel_run run, int64_t time, float *sums) {
  float values[RT_CPU_RUN], weights[RT_CPU_RUN];
  if (job->bias) rt_load_floats(job->bias, job->type, run.first, 1, sums, run.count);
  for (int64_t tap = 0; tap < job->taps; tap++) {
    load_inputs(job, run, time - (job->taps - 1 - tap) * job->dilation, values);
    rt_load_floats(job->weights, job->type, run.first * job->taps + tap, job->taps, weights,
                   run.count);
    for (int64_t i = 0; i < run.count; i++) sums[i] += weights[i] * values[i];
  }
  for (int64_t i = 0; job->applies_silu && i < run.count; i++) sums[i] *= rt_sigmoid(sums[i]);
}

static void run_task(const void *argument, int64_t task) {
  const rt_convolution_args *job = argument;
  const int64_t first =
      rt_take_remainder(&task, rt_ceil_div(job->channels, RT_CPU_RUN)) * RT_CPU_RUN;
  const int64_t place = rt_take_remainder(&task, job->length + state_length(job));
  const channel_run run = {task, first, rt_min(RT_CPU_RUN, job->channels - first)};
  const bool is_state = place >= job->length;
  float values[RT_CPU_RUN] = {0};
  if (is_state)
    load_inputs(job, run, place - state_length(job), values);
  else
    convolve(job, run, place, values);
  int64_t stride = 0;
  const int64_t at = locate(job, run, is_state, is_state ? place - job->length : place, &stride);
  for (int64_t i = 0; i < run.count; i++)
    rt_store_floats(is_state ? job->present : job->output, job->type, at + i * stride, &values[i],
                    1);
}

rt_status rt_cpu_convolution(rt_device *device, const rt_convolution_args *job) {
  const int64_t runs = rt_ceil_div(job->channels, RT_CPU_RUN);
  return rt_cpu_spread(device, run_task, job, job->batch * (job->length + state_length(job)) * runs,
                       (double)job->taps * RT_CPU_RUN * RT_CPU_ELEMENT_COST);
}
