#ifndef HIP_RUN_PROFILE_OUTPUT_H
#define HIP_RUN_PROFILE_OUTPUT_H

#include "core/profile.h"
#include "output_file.h"

/* Prints the calls on standard output, and then their totals by operator. */
bool print_profile(const rt_profile *profile);
/* As Chrome's trace events: end to end, on one track that is named after the device. */
bool stage_trace(output_file *file, const rt_profile *profile, const char *device);

#endif
