/* Facts about rt_type, shared with the tools. */
#ifndef RUNTIME_TYPES_H
#define RUNTIME_TYPES_H

#include <stddef.h>

#include "onnx-to-hip/runtime.h"

#define RT_TYPES(X)                                                                                \
  X(RT_TYPE_NONE, "none", 0)                                                                       \
  X(RT_TYPE_FLOAT32, "float32", 4)                                                                 \
  X(RT_TYPE_UINT8, "uint8", 1)                                                                     \
  X(RT_TYPE_INT32, "int32", 4)                                                                     \
  X(RT_TYPE_INT64, "int64", 8)                                                                     \
  X(RT_TYPE_FLOAT16, "float16", 2)                                                                 \
  X(RT_TYPE_BFLOAT16, "bfloat16", 2)

static inline const char *rt_type_name(int32_t type) {
#define RT_NAME_IF(value, name, size)                                                              \
  if (type == (value)) return name;
  RT_TYPES(RT_NAME_IF)
#undef RT_NAME_IF
  return "an unknown type";
}

/* 0 for none and for an unknown type. */
static inline size_t rt_type_size(int32_t type) {
#define RT_SIZE_IF(value, name, size)                                                              \
  if (type == (value)) return size;
  RT_TYPES(RT_SIZE_IF)
#undef RT_SIZE_IF
  return 0;
}

#endif
