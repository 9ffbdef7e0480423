/* Conversions for every float type in portable C, shared with the tools. */
#ifndef RUNTIME_BASE_FLOATS_H
#define RUNTIME_BASE_FLOATS_H

#include <math.h>

#include "half.h"
#include "onnx-to-hip/runtime.h"

static inline float rt_bfloat16_to_float(uint16_t bits) {
  return rt_float_from_bits((uint32_t)bits << 16);
}

/* Rounds to nearest, ties to even. */
static inline uint16_t rt_bfloat16_from_float(float value) {
  const uint32_t bits = rt_float_bits(value);
  /* Rounding could carry a NaN into an infinity or a zero. */
  if (isnan(value)) return (uint16_t)(bits >> 16 | 0x0040);
  return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* Moved into a float16's fields, a code is 2^8 times too small, even if it is subnormal. */
static inline float rt_e4m3_to_float(uint8_t code) {
  if ((code & 0x7f) == 0x7f) return NAN;
  return rt_half_to_float((uint16_t)((code & 0x80) << 8 | (code & 0x7f) << 7)) * 0x1p8f;
}

static inline float rt_e8m0_to_float(uint8_t code) {
  if (code == 0xff) return NAN;
  return code ? rt_float_from_bits((uint32_t)code << 23) : 0x1p-127f;
}

static inline float rt_e2m1_to_float(uint8_t code) {
  static const float values[] = {0,     0.5f,  1,  1.5f,  2,  3,  4,  6,
                                 -0.0f, -0.5f, -1, -1.5f, -2, -3, -4, -6};
  return values[code & 15];
}

/* For the float types of a byte or more. */
static inline float rt_load_float(const void *array, int32_t type, int64_t index) {
  if (type == RT_TYPE_FLOAT16) return rt_half_to_float(((const uint16_t *)array)[index]);
  if (type == RT_TYPE_BFLOAT16) return rt_bfloat16_to_float(((const uint16_t *)array)[index]);
  if (type == RT_TYPE_FLOAT32) return ((const float *)array)[index];
  const uint8_t code = ((const uint8_t *)array)[index];
  return type == RT_TYPE_FLOAT8E8M0 ? rt_e8m0_to_float(code) : rt_e4m3_to_float(code);
}

/* For float16, bfloat16 and float32. Sets count elements from the first on. */
static inline void rt_store_floats(void *array, int32_t type, int64_t first, const float *values,
                                   int64_t count) {
  if (type == RT_TYPE_FLOAT32) {
    memcpy((float *)array + first, values, (size_t)count * sizeof *values);
    return;
  }
  uint16_t *to = (uint16_t *)array + first;
  if (type == RT_TYPE_FLOAT16)
    for (int64_t i = 0; i < count; i++) to[i] = rt_half_from_float(values[i]);
  else
    for (int64_t i = 0; i < count; i++) to[i] = rt_bfloat16_from_float(values[i]);
}

#endif
