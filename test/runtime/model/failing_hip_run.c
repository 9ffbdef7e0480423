/* Makes request number FAILING_ALLOCATION of hip-run fail, and says so if it came to that. */
#include <stdio.h>
#include <stdlib.h>

#include "failing_allocator.h"

__attribute__((constructor)) static void start(void) {
  const char *text = getenv("FAILING_ALLOCATION");
  const long number = text ? strtol(text, NULL, 10) : 0;
  fail_allocations(number, number);
}

__attribute__((destructor)) static void finish(void) {
  stop_failing();
  if (failed_allocations()) fputs("an allocation was made to fail\n", stderr);
}
