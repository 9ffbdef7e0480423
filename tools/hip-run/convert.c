#include "convert.h"

#include <math.h>

#include "half.h"
#include "types.h"

npy_element stored_element(int32_t type) {
  const int size = type == RT_TYPE_BFLOAT16 ? 4 : (int)rt_type_size(type);
  if (type == RT_TYPE_UINT8) return (npy_element){.kind = 'u', .size = size};
  if (type == RT_TYPE_INT32 || type == RT_TYPE_INT64)
    return (npy_element){.kind = 'i', .size = size};
  return (npy_element){.kind = 'f', .size = size};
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
  const uint32_t bits = rt_float_bits(round_to_odd(value));
  return isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static bool fits(int64_t value, int32_t type) {
  if (type == RT_TYPE_UINT8) return value >= 0 && value <= UINT8_MAX;
  return type == RT_TYPE_INT64 || (value >= INT32_MIN && value <= INT32_MAX);
}

bool convert_element(npy_element element, const uint8_t *from, int32_t type, uint8_t *to) {
  const bool top_bit = from[element.big_endian ? 0 : element.size - 1] & 0x80;
  uint64_t bits = element.kind == 'i' && top_bit ? UINT64_MAX : 0;
  for (int i = 0; i < element.size; i++)
    bits = bits << 8 | from[element.big_endian ? i : element.size - 1 - i];
  if (element.kind == 'f')
    bits = float_bits(float_value(bits, element.size), type);
  else if ((element.kind == 'u' && bits > INT64_MAX) || !fits((int64_t)bits, type))
    return false;
  memcpy(to, &bits, rt_type_size(type));
  return true;
}
