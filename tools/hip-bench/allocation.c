#include "allocation.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 1 << 21 };

static _Noreturn void die(const char *message) {
  fprintf(stderr, "%s: %s\n", program_invocation_short_name, message);
  exit(1);
}

void require(rt_context *context, rt_status status) {
  if (status != RT_OK) die(rt_context_error(context));
}

void *allocate(size_t bytes) {
  char *memory = calloc(bytes ? bytes : 1, 1);
  if (!memory) die("out of host memory");
  /* Faulting in small pages would take longer than filling them. */
  const size_t lead = -(uintptr_t)memory % HUGE_PAGE;
  if (bytes >= lead + HUGE_PAGE) madvise(memory + lead, bytes - lead, MADV_HUGEPAGE);
  return memory;
}

void *upload(rt_context *context, const void *host, uint64_t bytes) {
  void *device = NULL;
  require(context, rt_device_alloc(context, bytes, &device));
  require(context, rt_copy_to_device(context, device, host, bytes));
  return device;
}
