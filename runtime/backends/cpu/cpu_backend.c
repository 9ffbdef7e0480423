/* The CPU as a device: its memory is the host's, and its stream is the calling thread. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "cpu_device.h"
#include "cpu_ops.h"
#include "platform/host_clock.h"
#include "platform/host_memory.h"

#if defined(__x86_64__) && __has_include(<sys/platform/x86.h>)
#include <sys/platform/x86.h>
#endif

enum { ALIGNMENT = 64 };

#if defined(CPU_FEATURE_ACTIVE)
/* glibc's view, so that GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX2 selects the portable kernels. */
#define HAS(glibcs, compilers) CPU_FEATURE_ACTIVE(glibcs)
#elif defined(__x86_64__)
#define HAS(glibcs, compilers) __builtin_cpu_supports(compilers)
#endif

static const rt_cpu_kernels *best_kernels(void) {
#if defined(HAS)
  /* Every processor with these two has F16C. */
  if (!HAS(AVX2, "avx2") || !HAS(FMA, "fma")) return &rt_cpu_portable_kernels;
  /* And with these three, VL. */
  if (!HAS(AVX512F, "avx512f") || !HAS(AVX512BW, "avx512bw") || !HAS(AVX512DQ, "avx512dq"))
    return &rt_cpu_avx2_kernels;
  return HAS(AVX512_VNNI, "avx512vnni") ? &rt_cpu_avx512_vnni_kernels : &rt_cpu_avx512_kernels;
#else
  return &rt_cpu_portable_kernels;
#endif
}

static void name_device(rt_cpu_device *cpu) {
  char model[128] = "CPU", line[256];
  FILE *facts = fopen("/proc/cpuinfo", "re");
  if (facts) {
    while (fgets(line, sizeof line, facts))
      if (sscanf(line, "model name : %127[^\n]", model) == 1) break;
    fclose(facts);
  }
  snprintf(cpu->base.card.name, sizeof cpu->base.card.name, "%s, %d thread%s, %s kernels", model,
           cpu->threads, cpu->threads == 1 ? "" : "s", cpu->kernels->name);
}

static rt_status open_device(int32_t index, const rt_environment *environment, rt_error *error,
                             rt_device **device) {
  if (index != 0)
    return rt_fail(error, RT_UNAVAILABLE, "there is no CPU device %d, only device 0", index);
  rt_cpu_device *cpu = calloc(1, sizeof *cpu);
  if (!cpu) return rt_out_of_host_memory(error);
  cpu->base.error = error;
  cpu->kernels = best_kernels();
  cpu->threads =
      environment->threads > 0 ? environment->threads : rt_min(rt_usable_cores(), RT_MAX_THREADS);
  name_device(cpu);
  const rt_status status = rt_pool_create(cpu->threads, error, &cpu->pool);
  if (status != RT_OK) {
    free(cpu);
    return status;
  }
  *device = &cpu->base;
  return RT_OK;
}

static void close_device(rt_device *device) {
  rt_pool_destroy(((rt_cpu_device *)device)->pool);
  free(device);
}

static rt_status alloc_memory(rt_device *device, size_t bytes, void **memory) {
  /* Weights stream through once a token, which on small pages misses the TLB all the time. */
  const bool huge = bytes >= RT_HUGE_PAGE;
  /* A last page that is more than half used becomes a huge one too. */
  const size_t paged = (bytes + RT_HUGE_PAGE / 2) / RT_HUGE_PAGE * RT_HUGE_PAGE;
  if (posix_memalign(memory, huge ? RT_HUGE_PAGE : ALIGNMENT,
                     huge && paged > bytes ? paged : bytes) != 0)
    return rt_fail(device->error, RT_OUT_OF_MEMORY, "cannot allocate %zu bytes of host memory",
                   bytes);
  if (huge) madvise(*memory, paged, MADV_HUGEPAGE);
  return RT_OK;
}

static void free_memory(rt_device *device, void *memory) {
  (void)device;
  free(memory);
}

static rt_status count_free(rt_device *device, uint64_t *bytes) {
  (void)device;
  *bytes = rt_free_host_bytes(true);
  return RT_OK;
}

static rt_status copy(rt_device *device, void *to, const void *from, size_t bytes,
                      rt_direction direction) {
  (void)device, (void)direction;
  memmove(to, from, bytes);
  return RT_OK;
}

static rt_status synchronize(rt_device *device) {
  (void)device;
  return RT_OK;
}

static bool is_capturing(rt_device *device) {
  (void)device;
  return false;
}

typedef struct lap_timer {
  rt_lap_clock clock; /* First, so that its function can find the rest. */
  const rt_laps *laps;
  int32_t run, lap;
  int64_t start;
} lap_timer;

static rt_status end_lap(rt_lap_clock *clock) {
  lap_timer *timer = (lap_timer *)clock;
  *rt_lap_time(timer->laps, timer->lap++, timer->run) = rt_microseconds_since(timer->start);
  timer->start = rt_host_nanoseconds();
  return RT_OK;
}

static rt_status time_laps(rt_device *device, const rt_laps *laps) {
  (void)device;
  for (int32_t run = 0; run < laps->runs; run++) {
    lap_timer timer = {{end_lap}, laps, run, .start = rt_host_nanoseconds()};
    RT_TRY(laps->work(laps->argument, laps->whole ? NULL : &timer.clock));
    if (laps->whole) end_lap(&timer.clock);
  }
  return RT_OK;
}

static size_t recurrence_workspace(const rt_device *device, const rt_recurrence_job *job) {
  (void)device, (void)job;
  return 0;
}

#define BY_THE_KERNEL_SET(name, Job)                                                               \
  rt_status rt_cpu_##name(rt_device *device, const Job *job) {                                     \
    return ((const rt_cpu_device *)device)->kernels->name(device, job);                            \
  }
RT_CPU_VECTOR_JOBS(BY_THE_KERNEL_SET)

const rt_backend rt_cpu_backend = {
    .version = RT_BACKEND_VERSION,
    .open = open_device,
    .close = close_device,
    .alloc = alloc_memory,
    .free = free_memory,
    .count_free = count_free,
    .copy = copy,
    .synchronize = synchronize,
    .is_capturing = is_capturing,
    .time_laps = time_laps,
    .plan = rt_cpu_plan,
    .matmul = rt_cpu_matmul,
    .attention_workspace = rt_cpu_attention_workspace,
    .recurrence_workspace = recurrence_workspace,
#define JOB(name, Job) .name = rt_cpu_##name,
#include "tables/calls.def"
};
