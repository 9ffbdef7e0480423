/* Facts about rt_type, shared with the tools. */
#ifndef RUNTIME_BASE_TYPES_H
#define RUNTIME_BASE_TYPES_H

#include <stdbool.h>
#include <stddef.h>

#include "integers.h"

#define RT_TYPES(X)                                                                                \
  X(RT_TYPE_NONE, "none", 0)                                                                       \
  X(RT_TYPE_FLOAT32, "float32", 4)                                                                 \
  X(RT_TYPE_UINT8, "uint8", 1)                                                                     \
  X(RT_TYPE_INT32, "int32", 4)                                                                     \
  X(RT_TYPE_INT64, "int64", 8)                                                                     \
  X(RT_TYPE_BOOL, "bool", 1)                                                                       \
  X(RT_TYPE_FLOAT16, "float16", 2)                                                                 \
  X(RT_TYPE_BFLOAT16, "bfloat16", 2)                                                               \
  X(RT_TYPE_FLOAT8E4M3FN, "float8e4m3fn", 1)                                                       \
  X(RT_TYPE_FLOAT4E2M1, "float4e2m1", 0)                                                           \
  X(RT_TYPE_FLOAT8E8M0, "float8e8m0", 1)

static inline const char *rt_type_name(int32_t type) {
#define RT_NAME_IF(value, name, size)                                                              \
  if (type == (value)) return name;
  RT_TYPES(RT_NAME_IF)
#undef RT_NAME_IF
  return "an unknown type";
}

/* 0 for none, for an unknown type, and for one that is smaller than a byte. */
RT_PORTABLE size_t rt_type_size(int32_t type) {
#define RT_SIZE_IF(value, name, size)                                                              \
  if (type == (value)) return size;
  RT_TYPES(RT_SIZE_IF)
#undef RT_SIZE_IF
  return 0;
}

/* The types that activations may have. */
RT_PORTABLE bool rt_is_float(int32_t type) {
  return type == RT_TYPE_FLOAT16 || type == RT_TYPE_BFLOAT16 || type == RT_TYPE_FLOAT32;
}

/* The bytes of an array, which is also the offset of its element number count. */
RT_PORTABLE int64_t rt_bytes_of(int32_t type, int64_t count) {
  return count * (int64_t)rt_type_size(type);
}

#endif
