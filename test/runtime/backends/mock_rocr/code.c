/* Loads code objects, as far as finding each kernel's descriptor. */
#include <elf.h>
#include <stdio.h>

#include "mock.h"

/* A reader's handle is one of these too, with no agent. */
typedef struct code {
  const char *elf;
  size_t bytes;
  const mock_agent *agent;
} code;

hsa_status_t hsa_code_object_reader_create_from_memory(const void *elf, size_t bytes,
                                                       hsa_code_object_reader_t *reader) {
  code *own = must_allocate(sizeof *own);
  *own = (code){memcpy(must_allocate(bytes), elf, bytes), bytes, NULL};
  reader->handle = handle_of(own);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_create_alt(hsa_profile_t profile,
                                       hsa_default_float_rounding_mode_t rounding,
                                       const char *options, hsa_executable_t *executable) {
  executable->handle = handle_of(must_allocate(sizeof(code)));
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t executable, hsa_agent_t agent,
                                                   hsa_code_object_reader_t reader,
                                                   const char *options,
                                                   hsa_loaded_code_object_t *loaded) {
  code *own = object_of(executable.handle);
  *own = *(const code *)object_of(reader.handle);
  own->agent = object_of(agent.handle);
  char target[2 * NAME_BYTES];
  const int length = snprintf(target, sizeof target, "amdgcn-amd-amdhsa--%s", own->agent->chip);
  const bool is_for_agent = memmem(own->elf, own->bytes, target, (size_t)length);
  return is_for_agent ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS;
}

hsa_status_t hsa_executable_freeze(hsa_executable_t executable, const char *options) {
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_destroy(hsa_executable_t executable) { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_code_object_reader_destroy(hsa_code_object_reader_t reader) {
  return HSA_STATUS_SUCCESS;
}

/* HIP looks only for variables this way, and the kernels have none. */
hsa_status_t hsa_executable_iterate_symbols(hsa_executable_t executable,
                                            hsa_status_t (*visit)(hsa_executable_t,
                                                                  hsa_executable_symbol_t, void *),
                                            void *data) {
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t executable, const char *name,
                                               const hsa_agent_t *agent,
                                               hsa_executable_symbol_t *found) {
  const code *own = object_of(executable.handle);
  const Elf64_Ehdr *header = (const void *)own->elf;
  const Elf64_Shdr *sections = (const void *)(own->elf + header->e_shoff), *table = sections;
  while (table->sh_type != SHT_DYNSYM)
    if (++table == sections + header->e_shnum) give_up("a code object has no symbols");
  const Elf64_Sym *symbols = (const void *)(own->elf + table->sh_offset);
  for (size_t i = 0; i < table->sh_size / sizeof *symbols; i++) {
    const char *own_name = own->elf + sections[table->sh_link].sh_offset + symbols[i].st_name;
    if (strcmp(own_name, name) != 0) continue;
    const Elf64_Shdr *home = &sections[symbols[i].st_shndx];
    mock_kernel *kernel = must_allocate(sizeof *kernel);
    *kernel = (mock_kernel){.name = own_name, .agent = own->agent};
    memcpy(kernel->descriptor, own->elf + home->sh_offset + (symbols[i].st_value - home->sh_addr),
           sizeof kernel->descriptor);
    found->handle = handle_of(kernel);
    return HSA_STATUS_SUCCESS;
  }
  return HSA_STATUS_ERROR_INVALID_SYMBOL_NAME;
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t symbol,
                                            hsa_executable_symbol_info_t attribute, void *value) {
  if (attribute == HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT)
    return ANSWER(value, uint64_t, symbol.handle);
  if (attribute == HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK)
    return ANSWER(value, bool, false);
  give_up("attribute %d of a symbol is not mocked", attribute);
}
