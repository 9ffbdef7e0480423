#include "format.h"

#include <inttypes.h>

#include "base/types.h"
#include "core/checks.h"

enum { MXFP4_BLOCK = 32, NVFP4_BLOCK = 16 };

/* For a field that another one's type decides. */
static rt_status check_implied(rt_error *error, const char *what, int64_t found, int64_t expected,
                               const char *cause, int32_t type) {
  if (found == expected) return RT_OK;
  return rt_fail(error, RT_INVALID_ARGUMENT,
                 "%s is %" PRId64 ", expected %" PRId64 " since %s is %s", what, found, expected,
                 cause, rt_type_name(type));
}

static rt_status check_unset(rt_error *error, const char *what, rt_span tensor, const rt_fc *fc) {
  if (!rt_span_is_set(tensor)) return RT_OK;
  return rt_fail(error, RT_INVALID_ARGUMENT, "%s is set, expected none since code_type is %s", what,
                 rt_type_name(fc->code_type));
}

static rt_status check_integers(rt_error *error, const rt_fc *fc) {
  if (fc->bits != 2 && fc->bits != 4 && fc->bits != 8)
    return rt_fail(error, RT_UNSUPPORTED, "bits is %" PRId32 ", expected 2, 4 or 8", fc->bits);
  RT_TRY(rt_check_float(error, "scale_type", fc->scale_type));
  if (fc->zp_type != RT_TYPE_NONE && fc->zp_type != RT_TYPE_UINT8 && !rt_is_float(fc->zp_type))
    return rt_fail(error, RT_UNSUPPORTED,
                   "zp_type is %s, expected none, uint8, float16, bfloat16 or float32",
                   rt_type_name(fc->zp_type));
  RT_TRY(check_implied(error, "square_blocks", fc->square_blocks, 0, "code_type", fc->code_type));
  if (rt_span_is_set(fc->block_index) && !fc->block_size)
    return rt_fail(error, RT_INVALID_ARGUMENT,
                   "block_size is 0, expected a power of two since block_index is set");
  return check_unset(error, "global_scales", fc->global_scales, fc);
}

static rt_status check_float_codes(rt_error *error, const rt_fc *fc, int32_t bits, bool built) {
  if (!built)
    return rt_fail(error, RT_UNSUPPORTED,
                   "code_type is %s, but this libruntime was built with ONNX_TO_HIP_FP%d=OFF",
                   rt_type_name(fc->code_type), bits);
  RT_TRY(check_implied(error, "bits", fc->bits, bits, "code_type", fc->code_type));
  if (fc->zp_type != RT_TYPE_NONE)
    return rt_fail(error, RT_INVALID_ARGUMENT, "zp_type is %s, expected none since code_type is %s",
                   rt_type_name(fc->zp_type), rt_type_name(fc->code_type));
  return check_unset(error, "block_index", fc->block_index, fc);
}

static rt_status check_fp4(rt_error *error, const rt_fc *fc) {
  RT_TRY(check_float_codes(error, fc, 4, RT_WITH_FP4));
  if (fc->scale_type != RT_TYPE_FLOAT8E8M0 && fc->scale_type != RT_TYPE_FLOAT8E4M3FN)
    return rt_fail(error, RT_INVALID_ARGUMENT,
                   "scale_type is %s, expected float8e8m0 or float8e4m3fn since code_type is %s",
                   rt_type_name(fc->scale_type), rt_type_name(fc->code_type));
  const int64_t block = fc->scale_type == RT_TYPE_FLOAT8E8M0 ? MXFP4_BLOCK : NVFP4_BLOCK;
  RT_TRY(check_implied(error, "block_size", fc->block_size, block, "scale_type", fc->scale_type));
  RT_TRY(rt_check_multiple(error, "k", fc->k, block));
  return check_implied(error, "square_blocks", fc->square_blocks, 0, "code_type", fc->code_type);
}

static rt_status check_fp8(rt_error *error, const rt_fc *fc) {
  RT_TRY(check_float_codes(error, fc, 8, RT_WITH_FP8));
  if (fc->block_size) RT_TRY(rt_check_float(error, "scale_type", fc->scale_type));
  if (!fc->block_size && fc->scale_type != RT_TYPE_NONE)
    return rt_fail(error, RT_INVALID_ARGUMENT,
                   "scale_type is %s, expected none since code_type is %s and block_size is 0",
                   rt_type_name(fc->scale_type), rt_type_name(fc->code_type));
  return check_implied(error, "square_blocks", fc->square_blocks, fc->block_size != 0, "scale_type",
                       fc->scale_type);
}

static rt_status check_codes(rt_error *error, const rt_fc *fc) {
  if (fc->code_type == RT_TYPE_NONE) return check_integers(error, fc);
  if (fc->code_type == RT_TYPE_FLOAT4E2M1) return check_fp4(error, fc);
  if (fc->code_type == RT_TYPE_FLOAT8E4M3FN) return check_fp8(error, fc);
  return rt_fail(error, RT_UNSUPPORTED,
                 "code_type is %s, expected none, float4e2m1 or float8e4m3fn",
                 rt_type_name(fc->code_type));
}

rt_status rt_check_format(rt_error *error, const rt_fc *fc) {
  RT_TRY(check_codes(error, fc));
  if (fc->bias_type != RT_TYPE_NONE) RT_TRY(rt_check_float(error, "bias_type", fc->bias_type));
  return check_implied(error, "zp_elem_size", fc->zp_elem_size, (int64_t)rt_type_size(fc->zp_type),
                       "zp_type", fc->zp_type);
}
