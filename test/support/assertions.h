/* Assertions for a C test of one file. They count, and go on after a failure. */
#ifndef TEST_SUPPORT_ASSERTIONS_H
#define TEST_SUPPORT_ASSERTIONS_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "onnx-to-hip/runtime.h"

static rt_context *context;
static int checks, failures;

static inline void check(bool passed, const char *text, int line) {
  checks++;
  if (passed) return;
  failures++;
  fprintf(stderr, "line %d: %s (last error: %s)\n", line, text, rt_context_error(context));
}

#define CHECK(condition) check(condition, #condition, __LINE__)
#define CHECK_FAILS(call, status, words)                                                           \
  CHECK((call) == (status) && strstr(rt_context_error(context), words) != NULL)

/* Returns the program's exit status. */
static inline int report_checks(void) {
  printf("%d checks passed, %d failed\n", checks - failures, failures);
  return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

#endif
