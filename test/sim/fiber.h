/* Stacks that take turns on one thread. swapcontext would do, but it makes a system call at every
 * switch, and AddressSanitizer forgets a stack's bounds checks across it. */
#ifndef SIM_FIBER_H
#define SIM_FIBER_H

#include <stddef.h>

/* A zeroed one stands for the thread's own stack. */
typedef struct fiber {
  void *stack_pointer;
  const void *stack;
  size_t stack_bytes;
} fiber;

/* The body never returns; a fiber that is done is just not resumed. */
fiber fiber_create(void (*body)(void), void *stack, size_t stack_bytes);
void fiber_switch(fiber *from, const fiber *to);

#endif
