/* The formats that have fast kernels. Each is built for every fast row of tiles.h, into a module of
 * its own. The first match wins, and a matrix that matches none takes the general kernel. */
#ifndef RUNTIME_TABLES_FAST_FORMATS_H
#define RUNTIME_TABLES_FAST_FORMATS_H

#include "onnx-to-hip/runtime.h"

/* The kernel looks the type up as it runs, which costs a few instructions a block. */
#define RT_TYPE_ANY (-1)

/* Types are rt_types without their prefix. CMake reads the names from here. */
// clang-format off
#define RT_INTEGER_FORMATS(X)                                                                      \
  /* name           bits codes         activations scales        zero points */                    \
  X(int4,           4,   NONE,         FLOAT16,    FLOAT16,      NONE)                             \
  X(int4_packed_zp, 4,   NONE,         FLOAT16,    FLOAT16,      UINT8)                            \
  X(int4_float_zp,  4,   NONE,         FLOAT16,    FLOAT16,      FLOAT16)                          \
  X(int4_mixed,     4,   NONE,         FLOAT16,    ANY,          ANY)                              \
  X(int4_bf16,      4,   NONE,         BFLOAT16,   ANY,          ANY)                              \
  X(int8,           8,   NONE,         FLOAT16,    ANY,          ANY)                              \
  X(int8_bf16,      8,   NONE,         BFLOAT16,   ANY,          ANY)

#define RT_FP4_FORMATS(X)                                                                          \
  X(mxfp4,          4,   FLOAT4E2M1,   FLOAT16,    FLOAT8E8M0,   NONE)                             \
  X(mxfp4_bf16,     4,   FLOAT4E2M1,   BFLOAT16,   FLOAT8E8M0,   NONE)                             \
  X(nvfp4,          4,   FLOAT4E2M1,   FLOAT16,    FLOAT8E4M3FN, NONE)                             \
  X(nvfp4_bf16,     4,   FLOAT4E2M1,   BFLOAT16,   FLOAT8E4M3FN, NONE)

#define RT_FP8_FORMATS(X)                                                                          \
  X(fp8,            8,   FLOAT8E4M3FN, FLOAT16,    ANY,          NONE)                             \
  X(fp8_bf16,       8,   FLOAT8E4M3FN, BFLOAT16,   ANY,          NONE)
// clang-format on

/* Those that this build has. */
#define RT_IF_0(...)
#define RT_IF_1(...) __VA_ARGS__
#define RT_PASTE_NOW(a, b) a##b
#define RT_PASTE(a, b) RT_PASTE_NOW(a, b)
#define RT_FORMATS(X)                                                                              \
  RT_INTEGER_FORMATS(X)                                                                            \
  RT_PASTE(RT_IF_, RT_WITH_FP4)(RT_FP4_FORMATS(X)) RT_PASTE(RT_IF_, RT_WITH_FP8)(RT_FP8_FORMATS(X))

#define RT_FORMAT_TYPES(codes, activations, scales, zero_points)                                   \
  RT_TYPE_##codes, RT_TYPE_##activations, RT_TYPE_##scales, RT_TYPE_##zero_points

#endif
