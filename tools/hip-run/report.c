#include "report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

void report_error(const char *format, ...) {
  va_list values;
  va_start(values, format);
  fprintf(stderr, "%s: error: ", program_invocation_short_name);
  vfprintf(stderr, format, values);
  fputc('\n', stderr);
  va_end(values);
}
