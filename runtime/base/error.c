#include "error.h"

#include <stdarg.h>
#include <stdio.h>

rt_status rt_fail(rt_error *error, rt_status status, const char *format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(error->message, sizeof error->message, format, values);
  va_end(values);
  return status;
}

rt_status rt_locate(rt_error *error, rt_status status, const char *where) {
  if (status == RT_OK || !where || !*where) return status;
  const rt_error inner = *error;
  /* A long name must leave room for the reason. */
  return rt_fail(error, status, "%.400s: %s", where, inner.message);
}
