/* The operators of program_ops.h, checked and simplified for a back end. None is empty. */
#ifndef RUNTIME_TABLES_OP_JOBS_H
#define RUNTIME_TABLES_OP_JOBS_H

#include "onnx-to-hip/program_ops.h"

/* Bad values that only the device sees. */
typedef enum rt_fault_kind {
  RT_NO_FAULT,
  RT_FAULT_INDEX,        /* found is not within -limit to limit - 1. The row gets zeros. */
  RT_FAULT_BLOCK,        /* The block found is not within 0 to limit - 1. All rows get NaNs. */
  RT_FAULT_POSITION,     /* The last position found is not within 0 to limit - 1. */
  RT_FAULT_ROTARY,       /* The position found is not below limit. */
  RT_FAULT_TOTAL_LENGTH, /* found is not limit. */
  RT_FAULT_PADDING, /* Several tokens follow a copied past, but the last is at found, not limit. */
  RT_FAULT_MASK, /* The mask of sequence found is not ones and then zeros, from column limit on. */
} rt_fault_kind;

/* In device memory. A job fills it in if its kind is still RT_NO_FAULT, and carries on within
 * bounds. The host reports it when it next waits. */
typedef struct rt_fault {
  const char *name; /* A host pointer, which the device only passes on. */
  int64_t found, limit;
  int32_t kind;
} rt_fault;

/* The output's axes, merged where every input allows; the last is the innermost. */
typedef struct rt_map_job {
  const void *inputs[RT_MAP_INPUTS]; /* Unused ones are NULL, with strides of 0. */
  void *output;
  int64_t count;
  int64_t sizes[RT_MAX_RANK], strides[RT_MAP_INPUTS][RT_MAX_RANK]; /* A stride may be 0. */
  int32_t rank;                                                    /* At least 1. */
  int32_t function, input_type, output_type;
} rt_map_job;

typedef struct rt_gather_job {
  rt_gather_args args;
  rt_fault *fault;
} rt_gather_job;

/* Faults if an entry of an rt_fc's block_index names no block. */
typedef struct rt_block_check_job {
  const char *name;
  const int32_t *block_index;
  int32_t k, blocks;
  rt_fault *fault;
} rt_block_check_job;

typedef struct rt_fill_job {
  void *output;
  int64_t values[RT_MAX_RANK];
  int32_t count, type;
} rt_fill_job;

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
