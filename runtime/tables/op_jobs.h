/* The calls of calls.def, checked and simplified for a back end. None is empty. */
#ifndef RUNTIME_TABLES_OP_JOBS_H
#define RUNTIME_TABLES_OP_JOBS_H

#include "portable_jobs.h"

typedef struct rt_map_stage {
  int32_t function, input_type, output_type;
  int32_t tensors[RT_MAP_INPUTS]; /* Each operand's among the inputs, or -1 for the last result. */
} rt_map_stage;

/* The output's axes, merged where every input allows; the last is the innermost. */
typedef struct rt_map_job {
  const char *name;
  rt_fault *fault; /* Only with integers. */
  void *output;
  int64_t count;
  int32_t rank; /* At least 1. */
  int32_t stage_count, output_type, has_integers;
  rt_map_stage stages[RT_MAP_STEPS];
  const void *inputs[RT_MAP_TENSORS];
  int64_t sizes[RT_MAX_RANK], strides[RT_MAP_TENSORS][RT_MAX_RANK]; /* A stride may be 0. */
} rt_map_job;

typedef struct rt_attention_job {
  rt_attention_args args;        /* Key and value are never NULL. */
  int64_t query_pitch, kv_pitch; /* From one token to the next, in elements. */
  float query_gain; /* Queries are multiplied by it as they are turned. args.scale undoes that. */
  void *workspace;
  rt_fault *fault;
} rt_attention_job;

/* For each row, the index of its first largest value. NaN ranks last, and a row of them gives -1.
 */
typedef struct rt_best_job {
  const void *values; /* [rows, width] */
  int64_t *indices;
  int32_t type, rows, width;
} rt_best_job;

#endif
