#include "fiber.h"

#include <sanitizer/common_interface_defs.h>

/* Absent unless AddressSanitizer is in the program. */
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

enum { SAVED_REGISTERS = 6 };

__attribute__((visibility("hidden"))) void fiber_swap(void **save, void *restore);
__attribute__((visibility("hidden"))) void fiber_entry(void);

__asm__(".pushsection .text\n"
        "fiber_swap:\n"
        "  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "  mov %rsp, (%rdi)\n"
        "  mov %rsi, %rsp\n"
        "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "  ret\n"
        "fiber_entry:\n"
        "  mov %rbp, %rdi\n"
        "  xor %ebp, %ebp\n"
        "  call fiber_begin\n"
        ".popsection");

static _Thread_local fiber *leaving;

/* Also learns the bounds of the thread's own stack, for the way back. */
static void arrive(void *fake_stack) {
  if (__sanitizer_finish_switch_fiber)
    __sanitizer_finish_switch_fiber(fake_stack, &leaving->stack, &leaving->stack_bytes);
}

__attribute__((used, visibility("hidden"))) void fiber_begin(void (*body)(void)) {
  arrive(NULL);
  body();
}

fiber fiber_create(void (*body)(void), void *stack, size_t stack_bytes) {
  /* What fiber_swap pops: its registers, of which rbp comes last, and then where it returns to. */
  void (**frame)(void) = (void (**)(void))((char *)stack + stack_bytes) - (SAVED_REGISTERS + 1);
  frame[SAVED_REGISTERS - 1] = body;
  frame[SAVED_REGISTERS] = fiber_entry;
  return (fiber){(void *)frame, stack, stack_bytes};
}

void fiber_switch(fiber *from, const fiber *to) {
  void *fake_stack = NULL;
  if (__sanitizer_start_switch_fiber) {
    leaving = from;
    __sanitizer_start_switch_fiber(&fake_stack, to->stack, to->stack_bytes);
  }
  fiber_swap(&from->stack_pointer, to->stack_pointer);
  arrive(fake_stack);
}
