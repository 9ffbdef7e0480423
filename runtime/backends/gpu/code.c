/* Embeds the modules' code objects. HIP maps them in place, so they start on a page. */
#include "kernels.h"

#define RT_EMBED(name, ...)                                                                        \
  extern const char rt_code_##name[];                                                              \
  __asm__(".pushsection .rodata\n"                                                                 \
          ".balign 4096\n"                                                                         \
          ".globl rt_code_" #name "\n"                                                             \
          ".hidden rt_code_" #name "\n"                                                            \
          "rt_code_" #name ":\n"                                                                   \
          ".incbin \"" RT_GPU_CODE_FOLDER "/" #name ".code\"\n"                                    \
          ".popsection");
RT_EMBED(shared, )
RT_EMBED(ops, )
RT_FORMATS(RT_EMBED)

#define RT_ADDRESS(name, ...) rt_code_##name,
const char *const rt_gpu_modules[RT_MODULE_COUNT] = {rt_code_shared, rt_code_ops,
                                                     RT_FORMATS(RT_ADDRESS)};
