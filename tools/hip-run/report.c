#include "report.h"

#include <stdarg.h>
#include <stdio.h>

void report_error(const char *format, ...) {
  va_list values;
  va_start(values, format);
  fputs("hip-run: error: ", stderr);
  vfprintf(stderr, format, values);
  fputc('\n', stderr);
  va_end(values);
}
