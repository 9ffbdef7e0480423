/* Adds up each token's expert outputs, weighted by the routing. */
#include "cpu_device.h"
#include "cpu_ops.h"

typedef struct combiner {
  const rt_combine_job *job;
  const rt_cpu_kernels *kernels;
} combiner;

static void combine_run(const combiner *combiner, int64_t token, int32_t first) {
  const rt_combine_job *job = combiner->job;
  const int32_t count = rt_min(job->n - first, RT_CPU_RUN);
  float sums[RT_CPU_RUN] = {0};
  for (int64_t row = token * job->top_k; row < (token + 1) * job->top_k; row++) {
    const float *partial = job->partial + row * job->n + first;
    for (int32_t i = 0; i < count; i++) sums[i] += job->mix[row] * partial[i];
  }
  combiner->kernels->store(job->output, job->type, token * job->n + first, sums, count);
}

static void combine_token(const void *argument, int64_t token) {
  const combiner *combiner = argument;
  for (int32_t first = 0; first < combiner->job->n; first += RT_CPU_RUN)
    combine_run(combiner, token, first);
}

rt_status rt_cpu_combine(rt_device *device, const rt_combine_job *job) {
  const combiner combiner = {job, ((const rt_cpu_device *)device)->kernels};
  return rt_cpu_spread(device, combine_token, &combiner, job->tokens,
                       (double)job->n * RT_CPU_ELEMENT_COST);
}
