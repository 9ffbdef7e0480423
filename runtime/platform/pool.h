/* Threads that stay alive between jobs. One thread at a time may use a pool. */
#ifndef RUNTIME_PLATFORM_POOL_H
#define RUNTIME_PLATFORM_POOL_H

#include <stdint.h>

#include "base/error.h"

typedef struct rt_pool rt_pool;

/* Claims tasks from a counter in the argument until none is left. Each call gets its own seat. */
typedef void rt_pool_work(void *argument, int32_t seat);

int32_t rt_usable_cores(void);

/* The caller counts as one of the threads. */
rt_status rt_pool_create(int32_t threads, rt_error *error, rt_pool **pool);
void rt_pool_destroy(rt_pool *pool);

/* Calls work here, in seat 0, and in seats up to seats - 1 on those threads that wake in time. */
void rt_pool_run(rt_pool *pool, int32_t seats, rt_pool_work *work, void *argument);

#endif
