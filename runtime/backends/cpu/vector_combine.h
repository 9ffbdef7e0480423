/* Adds up each token's expert outputs, weighted by the routing. */
#ifndef RUNTIME_BACKENDS_CPU_VECTOR_COMBINE_H
#define RUNTIME_BACKENDS_CPU_VECTOR_COMBINE_H

#include "vector_floats.h"

/* Without `chosen`, every row counts. */
static bool has_row(const rt_add_shares_job *job, int64_t row) {
  return !job->chosen ||
         (job->chosen[row] >= job->first_expert && job->chosen[row] < job->end_expert);
}

static void add_token(const void *argument, int64_t token) {
  const rt_add_shares_job *job = argument;
  for (int32_t first = 0; first < job->n; first += RT_CPU_RUN) {
    const int32_t count = rt_min(job->n - first, RT_CPU_RUN);
    float sums[RT_CPU_RUN] = {0};
    for (int32_t other = 0; other < job->other_count; other++) {
      const float *theirs = job->others + other * job->count + token * job->n + first;
      for (int32_t i = 0; i < count; i++) sums[i] += theirs[i];
    }
    for (int64_t row = token * job->top_k; row < (token + 1) * job->top_k; row++) {
      if (!has_row(job, row)) continue;
      const float *partial = job->partial + row * job->n + first;
      for (int32_t i = 0; i < count; i++) sums[i] += job->mix[row] * partial[i];
    }
    store_run(job->output, job->type, token * job->n + first, sums, count);
  }
}

static rt_status run_add_shares(rt_device *device, const rt_add_shares_job *job) {
  return rt_cpu_spread(device, add_token, job, job->count / job->n,
                       (double)job->n * RT_CPU_ELEMENT_COST);
}

static rt_status run_combine(rt_device *device, const rt_combine_job *job) {
  return run_add_shares(device, &(rt_add_shares_job){.count = (int64_t)job->tokens * job->n,
                                                     .output = job->output,
                                                     .partial = job->partial,
                                                     .mix = job->mix,
                                                     .type = job->type,
                                                     .top_k = job->top_k,
                                                     .n = job->n});
}

#endif
