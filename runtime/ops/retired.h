/* Calls that only models of older formats make. Each is now a case of a call in calls.def. */
#ifndef RUNTIME_OPS_RETIRED_H
#define RUNTIME_OPS_RETIRED_H

#include "tables/calls.h"

/* Format 2. Axis i of the output is axis perm[i] of the input, whose shape is given. */
typedef struct rt_transpose_args {
  uint32_t struct_size;
  int32_t type;
  const char *name;
  int64_t rank;
  const int64_t *shape;
  int64_t perm_count;
  const int64_t *perm;
  const void *input;
  void *output;
} rt_transpose_args;

static_assert(sizeof(rt_transpose_args) == 64, "compiled models depend on this layout");
rt_status rt_op_transpose(rt_context *context, const rt_transpose_args *args);

#endif
