/* Reading a caller's FC. */
#ifndef RUNTIME_OPS_MATRIX_H
#define RUNTIME_OPS_MATRIX_H

#include "base/error.h"
#include "tables/formats.h"

static inline bool rt_span_is_set(rt_span span) { return span.data || span.bytes; }

/* Holds an FC against formats.def. Also refuses a format that this build leaves out. */
rt_status rt_check_format(rt_error *error, const rt_fc *fc);

/* Checks a caller's FC, works out its strides, and holds each tensor's size against them.
 * Groups must be within RT_MAX_EXPERTS. */
rt_status rt_read_matrix(rt_error *error, const char *what, const rt_fc *fc, int64_t groups,
                         rt_row_layout layout, rt_matrix *matrix);

#endif
