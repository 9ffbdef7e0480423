/* Code objects that hold nothing, which is enough for the stand-in of HIP. */
#include "backends/gpu/kernels.h"

#define EMPTY_BUNDLE(...) "__CLANG_OFFLOAD_BUNDLE__",
const char *const rt_gpu_modules[RT_MODULE_COUNT] = {EMPTY_BUNDLE() EMPTY_BUNDLE()
                                                         RT_FORMATS(EMPTY_BUNDLE)};
