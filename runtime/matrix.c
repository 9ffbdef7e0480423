#include "matrix.h"

#include <inttypes.h>
#include <stdbool.h>

#include "arithmetic.h"
#include "checks.h"
#include "onnx-to-hip/limits.h"
#include "sized_struct.h"
#include "types.h"

enum {
  CODES_PER_BYTE = 2,
  SMALLEST_BLOCK = 16,
  WHOLE_ROW_SHIFT = 20, /* Sends every column to block 0. */
};

static_assert(RT_MAX_MATRIX_SIDE <= 1 << WHOLE_ROW_SHIFT, "a row has just one block");
static_assert(RT_MAX_MATRIX_WEIGHTS <= INT64_MAX / RT_MAX_EXPERTS / sizeof(float),
              "within the limits, no tensor's size overflows");

static rt_status check_types(rt_error *error, const rt_fc *fc) {
  if (fc->bits != 4)
    return rt_fail(error, RT_UNSUPPORTED, "bits is %" PRId32 ", expected 4", fc->bits);
  RT_TRY(rt_check_float16(error, "scale_type", fc->scale_type));
  if (fc->bias_type != RT_TYPE_NONE) RT_TRY(rt_check_float16(error, "bias_type", fc->bias_type));
  if (fc->zp_type != RT_TYPE_NONE && fc->zp_type != RT_TYPE_UINT8 && fc->zp_type != RT_TYPE_FLOAT16)
    return rt_fail(error, RT_UNSUPPORTED, "zp_type is %s, expected none, uint8 or float16",
                   rt_type_name(fc->zp_type));
  if (fc->zp_elem_size != (int32_t)rt_type_size(fc->zp_type))
    return rt_fail(error, RT_INVALID_ARGUMENT,
                   "zp_elem_size is %" PRId32 ", expected %zu since zp_type is %s",
                   fc->zp_elem_size, rt_type_size(fc->zp_type), rt_type_name(fc->zp_type));
  return RT_OK;
}

static rt_status check_shape(rt_error *error, const rt_fc *fc, rt_row_layout layout) {
  RT_TRY(rt_check_range(error, "n", fc->n, 1, RT_MAX_MATRIX_SIDE));
  RT_TRY(rt_check_range(error, "k", fc->k, 1, RT_MAX_MATRIX_SIDE));
  const bool padded = layout == RT_ROWS_PADDED;
  if (fc->block_size || padded) {
    RT_TRY(rt_check_range(error, "block_size", fc->block_size, SMALLEST_BLOCK, RT_MAX_MATRIX_SIDE));
    if (fc->block_size & (fc->block_size - 1))
      return rt_fail(error, RT_INVALID_ARGUMENT,
                     "block_size is %" PRId64 ", expected a power of two", fc->block_size);
  }
  if (!padded && fc->k % CODES_PER_BYTE)
    return rt_fail(error, RT_INVALID_ARGUMENT, "k is %" PRId64 ", expected a multiple of %d", fc->k,
                   CODES_PER_BYTE);
  return RT_OK;
}

static void set_zero_point_layout(const rt_fc *fc, rt_matrix *matrix) {
  if (fc->zp_type == RT_TYPE_FLOAT16) {
    matrix->zp_kind = RT_ZP_FLOAT16;
    matrix->zp_pitch = matrix->blocks;
    matrix->zp_stride = fc->n * matrix->zp_pitch * fc->zp_elem_size;
  } else if (fc->zp_type == RT_TYPE_UINT8) {
    /* Block-wise, each row is padded to a byte. Per row, neighboring rows share one. */
    matrix->zp_kind = RT_ZP_PACKED;
    matrix->zp_pitch = fc->block_size ? (int32_t)rt_round_up(matrix->blocks, CODES_PER_BYTE) : 1;
    matrix->zp_stride = rt_ceil_div(fc->n * matrix->zp_pitch, CODES_PER_BYTE);
  }
}

static rt_matrix lay_out(const rt_fc *fc, rt_row_layout layout) {
  const int64_t blocks = fc->block_size ? rt_ceil_div(fc->k, fc->block_size) : 1;
  const int64_t row_codes = layout == RT_ROWS_PADDED ? blocks * fc->block_size : fc->k;
  rt_matrix matrix = {
      .weights = fc->weights.data,
      .scales = fc->scales.data,
      .zero_points = fc->zp_type == RT_TYPE_NONE ? NULL : fc->zero_points.data,
      .bias = fc->bias_type == RT_TYPE_NONE ? NULL : fc->bias.data,
      .weight_stride = fc->n * (row_codes / CODES_PER_BYTE),
      .scale_stride = fc->n * blocks,
      .n = (int32_t)fc->n,
      .k = (int32_t)fc->k,
      .row_bytes = (int32_t)(row_codes / CODES_PER_BYTE),
      .blocks = (int32_t)blocks,
      .block_shift = fc->block_size ? __builtin_ctzll((uint64_t)fc->block_size) : WHOLE_ROW_SHIFT,
  };
  set_zero_point_layout(fc, &matrix);
  return matrix;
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

static rt_status resolve(rt_error *error, const rt_fc *fc, int64_t groups, rt_row_layout layout,
                         rt_matrix *matrix) {
  RT_TRY(check_types(error, fc));
  RT_TRY(check_shape(error, fc, layout));
  *matrix = lay_out(fc, layout);
  RT_TRY(rt_check_range(error, "n times k", matrix->weight_stride * CODES_PER_BYTE, 1,
                        RT_MAX_MATRIX_WEIGHTS));
  RT_TRY(check_tensor(error, "weights", fc->weights, RT_TYPE_UINT8, groups, matrix->weight_stride));
  RT_TRY(check_tensor(error, "scales", fc->scales, fc->scale_type, groups,
                      matrix->scale_stride * (int64_t)rt_type_size(fc->scale_type)));
  RT_TRY(
      check_tensor(error, "zero_points", fc->zero_points, fc->zp_type, groups, matrix->zp_stride));
  return check_tensor(error, "bias", fc->bias, fc->bias_type, groups,
                      fc->n * (int64_t)rt_type_size(fc->bias_type));
}

rt_status rt_read_matrix(rt_error *error, const char *what, const rt_fc *fc, int64_t groups,
                         rt_row_layout layout, rt_matrix *matrix) {
  rt_fc own;
  RT_TRY(rt_read_sized(error, what, fc, RT_SIZE_THROUGH(rt_fc, bias), &own, sizeof own));
  return rt_locate(error, resolve(error, &own, groups, layout, matrix), what);
}
