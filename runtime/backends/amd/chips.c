#include "chips.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"

enum { PAGE = 4096, ELF_NUMBER_BITS = 0xFF };

static const rt_chip chips[] = {
#define TARGET(chip, family, code, elf, lds, registers, flops, flushes, integrated, cards)         \
  {#chip, #code, RT_FAMILY_##family, elf, flops, flushes, integrated},
#include "tables/targets.def"
};

const rt_chip *rt_find_chip(const char *name) {
  for (size_t i = 0; i < sizeof chips / sizeof *chips; i++)
    if (strcmp(chips[i].name, name) == 0) return &chips[i];
  return NULL;
}

static const rt_module_code *built_for(const char *target) {
  for (const rt_module_code *first = rt_gpu_modules; first->target; first += RT_MODULE_COUNT)
    if (strcmp(first->target, target) == 0) return first;
  return NULL;
}

const rt_module_code *rt_find_modules(const rt_chip *chip) {
  const rt_module_code *own = built_for(chip->name);
  return own ? own : built_for(chip->code);
}

/* The chip stands in the header, and by name in the notes. Names that share code are as long. */
void *rt_relabel(const rt_module_code *module, const rt_chip *chip) {
  const size_t bytes = (size_t)(module->end - module->begin);
  Elf64_Ehdr *header = aligned_alloc(PAGE, (size_t)rt_round_up((int64_t)bytes, PAGE));
  if (!header) return NULL;
  memcpy(header, module->begin, bytes);
  header->e_flags = (header->e_flags & ~ELF_NUMBER_BITS) | (uint32_t)chip->elf_number;
  char label[32];
  const size_t length = (size_t)snprintf(label, sizeof label, "amdhsa--%s", module->target);
  char *found = memmem(header, bytes, label, length);
  snprintf(label, sizeof label, "amdhsa--%s", chip->name);
  if (found) memcpy(found, label, length);
  return header;
}
