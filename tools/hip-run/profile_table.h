#ifndef HIP_RUN_PROFILE_TABLE_H
#define HIP_RUN_PROFILE_TABLE_H

#include <stdbool.h>

#include "core/profile.h"

/* Prints the calls on standard output, and then their totals by operator. */
bool print_profile(const rt_profile *profile);

#endif
