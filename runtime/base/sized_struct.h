/* Reading the public structs that start with struct_size. */
#ifndef RUNTIME_BASE_SIZED_STRUCT_H
#define RUNTIME_BASE_SIZED_STRUCT_H

#include <stddef.h>

#include "error.h"

/* Copies a caller's struct into ours. Fields that an older caller lacks become zero; fields of a
 * newer caller must be zero. first_size is the struct's size in the release that introduced it. */
rt_status rt_read_sized(rt_error *error, const char *what, const void *theirs, size_t first_size,
                        void *ours, size_t our_size);

#define RT_SIZE_THROUGH(type, field) (offsetof(type, field) + sizeof(((type *)0)->field))

#endif
