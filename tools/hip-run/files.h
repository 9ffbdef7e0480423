/* Reading and replacing whole files. */
#ifndef HIP_RUN_FILES_H
#define HIP_RUN_FILES_H

#include <stdbool.h>
#include <stddef.h>

#include "onnx-to-hip/runtime.h"

/* The caller frees the contents, after a failure too. Pipes work. */
bool read_file(const char *path, uint8_t **contents, size_t *size);

/* Leaves either all the pieces at path, or whatever was there before. */
bool replace_file(const char *path, const rt_span *pieces, int count);

#endif
