#include "convert.h"

#include <math.h>
#include <string.h>

#include "base/floats.h"
#include "base/types.h"

static bool is_float8(int32_t type) {
  return type == RT_TYPE_FLOAT8E4M3FN || type == RT_TYPE_FLOAT8E8M0;
}

static bool is_foreign_to_numpy(int32_t type) {
  return type == RT_TYPE_BFLOAT16 || is_float8(type);
}

npy_element stored_element(int32_t type) {
  const int size = is_foreign_to_numpy(type) ? 4 : (int)rt_type_size(type);
  if (type == RT_TYPE_BOOL) return (npy_element){.kind = 'b', .size = size};
  if (type == RT_TYPE_UINT8) return (npy_element){.kind = 'u', .size = size};
  if (rt_is_integer(type)) return (npy_element){.kind = 'i', .size = size};
  return (npy_element){.kind = 'f', .size = size};
}

enum { E4M3_NAN = 0x7f, E4M3_SIGN = 0x80, E8M0_NAN = 0xff };

/* Some other code if the value has none. */
static uint8_t float8_code(float value, int32_t type) {
  if (type == RT_TYPE_FLOAT8E8M0)
    return isnan(value) ? E8M0_NAN : rt_float_bits(value) >> 23 & 0xff;
  const uint16_t half = rt_half_from_float(value * 0x1p-8f);
  return isnan(value) ? E4M3_NAN : (half >> 8 & E4M3_SIGN) | (half >> 7 & ~E4M3_SIGN & 0xff);
}

bool is_verbatim(npy_element element, int32_t type) {
  if ((size_t)element.size != rt_type_size(type) || (element.big_endian && element.size > 1))
    return false;
  /* NumPy saves the types of ml_dtypes as raw bytes. */
  if (is_foreign_to_numpy(type))
    return element.kind == 'V' || (element.kind == 'u' && is_float8(type));
  return element.kind == stored_element(type).kind;
}

bool is_convertible(npy_element element, int32_t type) {
  return element.kind != 'V' && (element.kind == 'f') == (stored_element(type).kind == 'f');
}

static double float_value(uint64_t bits, int size) {
  if (size == 2) return rt_half_to_float((uint16_t)bits);
  if (size == 4) return rt_float_from_bits((uint32_t)bits);
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* Of the two nearest floats, the odd one. Rounding that again gives what rounding once would. */
static float round_to_odd(double value) {
  const float nearest = (float)value;
  if (nearest == value || isnan(value)) return nearest;
  const uint32_t toward_zero = rt_float_bits(nearest) - (fabsf(nearest) > fabs(value));
  return rt_float_from_bits(toward_zero | 1);
}

static uint64_t float_bits(double value, int32_t type) {
  if (type == RT_TYPE_FLOAT32) return rt_float_bits((float)value);
  if (type == RT_TYPE_FLOAT16) return rt_half_from_float(round_to_odd(value));
  return rt_bfloat16_from_float(round_to_odd(value));
}

static bool fits(int64_t value, int32_t type) {
  if (type == RT_TYPE_BOOL) return value == 0 || value == 1;
  if (type == RT_TYPE_UINT8) return value >= 0 && value <= UINT8_MAX;
  return type == RT_TYPE_INT64 || (value >= INT32_MIN && value <= INT32_MAX);
}

static uint64_t read_bits(npy_element element, const uint8_t *from) {
  const bool top_bit = from[element.big_endian ? 0 : element.size - 1] & 0x80;
  uint64_t bits = element.kind == 'i' && top_bit ? UINT64_MAX : 0;
  for (int i = 0; i < element.size; i++)
    bits = bits << 8 | from[element.big_endian ? i : element.size - 1 - i];
  return bits;
}

bool convert_element(npy_element element, const uint8_t *from, int32_t type, uint8_t *to) {
  uint64_t bits = read_bits(element, from);
  if (is_float8(type)) {
    const double value = float_value(bits, element.size);
    *to = float8_code((float)value, type);
    return isnan(value) || rt_load_float(to, type, 0) == value;
  }
  if (element.kind == 'f') {
    const double value = float_value(bits, element.size);
    bits = float_bits(value, type);
    memcpy(to, &bits, rt_type_size(type));
    return !isfinite(value) || isfinite(rt_load_float(to, type, 0));
  }
  if ((element.kind == 'u' && bits > INT64_MAX) || !fits((int64_t)bits, type)) return false;
  memcpy(to, &bits, rt_type_size(type));
  return true;
}
