/* For LD_PRELOAD: every file system lacks O_TMPFILE. SIGNAL_AT_FSYNC names a signal that arrives
 * between writing a file and renaming it. */

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc uses reserved ones. */
int open(const char *path, int flags, ...) {
  if ((flags & O_TMPFILE) == O_TMPFILE) {
    fputs("O_TMPFILE refused\n", stderr);
    errno = EOPNOTSUPP;
    return -1;
  }
  va_list arguments;
  va_start(arguments, flags);
  const mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
  va_end(arguments);
  return openat(AT_FDCWD, path, flags, mode);
}

int fsync(int file) {
  const char *number = getenv("SIGNAL_AT_FSYNC");
  if (number) raise((int)strtol(number, NULL, 10));
  return fdatasync(file);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
