/* What the core asks of a back end. Private: a back end ships with the libruntime that loads it. */
#ifndef RUNTIME_BACKENDS_INTERFACE_BACKEND_H
#define RUNTIME_BACKENDS_INTERFACE_BACKEND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#include "base/error.h"
#include "environment.h"
#include "tables/jobs.h"
#include "tables/op_jobs.h"
#include "tables/tiles.h"

/* Rises with any change to this header or to those it includes. */
#define RT_BACKEND_VERSION 21

enum { RT_MOST_CARDS = 64, RT_NAME_BYTES = 320 };

/* What is known of a GPU before it is opened. */
typedef struct rt_card {
  char name[RT_NAME_BYTES];
  uint64_t memory_bytes;
  int32_t compute_units;
  int32_t flops; /* Of one compute unit in a cycle, or 0 if unknown. */
  bool integrated;
} rt_card;

typedef struct rt_inventory {
  char driver[128], runtime[1024]; /* As far as they were found. */
  int32_t count;
  rt_card cards[RT_MOST_CARDS];
} rt_inventory;

/* The kernel that hip-bench --tune found fastest for one layer at one count of tokens. */
typedef struct rt_tuned {
  int32_t bits, hidden, inter, experts, top_k, tokens;
  int32_t kernel; /* A row of the family's table. 0 leaves the choice to that table. */
} rt_tuned;

/* A back end's own state starts with this. The core owns the error, and sets the next five. */
typedef struct rt_device {
  rt_error *error;
  void *stream;
  bool batch_invariant; /* No choice that changes a result's bits may go by the count of rows. */
  /* Unless 0, each input of any quantized matrix may become the sum of so many scaled int8. */
  int32_t int8_planes;
  rt_tuned *tuned;
  int32_t tuned_count;
  rt_card card;
  const rt_gpu_family *family; /* NULL for the CPU. */
  uint32_t allowed_kernels;    /* Bit i stands for row i of its table. */
  /* While a model makes a pass: where its constants start, by rt_compare_addresses. */
  const uintptr_t *constants;
  int32_t constant_count;
  int32_t graph_bans;     /* Of models whose passes wait or talk, and so cannot be recorded. */
  uintptr_t fed, fed_end; /* What an engine has made and copied there for that pass. */
} rt_device;

static inline int rt_compare_addresses(const void *a, const void *b) {
  const uintptr_t left = *(const uintptr_t *)a, right = *(const uintptr_t *)b;
  return (left > right) - (left < right);
}

static inline bool rt_is_fed(const rt_device *device, const void *tensor) {
  return (uintptr_t)tensor >= device->fed && (uintptr_t)tensor < device->fed_end;
}

/* Whether no kernel can still be writing a tensor: it is absent, or a model's constant. */
static inline bool rt_is_settled(const rt_device *device, const void *tensor) {
  const uintptr_t address = (uintptr_t)tensor;
  return !tensor || (device->constant_count &&
                     bsearch(&address, device->constants, (size_t)device->constant_count,
                             sizeof address, rt_compare_addresses));
}

/* One chunk of an operator's tokens. */
typedef struct rt_problem {
  const rt_matrix *matrices[3]; /* FC1 to FC3. A plain matmul has only the first. */
  const void *input;            /* Only its alignment matters. */
  int32_t type;                 /* Of the activations. */
  int32_t tokens, top_k, groups;
  bool listed;       /* Each row names its group, through routing or through the caller's array. */
  bool mixes_freely; /* Routing weights are the caller's, and may be large. */
  bool is_split;     /* The groups come in shares, which all leave float32 rows for one sum. */
  bool follows_norm; /* One that an rt_input_norm can state. */
  bool allows_int8;  /* By the model, whatever the device's setting. */
} rt_problem;

typedef struct rt_plan {
  int32_t kernel; /* The back end's own number. */
  int32_t tile_rows;
  /* If not 0, the kernels read staged activations, whose rows are padded to a multiple of this. */
  int32_t staged_multiple;
  int32_t hidden_type;  /* Of FC2's input: the activations', or float32. */
  bool levels_input;    /* A staged float16 h always is leveled. */
  bool fused;           /* The matmuls route and combine by themselves, so no other job runs. */
  bool narrows_partial; /* FC2 stores in the activations' type, for the combine job. */
  bool normalizes;      /* The matmul also does the norm that it follows. */
  size_t workspace_bytes;
} rt_plan;

typedef enum rt_direction { RT_TO_DEVICE, RT_TO_HOST, RT_ON_DEVICE } rt_direction;

typedef rt_status rt_work(void *argument);
typedef struct rt_launch_log rt_launch_log;

typedef struct rt_lap_clock {
  rt_status (*end_lap)(struct rt_lap_clock *clock);
} rt_lap_clock;

/* Work whose parts are timed one by one. It has run before, and only enqueues. */
typedef struct rt_laps {
  /* Ends count laps on the clock, unless that is NULL. */
  rt_status (*work)(void *argument, rt_lap_clock *clock);
  void *argument;
  int32_t count, runs;
  double *microseconds; /* [count, runs] */
  bool whole;           /* The work is one lap, and gets no clock. */
} rt_laps;

