/* The back end that every GPU shares, and the driver through which each vendor plugs in. */
#ifndef RUNTIME_BACKENDS_GPU_GPU_H
#define RUNTIME_BACKENDS_GPU_GPU_H

#include "backends/interface/backend.h"
#include "hip_calls.h"
#include "kernels.h"
#include "nccl_calls.h"
#include "tables/matmul_launch.h"

typedef struct rt_gpu {
  rt_device device;
  int32_t index;
  int32_t lanes, compute_units; /* Those of its family and of its card. */
  rt_nccl nccl;
  rt_launch_log *log; /* Only during rt_gpu_run_logged. */
  /* The driver fills in the rest, and the family. */
  rt_hip_calls hip;
  const void *kernels[RT_KERNEL_COUNT]; /* NULL if not built. */
  int32_t lds_bytes;                    /* The most for one workgroup. */
  bool flushes_subnormals;              /* As arch/ has it. */
  bool overlaps_kernels;
} rt_gpu;

typedef struct rt_launch {
  int32_t kernel;
  uint32_t groups_x, groups_y, threads, lds_bytes, argument_bytes;
  const void *argument;
} rt_launch;

/* ---- Each driver defines these ---- */

/* Finds the vendor's library and sets gpu->hip. RT_UNAVAILABLE if there is none. */
rt_status rt_driver_load(rt_gpu *gpu, const rt_environment *environment);
/* Names the driver and that library. */
void rt_driver_name_software(rt_inventory *inventory);
/* Gives the file name of its RCCL or NCCL, and a glob of folders to look in first, or "". */
const char *rt_driver_name_collectives(char beside_runtime[PATH_MAX]);
/* Of the device with gpu->index, which need not be current. */
rt_status rt_driver_describe(const rt_gpu *gpu, rt_card *card);
/* Finds the kernels for the current device. */
rt_status rt_driver_open(rt_gpu *gpu);
/* Returns HIP's code. */
int rt_driver_launch(const rt_gpu *gpu, const rt_launch *launch);

/* ---- Shared ---- */

rt_status rt_gpu_check(const rt_gpu *gpu, int code, const char *what);
#define RT_HIP(gpu, name, ...) rt_gpu_check(gpu, (gpu)->hip.name(__VA_ARGS__), #name)

/* Makes the GPU this thread's current device until the block ends, and then the caller's again. */
#define RT_ON_GPU_AT_ONCE(gpu)                                                                     \
  __attribute__((cleanup(rt_gpu_leave))) rt_gpu_visit visit = {0};                                 \
  RT_TRY(rt_gpu_enter(gpu, &visit))
/* The same, after the launches that a log has held back. */
#define RT_ON_GPU(gpu)                                                                             \
  RT_TRY(rt_gpu_end_stretch(gpu));                                                                 \
  RT_ON_GPU_AT_ONCE(gpu)

typedef struct rt_gpu_visit {
  const rt_gpu *gpu; /* NULL unless the current device was changed. */
  int callers_device;
} rt_gpu_visit;

rt_status rt_gpu_enter(const rt_gpu *gpu, rt_gpu_visit *visit);
void rt_gpu_leave(const rt_gpu_visit *visit);

static inline rt_loading rt_loading_of(const rt_matmul_kernel *kernel, int32_t bits) {
  return bits == 8 ? kernel->bytes : kernel->nibbles;
}

/* What a GEMV needs to normalize its input: at least so many waves, and so much more LDS. */
int32_t rt_input_norm_bytes(const rt_gpu *gpu, int32_t k);
int64_t rt_input_norm_waves(const rt_gpu *gpu, int64_t k);
int32_t rt_workgroup_columns(const rt_matmul_kernel *kernel, int32_t bits);
int32_t rt_gpu_lds_bytes(const rt_gpu_family *family, const rt_matmul_kernel *kernel, int32_t bits,
                         int32_t waves);

static inline bool rt_is_unit_aligned(const void *address) {
  return (uintptr_t)address % RT_UNIT_BYTES == 0;
}

typedef struct rt_argument {
  const void *data;
  uint32_t bytes;
} rt_argument;
#define RT_ARGUMENT(...) ((rt_argument){&(__VA_ARGS__), sizeof(__VA_ARGS__)})

rt_status rt_gpu_launch(const rt_gpu *gpu, int32_t kernel, int64_t groups_x, int64_t groups_y,
                        int32_t threads, int32_t lds_bytes, rt_argument argument);
rt_status rt_gpu_launch_now(const rt_gpu *gpu, const rt_launch *launch);

/* An operator's kernel loops if there is more work than this many workgroups. */
#define RT_OP_GROUPS(wanted) ((int32_t)rt_min(wanted, 1 << 20))
#define RT_LAUNCH_OP(device, name, job, groups, threads)                                           \
  rt_gpu_launch((const rt_gpu *)(device), RT_OP_##name, RT_OP_GROUPS(groups), 1, threads,          \
                rt_fixed_needs[RT_OP_##name].lds_bytes,                                            \
                RT_ARGUMENT((rt_##name##_call){*(job), {RT_OP_GROUPS(groups), threads}}))
/* Of a kernel that is built for each 16-bit float. */
#define RT_LAUNCH_HALF_OP(device, type, name, job, groups, threads)                                \
  ((type) == RT_TYPE_BFLOAT16 ? RT_LAUNCH_OP(device, name##_bf16, job, groups, threads)            \
                              : RT_LAUNCH_OP(device, name, job, groups, threads))

rt_plan rt_gpu_plan(const rt_device *device, const rt_problem *problem);
rt_status rt_gpu_matmul(rt_device *device, int32_t row, const rt_matmul_job *job);
rt_status rt_gpu_level(rt_device *device, const rt_level_job *job);
size_t rt_gpu_attention_workspace(const rt_device *device, const rt_attention_job *job);
size_t rt_gpu_recurrence_workspace(const rt_device *device, const rt_recurrence_job *job);
#define JOB(name, Job) rt_status rt_gpu_##name(rt_device *device, const Job *job);
#include "tables/calls.def"

extern const rt_offloading rt_gpu_offloading;
extern const rt_collectives rt_gpu_collectives;

rt_status rt_gpu_time_laps(rt_device *device, const rt_laps *laps);
rt_status rt_gpu_record(rt_device *device, rt_work *work, void *argument, void **graph);
rt_status rt_gpu_replay(rt_device *device, void *graph);
void rt_gpu_discard(rt_device *device, void *graph);
/* As rt_gpu_record, whatever bans there are. The driver must have graphs. */
rt_status rt_gpu_make_graph(rt_gpu *gpu, rt_work *work, void *argument, void **graph);

rt_status rt_gpu_run_logged(rt_device *device, rt_launch_log **log, rt_work *work, void *argument);
void rt_gpu_free_log(rt_device *device, rt_launch_log *log);
rt_status rt_gpu_launch_logged(const rt_gpu *gpu, const rt_launch *launch);
rt_status rt_gpu_interpose(rt_device *device, rt_work *work, void *argument);
rt_status rt_gpu_end_stretch(const rt_gpu *given);

#endif
