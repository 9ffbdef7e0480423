/* The median of some timings, shared with the tools. */
#ifndef RUNTIME_BASE_MEDIAN_H
#define RUNTIME_BASE_MEDIAN_H

#include <stdint.h>
#include <stdlib.h>

static inline int rt_ascending(const void *left, const void *right) {
  const double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

/* Sorts the values, of which there is at least one. */
static inline double rt_median(double *values, int32_t count) {
  qsort(values, (size_t)count, sizeof *values, rt_ascending);
  return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

#endif
