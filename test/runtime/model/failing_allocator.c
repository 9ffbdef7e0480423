#include "failing_allocator.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

/* The loader allocates before a sanitizer has started. */
#define UNSANITIZED __attribute__((no_sanitize("address", "undefined")))

typedef int thread_starter(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

/* A sanitizer's function if there is one, and else glibc's. */
// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses)
#define DECLARE_REAL(result, name, ...)                                                            \
  result __libc_##name(__VA_ARGS__);                                                               \
  __attribute__((weak)) result __interceptor_##name(__VA_ARGS__);
#define REAL(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)
DECLARE_REAL(void *, malloc, size_t)
DECLARE_REAL(void *, calloc, size_t, size_t)
DECLARE_REAL(void *, realloc, void *, size_t)
DECLARE_REAL(void *, memalign, size_t, size_t)
DECLARE_REAL(void, free, void *)
__attribute__((weak)) thread_starter __interceptor_pthread_create;
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

enum { MOST_BLOCKS = 1024 };

static _Thread_local struct {
  long requests, first, last, failures;
  void *blocks[MOST_BLOCKS];
  int block_count;
} state;

void fail_allocations(long first, long last) {
  state.requests = state.failures = state.block_count = 0;
  state.first = first;
  state.last = last;
}

long failed_allocations(void) { return state.failures; }

int stop_failing(void) {
  state.first = 0;
  return state.block_count;
}

UNSANITIZED static bool fails(void) {
  if (!state.first) return false;
  state.requests++;
  if (state.requests < state.first || state.requests > state.last) return false;
  state.failures++;
  errno = ENOMEM;
  return true;
}

UNSANITIZED static void *track(void *block) {
  if (!block || !state.first) return block;
  if (state.block_count == MOST_BLOCKS) abort();
  return state.blocks[state.block_count++] = block;
}

UNSANITIZED static void *forget(void *block) {
  for (int i = 0; i < state.block_count; i++)
    if (state.blocks[i] == block) state.blocks[i] = state.blocks[--state.block_count];
  return block;
}

UNSANITIZED void *malloc(size_t size) { return fails() ? NULL : track(REAL(malloc)(size)); }

UNSANITIZED void *calloc(size_t count, size_t size) {
  return fails() ? NULL : track(REAL(calloc)(count, size));
}

UNSANITIZED void *realloc(void *block, size_t size) {
  return fails() ? NULL : track(REAL(realloc)(forget(block), size));
}

UNSANITIZED int posix_memalign(void **block, size_t alignment, size_t size) {
  void *made = fails() ? NULL : track(REAL(memalign)(alignment, size));
  if (made) *block = made;
  return made ? 0 : ENOMEM;
}

UNSANITIZED void free(void *block) { REAL(free)(forget(block)); }

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *),
                   void *argument) {
  if (fails()) return EAGAIN;
  /* glibc keeps a thread's memory for the next one, which would look like a leak. */
  const long first = state.first;
  state.first = 0;
  thread_starter *real = __interceptor_pthread_create;
  if (!real) *(void **)&real = dlsym(RTLD_NEXT, "pthread_create");
  const int failure = real(thread, attributes, routine, argument);
  state.first = first;
  return failure;
}
