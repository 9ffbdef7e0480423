#include "numbers.h"

#include <math.h>

#include "base/half.h"
#include "onnx-to-hip/runtime.h"

enum { E4M3_NAN = 0x7F, E4M3_SIGN = 0x80, E8M0_NAN = 0xFF, E8M0_BIAS = 127 };

double tolerance_of(int32_t type) {
  if (type == RT_TYPE_FLOAT32) return 1e-4;
  return type == RT_TYPE_BFLOAT16 ? 3e-2 : 4e-3;
}

static double from_e4m3(uint8_t code) {
  if ((code & E4M3_NAN) == E4M3_NAN) return NAN;
  const int exponent = code >> 3 & 15, mantissa = code & 7;
  const double size = exponent ? (8 + mantissa) * 0x1p-10 * (1 << exponent) : mantissa * 0x1p-9;
  return code & E4M3_SIGN ? -size : size;
}

static uint8_t to_e4m3(double value) {
  if (isnan(value)) return E4M3_NAN;
  const double size = fmin(fabs(value), 448);
  const int exponent = ilogb(fmax(size, 0x1p-6));
  const int code = (exponent + 6) * 8 + (int)rint(ldexp(size, 3 - exponent));
  return (uint8_t)(code | (signbit(value) ? E4M3_SIGN : 0));
}

static uint8_t to_e8m0(double value) {
  if (isnan(value)) return E8M0_NAN;
  return (uint8_t)(ilogb(fmin(fmax(fabs(value) * 4 / 3, 0x1p-127), 0x1p127)) + E8M0_BIAS);
}

static uint16_t to_bfloat16(float value) {
  const uint32_t bits = rt_float_bits(value);
  return isnan(value) ? 0x7FC0 : (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

double load_number(int32_t type, const void *tensor, int64_t index) {
  const uint8_t *bytes = tensor;
  switch (type) {
  case RT_TYPE_FLOAT32:
    return ((const float *)tensor)[index];
  case RT_TYPE_FLOAT16:
    return rt_half_to_float(((const uint16_t *)tensor)[index]);
  case RT_TYPE_BFLOAT16:
    return rt_float_from_bits((uint32_t)((const uint16_t *)tensor)[index] << 16);
  case RT_TYPE_FLOAT8E4M3FN:
    return from_e4m3(bytes[index]);
  default:
    return bytes[index] == E8M0_NAN ? NAN : ldexp(1, bytes[index] - E8M0_BIAS);
  }
}

void store_number(int32_t type, void *tensor, int64_t index, double value) {
  if (type == RT_TYPE_FLOAT32)
    ((float *)tensor)[index] = (float)value;
  else if (type == RT_TYPE_FLOAT16)
    ((uint16_t *)tensor)[index] = rt_half_from_float((float)value);
  else if (type == RT_TYPE_BFLOAT16)
    ((uint16_t *)tensor)[index] = to_bfloat16((float)value);
  else
    ((uint8_t *)tensor)[index] = type == RT_TYPE_FLOAT8E4M3FN ? to_e4m3(value) : to_e8m0(value);
}

double row_error(int32_t type, const void *found, const double *expected, int64_t n) {
  double squared_error = 0, squared_norm = 0;
  for (int64_t i = 0; i < n; i++) {
    const double value = load_number(type, found, i);
    if (isnan(value) && isnan(expected[i])) continue;
    squared_error += (value - expected[i]) * (value - expected[i]);
    squared_norm += expected[i] * expected[i];
  }
  if (isnan(squared_error)) return INFINITY;
  return squared_error == 0 ? 0 : sqrt(squared_error / squared_norm);
}
