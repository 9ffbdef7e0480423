/* A profile as Chrome's trace events, which Perfetto opens. */
#ifndef HIP_RUN_TRACE_H
#define HIP_RUN_TRACE_H

#include "core/profile.h"
#include "output_file.h"

/* The calls lie end to end, on one track that is named after the device. */
bool stage_trace(output_file *file, const rt_profile *profile, const char *device);

#endif
