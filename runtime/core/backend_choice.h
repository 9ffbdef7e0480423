#ifndef RUNTIME_CORE_BACKEND_CHOICE_H
#define RUNTIME_CORE_BACKEND_CHOICE_H

#include "context.h"

/* Gives a new context its back end and device. Only NULL or "auto" tries more than one. */
rt_status rt_open_backend(rt_context *context, const char *name, int32_t device);

#endif
