/* For sizes that are not negative and have passed the limits, so that nothing here overflows. */
#ifndef RUNTIME_BASE_ARITHMETIC_H
#define RUNTIME_BASE_ARITHMETIC_H

#include <stdint.h>

static inline int64_t rt_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t rt_round_up(int64_t a, int64_t b) { return rt_ceil_div(a, b) * b; }
static inline int64_t rt_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t rt_max(int64_t a, int64_t b) { return a > b ? a : b; }

#endif
