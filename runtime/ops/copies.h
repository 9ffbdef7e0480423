#ifndef RUNTIME_OPS_COPIES_H
#define RUNTIME_OPS_COPIES_H

#include "core/context.h"

/* It starts sooner than the back end's copy, and does not end a stretch of launches. */
rt_status rt_copy_by_kernel(const rt_context *context, void *to, const void *from, size_t bytes);

#endif
