#ifndef RUNTIME_PLATFORM_ENTROPY_H
#define RUNTIME_PLATFORM_ENTROPY_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/random.h>

/* At most 256 bytes, which nobody can guess. */
static inline bool rt_fill_with_entropy(void *bytes, size_t count) {
  return getentropy(bytes, count) == 0;
}

#endif
