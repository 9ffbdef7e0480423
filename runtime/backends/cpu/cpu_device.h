/* The CPU back end's state, and the jobs that it runs. Each job is complete when it returns. */
#ifndef RUNTIME_BACKENDS_CPU_CPU_DEVICE_H
#define RUNTIME_BACKENDS_CPU_CPU_DEVICE_H

#include "backends/interface/backend.h"
#include "cpu_kernels.h"
#include "platform/pool.h"

typedef struct rt_cpu_device {
  rt_device base;
  const rt_cpu_kernels *kernels;
  rt_pool *pool;
  int32_t threads;
} rt_cpu_device;

rt_plan rt_cpu_plan(const rt_device *device, const rt_problem *problem);
rt_status rt_cpu_matmul(rt_device *device, int32_t kernel, const rt_matmul_job *job);
/* Sets a token's top_k experts, best first, and their routing weights. */
void rt_cpu_route(const rt_routing *routing, int64_t token, int32_t *chosen, float *mix);

/* The threads that are worth waking for this many multiply-adds. */
static inline int32_t rt_cpu_seats(const rt_cpu_device *cpu, double multiply_adds) {
  const double worthwhile = multiply_adds / (1 << 18);
  if (worthwhile >= cpu->threads) return cpu->threads;
  return worthwhile < 1 ? 1 : (int32_t)worthwhile;
}

#endif
