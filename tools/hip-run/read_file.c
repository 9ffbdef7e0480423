#include "read_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "report.h"

static bool read_all(FILE *file, uint8_t **contents, size_t *size) {
  for (size_t room = 1 << 16;; room *= 2) {
    uint8_t *grown = realloc(*contents, room);
    if (!grown) return false;
    *contents = grown;
    *size += fread(grown + *size, 1, room - *size, file);
    if (ferror(file)) return false;
    if (feof(file)) return true;
  }
}

bool read_file(const char *path, uint8_t **contents, size_t *size) {
  *contents = NULL;
  *size = 0;
  FILE *file = fopen(path, "rb");
  const bool done = file && read_all(file, contents, size);
  if (!done) report_error("cannot read %s: %s", path, strerror(errno));
  if (file) fclose(file);
  return done;
}
