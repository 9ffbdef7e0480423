#ifndef HIP_RUN_READ_FILE_H
#define HIP_RUN_READ_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The caller frees the contents, after a failure too. Pipes work. */
bool read_file(const char *path, uint8_t **contents, size_t *size);

#endif
