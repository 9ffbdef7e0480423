#ifndef RUNTIME_PLATFORM_HOST_CLOCK_H
#define RUNTIME_PLATFORM_HOST_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline int64_t rt_host_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline double rt_microseconds_since(int64_t nanoseconds) {
  return (double)(rt_host_nanoseconds() - nanoseconds) / 1e3;
}

#endif
