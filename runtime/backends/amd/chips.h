/* The chips of targets.def, and the code that each one runs. */
#ifndef RUNTIME_BACKENDS_AMD_CHIPS_H
#define RUNTIME_BACKENDS_AMD_CHIPS_H

#include "backends/gpu/kernels.h"

typedef struct rt_chip {
  const char *name, *code;
  int32_t family, elf_number, flops;
  bool flushes_subnormals, integrated;
} rt_chip;

/* NULL if the table has none of this name. */
const rt_chip *rt_find_chip(const char *name);
/* The first of its modules: its own if those were built, or else those it shares, or else NULL. */
const rt_module_code *rt_find_modules(const rt_chip *chip);
/* A copy of another chip's code object that says it is for this one. NULL without memory. */
void *rt_relabel(const rt_module_code *module, const rt_chip *chip);

#endif
