#include "cpu_device.h"
#include "cpu_ops.h"

/* Threads claim about this much work at a time, so that they seldom meet at the counter. */
enum { MULTIPLY_ADDS_PER_CLAIM = 1 << 16 };

typedef struct task_list {
  rt_cpu_task *task;
  const void *job;
  int64_t count, claim;
  atomic_int_fast64_t next;
} task_list;

static void run_tasks(void *argument, int32_t seat) {
  (void)seat;
  task_list *list = argument;
  for (int64_t first; (first = atomic_fetch_add(&list->next, list->claim)) < list->count;)
    for (int64_t i = first; i < rt_min(first + list->claim, list->count); i++)
      list->task(list->job, i);
}

rt_status rt_cpu_spread(rt_device *device, rt_cpu_task *task, const void *job, int64_t count,
                        double multiply_adds_each) {
  const rt_cpu_device *cpu = (const rt_cpu_device *)device;
  const int64_t claim = 1 + (int64_t)(MULTIPLY_ADDS_PER_CLAIM / (multiply_adds_each + 1));
  task_list list = {.task = task, .job = job, .count = count, .claim = claim};
  const int32_t seats = rt_cpu_seats(cpu, (double)count * multiply_adds_each);
  rt_pool_run(cpu->pool, rt_min(seats, count), run_tasks, &list);
  return RT_OK;
}

/* After a fault, one thread looks for the first, so that the message is the same in every run. */
#define PORTABLE_JOB(name)                                                                         \
  static void name##_run(const void *argument, int64_t run) {                                      \
    const rt_cpu_watched *watched = argument;                                                      \
    const rt_##name##_job *job = watched->job;                                                     \
    for (int64_t i = run * RT_CPU_RUN; i < rt_min((run + 1) * RT_CPU_RUN, job->count); i++)        \
      if (rt_##name##_element(job, i).kind) *watched->has_failed = true;                           \
  }                                                                                                \
  rt_status rt_cpu_##name(rt_device *device, const rt_##name##_job *job) {                         \
    atomic_bool has_failed = false;                                                                \
    RT_TRY(rt_cpu_spread(device, name##_run, &(rt_cpu_watched){job, &has_failed},                  \
                         rt_ceil_div(job->count, RT_CPU_RUN), RT_CPU_RUN * RT_CPU_ELEMENT_COST));  \
    for (int64_t i = 0; has_failed && i < job->count && !job->fault->kind; i++)                    \
      *job->fault = rt_##name##_element(job, i);                                                   \
    return RT_OK;                                                                                  \
  }
#define PORTABLE_GPU_JOB(name)
#include "tables/calls.def"
