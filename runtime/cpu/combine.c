/* Adds up each token's expert outputs, weighted by the routing. */
#include <stdatomic.h>

#include "device.h"

/* An output and its conversion take up to as long as this many vector lanes. */
enum { COLUMNS = 256, MULTIPLY_ADDS_PER_OUTPUT = 32 };

typedef struct schedule {
  const rt_combine_job *job;
  const rt_cpu_kernels *kernels;
  atomic_int_fast64_t next_token;
} schedule;

static void combine_columns(const schedule *schedule, int64_t token, int32_t first) {
  const rt_combine_job *job = schedule->job;
  const int32_t count = rt_min(job->n - first, COLUMNS);
  float sums[COLUMNS] = {0};
  for (int64_t row = token * job->top_k; row < (token + 1) * job->top_k; row++) {
    const float *partial = job->partial + row * job->n + first;
    for (int32_t i = 0; i < count; i++) sums[i] += job->mix[row] * partial[i];
  }
  schedule->kernels->store(job->output, job->type, token * job->n + first, sums, count);
}

static void combine_tokens(void *argument, int32_t seat) {
  (void)seat;
  schedule *schedule = argument;
  const rt_combine_job *job = schedule->job;
  for (int64_t token; (token = schedule->next_token++) < job->tokens;)
    for (int32_t first = 0; first < job->n; first += COLUMNS)
      combine_columns(schedule, token, first);
}

rt_status rt_cpu_combine(rt_device *device, const rt_combine_job *job) {
  const rt_cpu_device *cpu = (const rt_cpu_device *)device;
  schedule schedule = {.job = job, .kernels = cpu->kernels};
  const int32_t seats = rt_cpu_seats(cpu, (double)job->tokens * job->n * MULTIPLY_ADDS_PER_OUTPUT);
  rt_pool_run(cpu->pool, rt_min(seats, job->tokens), combine_tokens, &schedule);
  return RT_OK;
}
