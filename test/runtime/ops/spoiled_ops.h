/* For a test of one file that spoils valid calls of calls.def. On the CPU back end, any memory is
 * device memory. */
#ifndef TEST_RUNTIME_OPS_SPOILED_OPS_H
#define TEST_RUNTIME_OPS_SPOILED_OPS_H

#include <math.h>

#include "assertions.h"
#include "core/context.h"
#include "onnx-to-hip/limits.h"

enum { HALF = RT_TYPE_FLOAT16, INT32 = RT_TYPE_INT32, ROOM = 512 };
enum { INVALID = RT_INVALID_ARGUMENT, UNSUPPORTED = RT_UNSUPPORTED };

static _Alignas(64) char zeros[ROOM], out[3][ROOM];

static inline bool wrote_output(void) {
  bool wrote = false;
  for (int i = 0; i < ROOM; i++) wrote |= out[0][i] != 1 || out[1][i] != 1 || out[2][i] != 1;
  memset(out, 1, sizeof out);
  return wrote;
}

/* Spoils a valid call, whose arguments are a. */
#define REFUSED(op, change, status, words)                                                         \
  do {                                                                                             \
    rt_##op##_args a = op;                                                                         \
    (change);                                                                                      \
    CHECK_FAILS(rt_op_##op(context, &a), (rt_status)(status), words);                              \
    CHECK(!wrote_output());                                                                        \
  } while (0)

#define TEST_ENTRY(op)                                                                             \
  do {                                                                                             \
    CHECK(rt_op_##op(context, &(op)) == RT_OK && wrote_output());                                  \
    context->dry_run = true;                                                                       \
    CHECK(rt_op_##op(context, &(op)) == RT_OK && !wrote_output());                                 \
    context->dry_run = false;                                                                      \
    CHECK(rt_op_##op(NULL, &(op)) == RT_INVALID_ARGUMENT);                                         \
    CHECK_FAILS(rt_op_##op(context, NULL), RT_INVALID_ARGUMENT, "rt_" #op "_args is NULL");        \
    REFUSED(op, a.struct_size = 16, INVALID, "rt_" #op "_args has struct_size");                   \
    REFUSED(op, a.output = NULL, INVALID, "node: output is NULL");                                 \
    REFUSED(op, a.output = out[0] + 1, INVALID, "expected a multiple of");                         \
  } while (0)

static inline void open_cpu(void) {
  const rt_context_options options = {.struct_size = sizeof options, .backend = "cpu"};
  if (rt_context_create(&options, &context) != RT_OK) exit(EXIT_FAILURE);
  wrote_output();
}

#endif
