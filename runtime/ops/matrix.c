#include "matrix.h"

#include <inttypes.h>
#include <stdbool.h>

#include "base/sized_struct.h"
#include "base/types.h"
#include "core/checks.h"
#include "onnx-to-hip/limits.h"

static_assert(RT_MAX_MATRIX_WEIGHTS <= INT64_MAX / RT_MAX_EXPERTS / sizeof(float),
              "within the limits, no tensor's size overflows");

static rt_status check_shape(rt_error *error, const rt_fc *fc, rt_row_layout layout) {
  RT_TRY(rt_check_range(error, "n", fc->n, 1, RT_MAX_MATRIX_SIDE));
  RT_TRY(rt_check_range(error, "k", fc->k, 1, RT_MAX_MATRIX_SIDE));
  const bool padded = layout == RT_ROWS_PADDED;
  if (fc->block_size || padded) {
    RT_TRY(
        rt_check_range(error, "block_size", fc->block_size, RT_SMALLEST_BLOCK, RT_MAX_MATRIX_SIDE));
    if (fc->block_size & (fc->block_size - 1))
      return rt_fail(error, RT_INVALID_ARGUMENT,
                     "block_size is %" PRId64 ", expected a power of two", fc->block_size);
  }
  return padded ? RT_OK : rt_check_multiple(error, "k", fc->k, 8 >> __builtin_ctz(fc->bits));
}

static rt_status check_tensor(rt_error *error, const char *what, rt_span tensor, int32_t type,
                              int64_t groups, int64_t group_bytes) {
  if (type == RT_TYPE_NONE && tensor.data)
    return rt_fail(error, RT_INVALID_ARGUMENT, "%s is set, but its type is none", what);
  if (tensor.bytes != (uint64_t)(groups * group_bytes))
    return rt_fail(error, RT_INVALID_ARGUMENT,
                   "%s has %" PRIu64 " bytes, expected %" PRId64 " times %" PRId64, what,
                   tensor.bytes, groups, group_bytes);
  return rt_check_pointer(error, what, tensor, rt_type_size(type));
}

/* For a tensor that has no type field to say whether it is there. */
static rt_status check_optional(rt_error *error, const char *what, rt_span tensor, int32_t type,
                                int64_t count) {
  if (!rt_span_is_set(tensor)) return RT_OK;
  return check_tensor(error, what, tensor, type, count, rt_bytes_of(type, 1));
}

static rt_status resolve(rt_error *error, const rt_fc *fc, int64_t groups, rt_row_layout layout,
                         rt_matrix *matrix) {
  RT_TRY(rt_check_format(error, fc));
  RT_TRY(check_shape(error, fc, layout));
  *matrix = rt_lay_out(fc, layout);
  RT_TRY(rt_check_range(error, "n times k", matrix->weight_stride * 8 / fc->bits, 1,
                        RT_MAX_MATRIX_WEIGHTS));
  RT_TRY(check_tensor(error, "weights", fc->weights, RT_TYPE_UINT8, groups, matrix->weight_stride));
  RT_TRY(check_tensor(error, "scales", fc->scales, fc->scale_type, groups, matrix->scale_stride));
  RT_TRY(
      check_tensor(error, "zero_points", fc->zero_points, fc->zp_type, groups, matrix->zp_stride));
  RT_TRY(check_optional(error, "global_scales", fc->global_scales, RT_TYPE_FLOAT32, groups));
  RT_TRY(check_optional(error, "block_index", fc->block_index, RT_TYPE_INT32, fc->k));
  return check_tensor(error, "bias", fc->bias, fc->bias_type, groups,
                      rt_bytes_of(fc->bias_type, fc->n));
}

rt_status rt_read_matrix(rt_error *error, const char *what, const rt_fc *fc, int64_t groups,
                         rt_row_layout layout, rt_matrix *matrix) {
  rt_fc own;
  RT_TRY(rt_read_sized(error, what, fc, RT_SIZE_THROUGH(rt_fc, bias), &own, sizeof own));
  return rt_locate(error, resolve(error, &own, groups, layout, matrix), what);
}
