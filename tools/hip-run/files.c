#include "files.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

/* Closes the file. Returns an errno value. */
static int write_all(FILE *file, const rt_span *pieces, int count) {
  int failure = 0;
  for (int i = 0; i < count && !failure; i++)
    if (pieces[i].bytes && fwrite(pieces[i].data, pieces[i].bytes, 1, file) != 1) failure = errno;
  if (fclose(file) != 0 && !failure) failure = errno;
  return failure;
}

static int write_and_rename(const char *path, mode_t mode, const rt_span *pieces, int count) {
  char temporary[PATH_MAX];
  const char *slash = strrchr(path, '/');
  const int folder_length = slash ? (int)(slash + 1 - path) : 0;
  if (snprintf(temporary, PATH_MAX, "%.*s.hip-run-XXXXXX", folder_length, path) >= PATH_MAX)
    return ENAMETOOLONG;
  const int descriptor = mkstemp(temporary);
  if (descriptor < 0) return errno;
  fchmod(descriptor, mode); /* Some file systems have no modes, which is no reason to fail. */
  FILE *file = fdopen(descriptor, "wb");
  int failure = file ? write_all(file, pieces, count) : errno;
  if (!file) close(descriptor);
  if (!failure && rename(temporary, path) != 0) failure = errno;
  if (failure) unlink(temporary);
  return failure;
}

static int replace(const char *path, const rt_span *pieces, int count) {
  struct stat old;
  if (stat(path, &old) != 0) {
    const mode_t mask = umask(0);
    umask(mask);
    return write_and_rename(path, 0666 & ~mask, pieces, count);
  }
  if (!S_ISREG(old.st_mode)) { /* A pipe or a device is written to, never replaced. */
    FILE *file = fopen(path, "wb");
    return file ? write_all(file, pieces, count) : errno;
  }
  char target[PATH_MAX]; /* A link stays a link. */
  if (!realpath(path, target)) return errno;
  return write_and_rename(target, old.st_mode & 0777, pieces, count);
}

bool replace_file(const char *path, const rt_span *pieces, int count) {
  const int failure = replace(path, pieces, count);
  return !failure || FAIL("cannot write %s: %s", path, strerror(failure));
}
