/* The jobs that are written once, for one element. Every back end runs rt_NAME_element for each
 * index below the job's count, and records a fault that it returns. */
#ifndef RUNTIME_TABLES_PORTABLE_JOBS_H
#define RUNTIME_TABLES_PORTABLE_JOBS_H

#include "base/arithmetic.h"
#include "base/floats.h"
#include "base/types.h"
#include "calls.h"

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
  RT_FAULT_UNDEFINED, /* An elementwise function has no value for its integers. */
} rt_fault_kind;

/* In device memory. A job fills it in if its kind is still RT_NO_FAULT, and carries on within
 * bounds. The host reports it when it next waits. */
typedef struct rt_fault {
  const char *name; /* A host pointer, which the device only passes on. */
  int64_t found, limit;
  int32_t kind;
} rt_fault;

RT_PORTABLE rt_fault rt_fault_of(int32_t kind, const char *name, int64_t found, int64_t limit) {
  const rt_fault fault = {name, found, limit, kind};
  return fault;
}
#define RT_ALL_WELL rt_fault_of(RT_NO_FAULT, NULL, 0, 0)

/* A negative source gives a zero. */
RT_PORTABLE void rt_copy_element(int32_t type, void *to, int64_t at, const void *from,
                                 int64_t source) {
#define RT_COPY_IF(Bits)                                                                           \
  if (rt_type_size(type) == sizeof(Bits))                                                          \
    ((Bits *)to)[at] = source < 0 ? 0 : ((const Bits *)from)[source];
  RT_COPY_IF(uint8_t) RT_COPY_IF(uint16_t) RT_COPY_IF(uint32_t) RT_COPY_IF(uint64_t)
}

#define RT_ELEMENT_JOB(name, members)                                                              \
  typedef struct rt_##name##_job {                                                                 \
    int64_t count;                                                                                 \
    rt_fault *fault;                                                                               \
    members                                                                                        \
  } rt_##name##_job;                                                                               \
  RT_PORTABLE rt_fault rt_##name##_element(const rt_##name##_job *job, int64_t index)

RT_ELEMENT_JOB(fill, void *output; int64_t values[RT_MAX_RANK]; int32_t type;) {
  rt_store_integer(job->output, job->type, index, job->values[index]);
  return RT_ALL_WELL;
}

RT_ELEMENT_JOB(check_blocks, const char *name; const int32_t *block_index; int32_t blocks;) {
  const int32_t block = job->block_index[index];
  const bool exists = block >= 0 && block < job->blocks;
  return rt_fault_of(exists ? RT_NO_FAULT : RT_FAULT_BLOCK, job->name, block, job->blocks);
}

RT_PORTABLE int32_t rt_table_code(const rt_gather_args *args, const void *codes, int64_t index) {
  const int64_t bit = index * args->bits;
  const int32_t sign = args->is_signed << (args->bits - 1);
  return ((((const uint8_t *)codes)[bit >> 3] >> (bit & 7) & ((1 << args->bits) - 1)) ^ sign) -
         sign;
}

RT_PORTABLE float rt_table_weight(const rt_gather_args *args, int64_t index) {
  int64_t row = index, blocks = args->row_width + args->block_size - 1;
  int64_t block = rt_take_remainder(&row, args->row_width);
  rt_take_remainder(&block, args->block_size);
  rt_take_remainder(&blocks, args->block_size);
  const int32_t zero = args->zero_points
                           ? rt_table_code(args, args->zero_points, row * args->zp_pitch + block)
                           : args->default_zero_point;
  return (float)(rt_table_code(args, args->table, index) - zero) *
         rt_load_float(args->scales, args->type, row * blocks + block);
}

RT_ELEMENT_JOB(gather, rt_gather_args args;) {
  const rt_gather_args *args = &job->args;
  int64_t outer = index;
  const int64_t inner = rt_take_remainder(&outer, args->inner), length = args->length;
  const int64_t slot = rt_take_remainder(&outer, args->index_count);
  const int64_t row = rt_load_integer(args->indices, args->index_type, slot);
  const bool exists = row >= -length && row < length;
  const int64_t source = exists ? ((outer + (row < 0)) * length + row) * args->inner + inner : -1;
  if (args->bits && exists) {
    const float weight = rt_table_weight(args, source);
    rt_store_floats(args->output, args->type, index, &weight, 1);
  } else {
    rt_copy_element(args->type, args->output, index, args->table, source);
  }
  return rt_fault_of(exists || inner ? RT_NO_FAULT : RT_FAULT_INDEX, args->name, row, length);
}

/* For each axis of the output, its size and its stride in the input. */
RT_ELEMENT_JOB(transpose, rt_transpose_args args; int64_t sizes[RT_MAX_RANK];
               int64_t strides[RT_MAX_RANK];) {
  int64_t rest = index, source = 0;
  for (int axis = RT_MAX_RANK - 1; axis >= 0; axis--)
    if (axis < job->args.rank)
      source += rt_take_remainder(&rest, job->sizes[axis]) * job->strides[axis];
  rt_copy_element(job->args.type, job->args.output, index, job->args.input, source);
  return RT_ALL_WELL;
}

#endif