static inline double *rt_lap_time(const rt_laps *laps, int32_t lap, int32_t run) {
  return &laps->microseconds[(int64_t)lap * laps->runs + run];
}

enum { RT_MARKS = 5 };

/* A second stream, and marks by which the two and the host wait for each other. */
typedef struct rt_side_stream {
  void *stream, *marks[RT_MARKS];
} rt_side_stream;

/* What only a GPU needs, for experts in host memory. */
typedef struct rt_offloading {
  /* Speeds up copies, and lets them overlap other work. Gives the address by which kernels reach
   * the memory, or NULL if the system will not pin it. */
  void *(*pin)(rt_device *device, void *memory, size_t bytes);
  void (*unpin)(rt_device *device, void *memory);
  /* It starts zeroed, and is closed after a failure too. Closing waits for it. */
  rt_status (*open_side)(rt_device *device, rt_side_stream *side);
  void (*close_side)(rt_device *device, const rt_side_stream *side);
  /* These two go to the device's stream. A mark that was never set has been reached. */
  rt_status (*set_mark)(rt_device *device, void *mark);
  rt_status (*await_mark)(rt_device *device, void *mark);
  rt_status (*wait_for_mark)(rt_device *device, void *mark);
  /* Does work on this thread before anything more goes to the device. In run_logged that may be as
   * late as the next call that is no launch, and the argument must last until then. */
  rt_status (*interpose)(rt_device *device, rt_work *work, void *argument);
} rt_offloading;

typedef struct rt_meeting_point {
  char bytes[128];
} rt_meeting_point;

/* Collectives among the ranks' GPUs. The last two enqueue, and work in place. */
typedef struct rt_collectives {
  /* Finds the vendor's library. Only rank 0 asks for a point. */
  rt_status (*load)(rt_device *device, const rt_environment *environment, rt_meeting_point *point);
  rt_status (*join)(rt_device *device, const rt_meeting_point *point, int32_t rank, int32_t count);
  void (*leave)(rt_device *device);
  rt_status (*broadcast)(rt_device *device, void *data, size_t bytes, int32_t root);
  rt_status (*add_at_first_rank)(rt_device *device, float *values, size_t count);
} rt_collectives;

typedef struct rt_backend {
  uint32_t version;
  /* RT_UNAVAILABLE means that there is no such GPU; any other failure, that one is unusable. The
   * CPU has no list. */
  rt_status (*list)(const rt_environment *environment, rt_error *error, rt_inventory *inventory);
  rt_status (*open)(int32_t index, const rt_environment *environment, rt_error *error,
                    rt_device **device);
  void (*close)(rt_device *device);

  /* Never called for 0 bytes. Memory is aligned to 64 bytes or more. */
  rt_status (*alloc)(rt_device *device, size_t bytes, void **memory);
  /* Waits for the work that may still use the memory. */
  void (*free)(rt_device *device, void *memory);
  rt_status (*count_free)(rt_device *device, uint64_t *bytes);
  /* Enqueues. Host memory must stay valid until the next synchronize. */
  rt_status (*copy)(rt_device *device, void *to, const void *from, size_t bytes,
                    rt_direction direction);
  rt_status (*synchronize)(rt_device *device);
  bool (*is_capturing)(rt_device *device);
  rt_status (*time_laps)(rt_device *device, const rt_laps *laps);

  /* Records work, which has run before and only enqueues. *graph may stay NULL, and a back end
   * without graphs leaves these five out. */
  rt_status (*record)(rt_device *device, rt_work *work, void *argument, void **graph);
  rt_status (*replay)(rt_device *device, void *graph);
  void (*discard)(rt_device *device, void *graph);
  /* Does any work, but by graphs where it launches just what it has before. *log starts as NULL,
   * and is freed once the device is done with it. */
  rt_status (*run_logged)(rt_device *device, rt_launch_log **log, rt_work *work, void *argument);
  void (*free_log)(rt_device *device, rt_launch_log *log);

  /* The CPU has neither. */
  const rt_offloading *offloading;
  const rt_collectives *collectives;

  rt_plan (*plan)(const rt_device *device, const rt_problem *problem);
  rt_status (*matmul)(rt_device *device, int32_t kernel, const rt_matmul_job *job);
  rt_status (*level)(rt_device *device, const rt_level_job *job); /* Only if a plan asks. */
  /* These go by sizes alone, since a dry pass has no addresses. */
  size_t (*attention_workspace)(const rt_device *device, const rt_attention_job *job);
  size_t (*recurrence_workspace)(const rt_device *device, const rt_recurrence_job *job);
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator
#define JOB(name, Job) rt_status (*name)(rt_device * device, const Job *job);
#include "tables/calls.def"
} rt_backend;

/* Built into libruntime. */
extern const rt_backend rt_cpu_backend;
/* The one symbol of libruntime-NAME.so. */
extern const rt_backend rt_loadable_backend;

#endif
