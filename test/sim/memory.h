/* The simulator's device memory. */
#ifndef TEST_SIM_MEMORY_H
#define TEST_SIM_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

int sim_allocate(void **memory, size_t bytes);
int sim_release(void *memory);
bool sim_is_on_device(const void *address);

#endif
