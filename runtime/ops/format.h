/* The combinations of types and block sizes that an FC may have. docs/c-api.md lists them. */
#ifndef RUNTIME_OPS_FORMAT_H
#define RUNTIME_OPS_FORMAT_H

#include <stdbool.h>

#include "base/error.h"

/* Also refuses a format that this build leaves out. */
rt_status rt_check_format(rt_error *error, const rt_fc *fc);

static inline bool rt_span_is_set(rt_span span) { return span.data || span.bytes; }

#endif
