#include "formats.h"

#include "base/arithmetic.h"
#include "base/types.h"
#include "onnx-to-hip/limits.h"

#define RT_WITH_ALWAYS 1
#define ROW(id, name, label, codes, bits, scales, block, square, option)                           \
  {name,                                                                                           \
   label,                                                                                          \
   RT_TYPE_##codes,                                                                                \
   bits,                                                                                           \
   RT_TYPE_##scales,                                                                               \
   block,                                                                                          \
   square,                                                                                         \
   RT_WITH_##option ? NULL : "ONNX_TO_HIP_" #option},
const rt_weight_format rt_weight_formats[] = {RT_WEIGHT_FORMATS(ROW)};

enum { WHOLE_ROW_SHIFT = 20 }; /* Sends every column to block 0. */
static_assert(RT_MAX_MATRIX_SIDE <= 1 << WHOLE_ROW_SHIFT, "a row has just one block");

static void set_zero_point_layout(const rt_fc *fc, rt_matrix *matrix) {
  if (fc->zp_type == RT_TYPE_UINT8) {
    /* Block-wise, each row is padded to a byte. Per row, neighboring rows share one. */
    matrix->zp_row_bits =
        fc->block_size ? (int32_t)rt_round_up((int64_t)matrix->blocks * fc->bits, 8) : fc->bits;
    matrix->zp_pitch = matrix->zp_row_bits / fc->bits;
    matrix->zp_stride = rt_ceil_div(fc->n * matrix->zp_row_bits, 8);
  } else if (fc->zp_type != RT_TYPE_NONE) {
    matrix->zp_pitch = matrix->blocks;
    matrix->zp_stride = fc->n * matrix->zp_pitch * fc->zp_elem_size;
  }
}

rt_matrix rt_lay_out(const rt_fc *fc, rt_row_layout layout) {
  const int64_t blocks = fc->block_size ? rt_ceil_div(fc->k, fc->block_size) : 1;
  const int32_t block_shift =
      fc->block_size ? __builtin_ctzll((uint64_t)fc->block_size) : WHOLE_ROW_SHIFT;
  const int64_t row_codes = layout == RT_ROWS_PADDED ? blocks * fc->block_size : fc->k;
  const int64_t row_bytes = rt_ceil_div(row_codes * fc->bits, 8);
  const int64_t scale_rows =
      fc->square_blocks ? rt_ceil_div(fc->n, INT64_C(1) << block_shift) : fc->n;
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
