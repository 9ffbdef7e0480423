/* Device memory is host memory of exactly the size asked for, so AddressSanitizer sees every stray
 * access, and it starts out as NaNs. */
#include "memory.h"

#include <pthread.h>
#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "backends/gpu/hip_calls.h"

typedef struct block {
  uintptr_t begin, end;
} block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *blocks;

static int compare(const void *left, const void *right) {
  const block *a = left, *b = right;
  return (a->begin >= b->end) - (b->begin >= a->end);
}

/* With the lock. */
static block *block_with(const void *address) {
  block **found =
      (block **)tfind(&(block){(uintptr_t)address, (uintptr_t)address + 1}, &blocks, compare);
  return found ? *found : NULL;
}

int sim_allocate(void **memory, size_t bytes) {
  block *made = malloc(sizeof *made);
  if (!made || posix_memalign(memory, 256, bytes) != 0) {
    free(made);
    return RT_HIP_OUT_OF_MEMORY;
  }
  memset(*memory, 0xFF, bytes);
  *made = (block){(uintptr_t)*memory, (uintptr_t)*memory + (bytes ? bytes : 1)};
  pthread_mutex_lock(&lock);
  if (!tsearch(made, &blocks, compare)) abort();
  pthread_mutex_unlock(&lock);
  return RT_HIP_SUCCESS;
}

int sim_release(void *memory) {
  pthread_mutex_lock(&lock);
  block *own = block_with(memory);
  if (own) tdelete(own, &blocks, compare);
  pthread_mutex_unlock(&lock);
  free(own);
  free(memory);
  return RT_HIP_SUCCESS;
}

bool sim_is_on_device(const void *address) {
  pthread_mutex_lock(&lock);
  const bool found = block_with(address);
  pthread_mutex_unlock(&lock);
  return found;
}
