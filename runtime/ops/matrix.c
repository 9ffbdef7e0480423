#include "matrix.h"

#include <inttypes.h>
#include <stdbool.h>

#include "base/arithmetic.h"
#include "base/sized_struct.h"
#include "base/types.h"
#include "core/checks.h"
#include "format.h"
#include "onnx-to-hip/limits.h"

enum {
  SMALLEST_BLOCK = 16,
  WHOLE_ROW_SHIFT = 20, /* Sends every column to block 0. */
};

static_assert(RT_MAX_MATRIX_SIDE <= 1 << WHOLE_ROW_SHIFT, "a row has just one block");
static_assert(RT_MAX_MATRIX_WEIGHTS <= INT64_MAX / RT_MAX_EXPERTS / sizeof(float),
              "within the limits, no tensor's size overflows");

static int64_t codes_per_byte(const rt_fc *fc) { return 8 / fc->bits; }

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
  return padded ? RT_OK : rt_check_multiple(error, "k", fc->k, codes_per_byte(fc));
}

static void set_zero_point_layout(const rt_fc *fc, rt_matrix *matrix) {
  if (fc->zp_type == RT_TYPE_UINT8) {
    /* Block-wise, each row is padded to a byte. Per row, neighboring rows share one. */
    matrix->zp_pitch =
        fc->block_size ? (int32_t)rt_round_up(matrix->blocks, codes_per_byte(fc)) : 1;
    matrix->zp_stride = rt_ceil_div(fc->n * matrix->zp_pitch, codes_per_byte(fc));
  } else if (fc->zp_type != RT_TYPE_NONE) {
    matrix->zp_pitch = matrix->blocks;
    matrix->zp_stride = fc->n * matrix->zp_pitch * fc->zp_elem_size;
  }
}

static rt_matrix lay_out(const rt_fc *fc, rt_row_layout layout) {
  const int64_t blocks = fc->block_size ? rt_ceil_div(fc->k, fc->block_size) : 1;
  const int32_t block_shift =
      fc->block_size ? __builtin_ctzll((uint64_t)fc->block_size) : WHOLE_ROW_SHIFT;
  const int64_t row_codes = layout == RT_ROWS_PADDED ? blocks * fc->block_size : fc->k;
  const int64_t row_bytes = row_codes / codes_per_byte(fc);
  const int64_t scale_rows = fc->square_blocks ? rt_ceil_div(fc->n, fc->block_size) : fc->n;
  rt_matrix matrix = {
      .weights = fc->weights.data,
      .scales = fc->scales.data,
      .zero_points = fc->zero_points.data,
      .bias = fc->bias.data,
      .global_scales = fc->global_scales.data,
      .block_index = fc->block_index.data,
      .weight_stride = fc->n * row_bytes,
      .scale_stride = rt_bytes_of(fc->scale_type, scale_rows * blocks),
      .n = (int32_t)fc->n,
      .k = (int32_t)fc->k,
      .bits = fc->bits,
      .row_bytes = (int32_t)row_bytes,
      .blocks = (int32_t)blocks,
      .block_shift = block_shift,
      .scale_row_shift = fc->square_blocks ? block_shift : 0,
      .code_type = fc->code_type,
      .scale_type = fc->scale_type,
      .zp_type = fc->zp_type,
      .bias_type = fc->bias_type,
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
  *matrix = lay_out(fc, layout);
  RT_TRY(rt_check_range(error, "n times k", matrix->weight_stride * codes_per_byte(fc), 1,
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
