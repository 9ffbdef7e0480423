/* Code objects that hold nothing, which is enough for the stand-in of HIP. */
#include "backends/gpu/kernels.h"

#define EMPTY_CODE(...) {"gfx1201", "\177ELF", NULL},
const rt_module_code rt_gpu_modules[] = {EMPTY_CODE() EMPTY_CODE() RT_FORMATS(EMPTY_CODE){0}};
