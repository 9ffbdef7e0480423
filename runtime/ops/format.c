#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/types.h"
#include "core/checks.h"
#include "matrix.h"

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

static bool takes_scales(const rt_weight_format *format, int32_t type) {
  return format->scale_type == RT_TYPE_ANY ? rt_is_float(type) : format->scale_type == type;
}

/* How many of code_type, bits and scale_type a format has, in that order. */
static int32_t likeness(const rt_weight_format *format, const rt_fc *fc) {
  if (format->code_type != fc->code_type) return 0;
  return format->bits != fc->bits ? 1 : 2 + takes_scales(format, fc->scale_type);
}

/* Names the first of those fields that no format has, and what the closest ones have instead. */
static rt_status refuse(rt_error *error, const rt_fc *fc, int32_t closest) {
  char choices[256] = "";
  for (const rt_weight_format *one = rt_weight_formats; one < rt_weight_formats + RT_WEIGHTS_COUNT;
       one++) {
    if (likeness(one, fc) != closest) continue;
    const char bits[] = {(char)('0' + one->bits), '\0'};
    const char *scales = one->scale_type == RT_TYPE_ANY ? "float16, bfloat16 or float32"
                                                        : rt_type_name(one->scale_type);
    const char *own = closest == 0 ? rt_type_name(one->code_type) : closest == 1 ? bits : scales;
    const size_t used = strlen(choices);
    if (!strstr(choices, own))
      snprintf(choices + used, sizeof choices - used, "%s%s", used ? " or " : "", own);
  }
  const char *codes = rt_type_name(fc->code_type);
  if (closest == 0)
    return rt_fail(error, RT_UNSUPPORTED, "code_type is %s, expected %s", codes, choices);
  const rt_status status = fc->code_type == RT_TYPE_NONE ? RT_UNSUPPORTED : RT_INVALID_ARGUMENT;
  if (closest == 1)
    return rt_fail(error, status, "bits is %" PRId32 ", expected %s since code_type is %s",
                   fc->bits, choices, codes);
  return rt_fail(error, fc->scale_type == RT_TYPE_NONE ? RT_INVALID_ARGUMENT : status,
                 "scale_type is %s, expected %s since code_type is %s",
                 rt_type_name(fc->scale_type), choices, codes);
}

static rt_status check_blocks(rt_error *error, const rt_fc *fc, const rt_weight_format *format) {
  if (format->block_size != RT_ANY_BLOCK)
    RT_TRY(check_implied(error, "block_size", fc->block_size, format->block_size, "scale_type",
                         fc->scale_type));
  if (format->block_size > 0) RT_TRY(rt_check_multiple(error, "k", fc->k, format->block_size));
  if (!fc->block_size && (format->square_blocks || rt_span_is_set(fc->block_index)))
    return rt_fail(error, RT_INVALID_ARGUMENT,
                   "block_size is 0, expected a power of two since %s is set",
                   format->square_blocks ? "square_blocks" : "block_index");
  return check_implied(error, "square_blocks", fc->square_blocks, format->square_blocks,
                       "code_type", fc->code_type);
}

static rt_status check_codes(rt_error *error, const rt_fc *fc) {
  const rt_weight_format *format = rt_weight_formats;
  for (const rt_weight_format *one = format; one < rt_weight_formats + RT_WEIGHTS_COUNT; one++)
    if (2 * likeness(one, fc) + (one->square_blocks == fc->square_blocks) >
        2 * likeness(format, fc) + (format->square_blocks == fc->square_blocks))
      format = one;
  if (format->missing_option)
    return rt_fail(error, RT_UNSUPPORTED,
                   "code_type is %s, but this libruntime was built with %s=OFF",
                   rt_type_name(fc->code_type), format->missing_option);
  if (likeness(format, fc) < 3) return refuse(error, fc, likeness(format, fc));

  const bool is_integer = fc->code_type == RT_TYPE_NONE;
  RT_TRY(is_integer ? check_unset(error, "global_scales", fc->global_scales, fc)
                    : check_unset(error, "block_index", fc->block_index, fc));
  if (!is_integer && fc->zp_type != RT_TYPE_NONE)
    return rt_fail(error, RT_INVALID_ARGUMENT, "zp_type is %s, expected none since code_type is %s",
                   rt_type_name(fc->zp_type), rt_type_name(fc->code_type));
  if (fc->zp_type != RT_TYPE_NONE && fc->zp_type != RT_TYPE_UINT8 && !rt_is_float(fc->zp_type))
    return rt_fail(error, RT_UNSUPPORTED,
                   "zp_type is %s, expected none, uint8, float16, bfloat16 or float32",
                   rt_type_name(fc->zp_type));
  return check_blocks(error, fc, format);
}

rt_status rt_check_format(rt_error *error, const rt_fc *fc) {
  RT_TRY(check_codes(error, fc));
  if (fc->bias_type != RT_TYPE_NONE) RT_TRY(rt_check_float(error, "bias_type", fc->bias_type));
  return check_implied(error, "zp_elem_size", fc->zp_elem_size, (int64_t)rt_type_size(fc->zp_type),
                       "zp_type", fc->zp_type);
}
