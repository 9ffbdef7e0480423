/* Embeds the code objects that the build lists. HIP maps them in place, so they start on a page. */
#include "kernels.h"

#define MODULE(target, name)                                                                       \
  extern const char rt_##target##_##name[], rt_##target##_##name##_end[];                          \
  __asm__(".pushsection .rodata\n"                                                                 \
          ".balign 4096\n"                                                                         \
          "rt_" #target "_" #name ":\n"                                                            \
          ".incbin \"" RT_GPU_CODE_FOLDER "/" #target "-" #name ".code\"\n"                        \
          "rt_" #target "_" #name "_end:\n"                                                        \
          ".popsection");
#include "modules.def"
#undef MODULE

#define MODULE(target, name) {#target, rt_##target##_##name, rt_##target##_##name##_end},
const rt_module_code rt_gpu_modules[] = {
#include "modules.def"
    {0}};
