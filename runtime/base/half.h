/* float16 conversions in portable C, shared with the tools. */
#ifndef RUNTIME_BASE_HALF_H
#define RUNTIME_BASE_HALF_H

#include <stdint.h>

#include "portable.h"

#define RT_HALF_INFINITY 0x7c00
#define RT_HALF_NAN 0x7e00

RT_PORTABLE uint32_t rt_float_bits(float value) {
  uint32_t bits;
  __builtin_memcpy(&bits, &value, sizeof bits);
  return bits;
}

RT_PORTABLE float rt_float_from_bits(uint32_t bits) {
  float value;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

/* Without a branch, so that a loop over it takes vectors. */
RT_PORTABLE float rt_half_to_float(uint16_t half) {
  const uint32_t sign = (uint32_t)(half & 0x8000) << 16;
  const int32_t magnitude = half & 0x7fff;
  const uint32_t rebias = magnitude >= RT_HALF_INFINITY ? 255 - 31 : 127 - 15;
  const uint32_t normal = ((uint32_t)magnitude << 13) + (rebias << 23);
  const uint32_t subnormal = rt_float_bits((float)magnitude * 0x1p-24f); /* A count of 2^-24. */
  const uint32_t is_subnormal = magnitude < 0x0400 ? UINT32_MAX : 0;
  return rt_float_from_bits(sign | (subnormal & is_subnormal) | (normal & ~is_subnormal));
}

/* Rounds to nearest, ties to even. */
RT_PORTABLE uint16_t rt_half_from_float(float value) {
  const uint32_t sign = (rt_float_bits(value) >> 16) & 0x8000;
  const uint32_t magnitude = rt_float_bits(value) & 0x7fffffff;
  if (magnitude > 0x7f800000) return (uint16_t)(sign | RT_HALF_NAN);
  if (magnitude >= rt_float_bits(65520.0f)) return (uint16_t)(sign | RT_HALF_INFINITY);
  if (magnitude < rt_float_bits(0x1p-14f)) {
    /* Floats from 0.5 to 1 are 2^-24 apart, as subnormal halves are, so the addition rounds. */
    const uint32_t steps =
        rt_float_bits(rt_float_from_bits(magnitude) + 0.5f) - rt_float_bits(0.5f);
    return (uint16_t)(sign | steps);
  }
  const uint32_t rounded = magnitude + 0x0fff + ((magnitude >> 13) & 1);
  return (uint16_t)(sign | ((rounded - ((127 - 15) << 23)) >> 13));
}

#endif
