/* Conversions for every float type in portable C, shared with the tools. */
#ifndef RUNTIME_BASE_FLOATS_H
#define RUNTIME_BASE_FLOATS_H

#include <stddef.h>

#include "half.h"
#include "onnx-to-hip/runtime.h"

RT_PORTABLE float rt_bfloat16_to_float(uint16_t bits) {
  return rt_float_from_bits((uint32_t)bits << 16);
}

/* Rounds to nearest, ties to even. */
RT_PORTABLE uint16_t rt_bfloat16_from_float(float value) {
  const uint32_t bits = rt_float_bits(value);
  /* Rounding could carry a NaN into an infinity or a zero. */
  if ((bits & 0x7fffffff) > 0x7f800000) return (uint16_t)(bits >> 16 | 0x0040);
  return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* Moved into a float16's fields, a code is 2^8 times too small, even if it is subnormal. */
RT_PORTABLE float rt_e4m3_to_float(uint8_t code) {
  if ((code & 0x7f) == 0x7f) return rt_half_to_float(RT_HALF_NAN);
  return rt_half_to_float((uint16_t)((code & 0x80) << 8 | (code & 0x7f) << 7)) * 0x1p8f;
}

RT_PORTABLE float rt_e8m0_to_float(uint8_t code) {
  if (code == 0xff) return rt_half_to_float(RT_HALF_NAN);
  return code ? rt_float_from_bits((uint32_t)code << 23) : 0x1p-127f;
}

RT_PORTABLE float rt_e2m1_to_float(uint8_t code) {
  return rt_half_to_float((uint16_t)((code & 8) << 12 | (code & 7) << 9)) * 0x1p14f;
}

/* For the float types of a byte or more. */
RT_PORTABLE float rt_load_float(const void *array, int32_t type, int64_t index) {
  if (type == RT_TYPE_FLOAT16) return rt_half_to_float(((const uint16_t *)array)[index]);
  if (type == RT_TYPE_BFLOAT16) return rt_bfloat16_to_float(((const uint16_t *)array)[index]);
  if (type == RT_TYPE_FLOAT32) return ((const float *)array)[index];
  const uint8_t code = ((const uint8_t *)array)[index];
  return type == RT_TYPE_FLOAT8E8M0 ? rt_e8m0_to_float(code) : rt_e4m3_to_float(code);
}

/* For float16, bfloat16 and float32. Sets count elements from the first on. */
RT_PORTABLE void rt_store_floats(void *array, int32_t type, int64_t first, const float *values,
                                 int64_t count) {
  if (type == RT_TYPE_FLOAT32) {
    __builtin_memcpy((float *)array + first, values, (size_t)count * sizeof *values);
    return;
  }
  uint16_t *to = (uint16_t *)array + first;
  if (type == RT_TYPE_FLOAT16)
    for (int64_t i = 0; i < count; i++) to[i] = rt_half_from_float(values[i]);
  else
    for (int64_t i = 0; i < count; i++) to[i] = rt_bfloat16_from_float(values[i]);
}

#endif
