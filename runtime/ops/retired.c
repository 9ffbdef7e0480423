#include "retired.h"

#include "base/sized_struct.h"
#include "operands.h"

static rt_status permute(rt_error *error, const rt_transpose_args *args, int64_t *shape,
                         int64_t *strides) {
  RT_TRY(rt_check_sizes(error, "a size", args->shape, args->rank));
  RT_TRY(rt_check_equal(error, "perm_count", args->perm_count, args->rank));
  if (args->rank && !args->perm) return rt_fail(error, RT_INVALID_ARGUMENT, "perm is NULL");
  const int32_t rank = (int32_t)args->rank;
  for (int32_t axis = 0; axis < rank; axis++) {
    RT_TRY(rt_check_within(error, "an axis of perm", args->perm[axis], 0, rank - 1));
    const int32_t from = (int32_t)args->perm[axis];
    shape[axis] = args->shape[from];
    strides[axis] = rt_product(args->shape + from + 1, rank - from - 1);
  }
  return RT_OK;
}

rt_status rt_op_transpose(rt_context *context, const rt_transpose_args *args) {
  RT_TRY(rt_context_check(context));
  rt_error *error = &context->error;
  rt_transpose_args own;
  RT_TRY(rt_read_sized(error, "rt_transpose_args", args, sizeof own, &own, sizeof own));
  int64_t shape[RT_MAX_RANK], strides[RT_MAX_RANK];
  RT_TRY(rt_locate(error, permute(error, &own, shape, strides), own.name));
  const rt_strided_args copy = {.struct_size = sizeof copy,
                                .type = own.type,
                                .name = own.name,
                                .rank = own.rank,
                                .shape = shape,
                                .stride_count = own.rank,
                                .strides = strides,
                                .input_count = rt_product(own.shape, (int32_t)own.rank),
                                .input = own.input,
                                .output = own.output};
  return rt_op_strided(context, &copy);
}
