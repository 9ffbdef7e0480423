/* Takes the place of the C library's allocator and of pthread_create, for all of a program's
 * libraries. Only the thread that calls these functions is affected. */
#ifndef TEST_RUNTIME_MODEL_FAILING_ALLOCATOR_H
#define TEST_RUNTIME_MODEL_FAILING_ALLOCATOR_H

/* From now on, requests number first to last fail, counted from 1. Blocks are tracked. */
void fail_allocations(long first, long last);
long failed_allocations(void);
/* Returns how many tracked blocks were never freed. */
int stop_failing(void);

#endif
