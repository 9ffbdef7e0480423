/* Elements of int32, int64 and bool arrays. */
#ifndef RUNTIME_BASE_INTEGERS_H
#define RUNTIME_BASE_INTEGERS_H

#include <stdbool.h>

#include "onnx-to-hip/runtime.h"
#include "portable.h"

RT_PORTABLE bool rt_is_integer(int32_t type) {
  return type == RT_TYPE_INT32 || type == RT_TYPE_INT64;
}

RT_PORTABLE int64_t rt_lowest_integer(int32_t type) {
  return type == RT_TYPE_INT64 ? INT64_MIN : type == RT_TYPE_INT32 ? INT32_MIN : 0;
}

RT_PORTABLE int64_t rt_load_integer(const void *array, int32_t type, int64_t index) {
  if (type == RT_TYPE_BOOL) return ((const uint8_t *)array)[index] != 0;
  return type == RT_TYPE_INT32 ? ((const int32_t *)array)[index] : ((const int64_t *)array)[index];
}

/* Up to 8 bits of a stream that starts in a byte's low bits. */
RT_PORTABLE uint32_t rt_load_code(const uint8_t *bytes, int64_t bit, int32_t bits) {
  const uint32_t shift = bit & 7;
  const uint32_t next = shift + bits > 8 ? bytes[(bit >> 3) + 1] : 0;
  return (next << 8 | bytes[bit >> 3]) >> shift & ((1U << bits) - 1);
}

/* An int32 takes the low bits. */
RT_PORTABLE void rt_store_integer(void *array, int32_t type, int64_t index, int64_t value) {
  if (type == RT_TYPE_BOOL)
    ((uint8_t *)array)[index] = value != 0;
  else if (type == RT_TYPE_INT32)
    ((int32_t *)array)[index] = (int32_t)value;
  else
    ((int64_t *)array)[index] = value;
}

#endif
