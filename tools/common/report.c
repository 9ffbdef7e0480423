#include "report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

void report(const char *severity, const char *format, ...) {
  va_list values;
  va_start(values, format);
  fprintf(stderr, "%s: %s: ", program_invocation_short_name, severity);
  vfprintf(stderr, format, values);
  fputc('\n', stderr);
  va_end(values);
}

bool flush_standard_output(void) {
  return (fflush(stdout) == 0 && !ferror(stdout)) || FAIL("cannot write to standard output: %m");
}
