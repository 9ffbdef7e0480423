/* The CPU's side of op_jobs.h, and what those jobs share. */
#ifndef RUNTIME_BACKENDS_CPU_CPU_OPS_H
#define RUNTIME_BACKENDS_CPU_CPU_OPS_H

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "backends/interface/backend.h"

#define JOB(name, Job) rt_status rt_cpu_##name(rt_device *device, const Job *job);
#include "tables/calls.def"
size_t rt_cpu_attention_workspace(const rt_device *device, const rt_attention_job *job);
size_t rt_cpu_recurrence_workspace(const rt_device *device, const rt_recurrence_job *job);

enum {
  RT_CPU_RUN = 256,         /* The elements that are converted at a time. */
  RT_CPU_ELEMENT_COST = 32, /* Loading, converting and storing one, in vector multiply-adds. */
};

typedef struct rt_cpu_watched {
  const void *job;
  atomic_bool *has_failed;
} rt_cpu_watched;

typedef void rt_cpu_task(const void *job, int64_t index);

/* Runs tasks 0 to count - 1 in any order, on as many threads as their cost is worth. */
rt_status rt_cpu_spread(rt_device *device, rt_cpu_task *task, const void *job, int64_t count,
                        double multiply_adds_each);

static inline void rt_load_floats(const void *array, int32_t type, int64_t first, int64_t stride,
                                  float *values, int64_t count) {
  const uint16_t *halves = array;
  if (type == RT_TYPE_FLOAT16 && stride == 1)
    for (int64_t i = 0; i < count; i++) values[i] = rt_half_to_float(halves[first + i]);
  else
    for (int64_t i = 0; i < count; i++) values[i] = rt_load_float(array, type, first + i * stride);
}

/* Separate sums let the compiler use vectors. */
static inline float rt_cpu_dot(const float *a, const float *b, int64_t count) {
  enum { LANES = 8 };
  float sums[LANES] = {0}, sum = 0;
  int64_t first = 0;
  for (; first + LANES <= count; first += LANES)
    for (int32_t i = 0; i < LANES; i++) sums[i] += a[first + i] * b[first + i];
  for (int32_t i = 0; first + i < count; i++) sums[i] += a[first + i] * b[first + i];
  for (int32_t i = 0; i < LANES; i++) sum += sums[i];
  return sum;
}

/* Only for the thread that runs the job. */
static inline void rt_cpu_fault(rt_fault *record, rt_fault fault) {
  if (record->kind == RT_NO_FAULT) *record = fault;
}

#endif
