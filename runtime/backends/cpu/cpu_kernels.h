/* The inner loops, of which there is one set for each instruction set. */
#ifndef RUNTIME_BACKENDS_CPU_CPU_KERNELS_H
#define RUNTIME_BACKENDS_CPU_CPU_KERNELS_H

#include "cpu_ops.h"

enum {
  RT_CPU_CHUNK = 128,       /* The columns of a panel that stay in the L1 cache as floats. */
  RT_CPU_WIDEST_PANEL = 32, /* A panel is the weight rows that are multiplied side by side. */
  RT_CPU_STREAMED_ROWS = 4, /* The most that the kernel for a few takes. */
  RT_CPU_PLANED_ROWS = 2,   /* The same, if each has several planes. */
  RT_CPU_FULL_PLANES = 3,   /* These round nothing: inputs that do not fit them stay floats. */
  RT_CPU_TILE_ROWS = 96,    /* The most input rows that share one pass over the weights, */
  RT_CPU_QUERY_ROWS = 64,   /* and the most query heads that share one over the keys. */
  RT_CPU_KEY_BLOCK = 64,    /* The keys between two steps of the running softmax. */
  RT_CPU_SPARE_BLOCKS = 32, /* Scales are read so many at a time, past a row's end if need be. */
};

/* A tile's rows and their group's matrix. */
typedef struct rt_cpu_tile {
  const rt_matmul_job *job;
  rt_matrix matrix;     /* Its pointers are the group's own. */
  int32_t first, rows;  /* Among the job's rows. */
  int32_t planes;       /* The int8 numbers that stand for each input, or 0 for a float. */
  bool batch_invariant; /* The order of a sum may not go by the rows. */
  bool streams;         /* Staging has chosen the kernel for a few rows. */
  /* The thread's own, aligned to 64 bytes: for the inputs, and for two floats
   * for each block of each row of a panel, with the spare ones. */
  void *staged, *terms;
} rt_cpu_tile;

/* A band is the outputs of one panel, or of a gate panel and an up panel that lie apart. */
typedef struct rt_cpu_band {
  int32_t tile, group, first_row;
} rt_cpu_band;

static inline bool rt_cpu_has_two_panels(const rt_matmul_job *job) {
  return job->epilogue == RT_STORE_SWIGLU && job->activator.row_step == 1;
}

/* With few queries, each key head's keys are cut into parts, so that more threads have work. */
typedef struct rt_cpu_attending {
  const rt_attention_job *job;
  int32_t parts;
  int32_t neighbors; /* The most key heads of a page that one task takes, to read them in order. */
  float *partials;   /* [tokens, heads, parts]: the largest logit, the total, and the sums. */
} rt_cpu_attending;

static inline int64_t rt_cpu_partial_floats(const rt_attention_args *args) {
  return args->value_size + 2;
}

static inline rt_cut rt_cpu_query_cut(const rt_attention_args *args) {
  return (rt_cut){(int32_t)(args->heads / args->kv_heads), RT_CPU_QUERY_ROWS};
}

/* What a thread needs for a tile's queries, their sums and their scores, and for a block of keys.
 */
static inline int64_t rt_cpu_attending_floats(const rt_attention_args *args) {
  return RT_CPU_QUERY_ROWS * (rt_round_up(args->head_size, RT_CPU_CHUNK) +
                              rt_round_up(args->value_size, RT_CPU_WIDEST_PANEL) + RT_CPU_CHUNK) +
         RT_CPU_KEY_BLOCK * RT_CPU_CHUNK;
}

/* The jobs that each set runs from start to end. */
#define RT_CPU_VECTOR_JOBS(X)                                                                      \
  X(add_shares, rt_add_shares_job)                                                                 \
  X(combine, rt_combine_job)                                                                       \
  X(dense, rt_dense_args)                                                                          \
  X(map, rt_map_job)                                                                               \
  X(norm, rt_norm_args)                                                                            \
  X(recurrence, rt_recurrence_job)

typedef struct rt_cpu_kernels {
  const char *name;
  int32_t panel_rows;
  int32_t byte_dot_bits; /* The widest codes that it can multiply by int8 inputs. */
  /* Converts a tile's inputs. If it cannot stream, floats take the place of full planes. */
  void (*stage)(rt_cpu_tile *tile);
  /* Computes and stores a band of a staged tile, and meanwhile prefetches the next. */
  void (*run_band)(const rt_cpu_tile *tile, const rt_cpu_band *band, const rt_cpu_band *next);

  /* Of an attention job: for one key head of a sequence, and for one of a packed token. */
  rt_cpu_task *append_line, *append_to_page;
  /* Tasks count the key heads, then the parts, and then the pieces of rt_cpu_query_cut. */
  void (*attend)(const rt_cpu_attending *attending, int64_t task, float *room);
  rt_cpu_task *merge; /* Of an rt_cpu_attending: the parts of one head of one token. */

// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator
#define RT_CPU_JOB_FIELD(name, Job) rt_status (*name)(rt_device * device, const Job *job);
  RT_CPU_VECTOR_JOBS(RT_CPU_JOB_FIELD)
  /* rt_digest_part, built for these instructions: it is much of a load's time. */
  uint64_t (*digest_part)(const uint8_t *data, uint64_t offset, uint64_t bytes);
} rt_cpu_kernels;

extern const rt_cpu_kernels rt_cpu_portable_kernels;
/* Only on x86-64. */
extern const rt_cpu_kernels rt_cpu_avx2_kernels, rt_cpu_avx512_kernels, rt_cpu_avx512_vnni_kernels;

#endif
