#include "whole_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

int create_whole_file(const char *path, int (*fill)(int descriptor, void *argument),
                      void *argument) {
  char name[PATH_MAX];
  snprintf(name, sizeof name, "%s", path);
  int file = open(dirname(name), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  const bool is_unnamed = file >= 0;
  if (!is_unnamed) file = open(path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
  if (file < 0) return errno;
  int failure = fill(file, argument);
  /* Some file systems tell of a full disk only now. */
  if (!failure && fsync(file) != 0) failure = errno;
  snprintf(name, sizeof name, "/proc/self/fd/%d", file);
  if (!failure && is_unnamed && linkat(AT_FDCWD, name, AT_FDCWD, path, AT_SYMLINK_FOLLOW) != 0)
    failure = errno;
  close(file);
  return failure;
}
