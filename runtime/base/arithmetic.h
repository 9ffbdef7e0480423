/* For sizes that are not negative and have passed the limits, so that nothing here overflows. */
#ifndef RUNTIME_BASE_ARITHMETIC_H
#define RUNTIME_BASE_ARITHMETIC_H

#include <stdint.h>

#include "portable.h"

RT_PORTABLE int64_t rt_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
RT_PORTABLE int64_t rt_round_up(int64_t a, int64_t b) { return rt_ceil_div(a, b) * b; }
RT_PORTABLE int64_t rt_min(int64_t a, int64_t b) { return a < b ? a : b; }
RT_PORTABLE int64_t rt_max(int64_t a, int64_t b) { return a > b ? a : b; }

/* The value becomes the quotient. On a GPU, 64-bit division is a long subroutine. */
RT_PORTABLE int64_t rt_take_remainder(int64_t *value, int64_t divisor) {
  const int64_t whole = *value;
  *value = (whole | divisor) >> 32 ? whole / divisor : (uint32_t)whole / (uint32_t)divisor;
  return whole - *value * divisor;
}

#endif
