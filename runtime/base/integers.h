/* Elements of int32 and int64 arrays. */
#ifndef RUNTIME_BASE_INTEGERS_H
#define RUNTIME_BASE_INTEGERS_H

#include <stdbool.h>

#include "onnx-to-hip/runtime.h"
#include "portable.h"

RT_PORTABLE bool rt_is_integer(int32_t type) {
  return type == RT_TYPE_INT32 || type == RT_TYPE_INT64;
}

RT_PORTABLE int64_t rt_load_integer(const void *array, int32_t type, int64_t index) {
  return type == RT_TYPE_INT32 ? ((const int32_t *)array)[index] : ((const int64_t *)array)[index];
}

/* An int32 takes the low bits. */
RT_PORTABLE void rt_store_integer(void *array, int32_t type, int64_t index, int64_t value) {
  if (type == RT_TYPE_INT32)
    ((int32_t *)array)[index] = (int32_t)value;
  else
    ((int64_t *)array)[index] = value;
}

#endif
