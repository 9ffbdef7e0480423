/* Fuzzes the operators' argument checks. What they accept runs on the cpu back end. */
#include <stdio.h>
#include <stdlib.h>

#include "calls.h"

#define CALL_ROW(name) {#name, call_##name, 0, 0},
static struct {
  const char *name;
  rt_status (*make)(rt_context *context);
  long made, ran;
} calls[] = {FUZZED_CALLS(CALL_ROW)};

enum { CALL_COUNT = sizeof calls / sizeof *calls };

/* One for all calls, since it has to stay usable after any error. */
static rt_context *context;

/* Working memory for a huge call is then refused, as it would be on a small device. */
const char *__asan_default_options(void) { /* NOLINT(bugprone-reserved-identifier) */
  return "allocator_may_return_null=1:max_allocation_size_mb=128";
}

static void finish(void) {
  for (int i = 0; i < CALL_COUNT; i++)
    fprintf(stderr, "stat::%s: %ld of %ld calls ran\n", calls[i].name, calls[i].ran, calls[i].made);
  rt_context_destroy(context);
}

static void start(void) {
  /* One thread makes the coverage of an input repeat. */
  setenv("ONNX_TO_HIP_THREADS", "1", 0);
  const rt_context_options options = {.struct_size = sizeof options, .backend = "cpu"};
  if (rt_context_create(&options, &context) != RT_OK) abort();
  atexit(finish);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (!context) start();
  start_drawing(data, size);
  const int32_t choice = draw_choice(2 * CALL_COUNT), which = choice % CALL_COUNT;
  context->device->batch_invariant = choice >= CALL_COUNT;
  *context->error.message = '\0';
  rt_status status = calls[which].make(context);
  calls[which].made++;
  calls[which].ran += status == RT_OK && !context->dry_run;
  context->dry_run = false;
  if (status == RT_OK) status = rt_context_synchronize(context);
  if (status != RT_OK && !*rt_context_error(context)) abort();
  finish_drawing();
  return 0;
}
