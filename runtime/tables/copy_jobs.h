/* The portable jobs that only move elements. Some take several neighbors for one. */
#ifndef RUNTIME_TABLES_COPY_JOBS_H
#define RUNTIME_TABLES_COPY_JOBS_H

#include "element_job.h"

typedef struct __attribute__((aligned(16))) rt_widest_element {
  uint64_t halves[2];
} rt_widest_element;

/* A negative source gives a zero. */
RT_PORTABLE void rt_copy_element(size_t bytes, void *to, int64_t at, const void *from,
                                 int64_t source) {
#define RT_COPY_IF(Bits)                                                                           \
  if (bytes == sizeof(Bits)) ((Bits *)to)[at] = source < 0 ? 0 : ((const Bits *)from)[source]
  RT_COPY_IF(uint8_t);
  RT_COPY_IF(uint16_t);
  RT_COPY_IF(uint32_t);
  RT_COPY_IF(uint64_t);
  if (bytes == sizeof(rt_widest_element))
    ((rt_widest_element *)to)[at] = ((const rt_widest_element *)from)[source];
}

RT_ELEMENT_JOB(fill, void *output; int64_t values[RT_MAX_RANK]; int32_t type;) {
  rt_store_integer(job->output, job->type, index, job->values[index]);
  return RT_ALL_WELL;
}

RT_ELEMENT_JOB(strided, const void *input; void *output; int32_t rank; int32_t element_bytes;
               int64_t sizes[RT_MAX_RANK]; int64_t strides[RT_MAX_RANK];) {
  int64_t rest = index, source = 0;
  for (int axis = RT_MAX_RANK - 1; axis >= 0; axis--)
    if (axis < job->rank) source += rt_take_remainder(&rest, job->sizes[axis]) * job->strides[axis];
  /* A backward stride makes the source negative. */
  rt_copy_element(job->element_bytes, job->output, index,
                  (const char *)job->input + source * job->element_bytes, 0);
  return RT_ALL_WELL;
}

RT_ELEMENT_JOB(concat, rt_concat_args args; int32_t element_bytes;) {
  const rt_concat_args *args = &job->args;
  int64_t row = index;
  const int64_t column = rt_take_remainder(&row, args->left_width + args->right_width);
  const bool is_left = column < args->left_width;
  rt_copy_element(job->element_bytes, args->output, index, is_left ? args->left : args->right,
                  is_left ? row * args->left_width + column
                          : row * args->right_width + column - args->left_width);
  return RT_ALL_WELL;
}

#endif
