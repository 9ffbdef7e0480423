#ifndef HIP_RUN_REPORT_H
#define HIP_RUN_REPORT_H

#include <stdbool.h>

/* Prints one line on standard error. */
__attribute__((format(printf, 1, 2))) void report_error(const char *format, ...);

/* Whoever finds an error reports it and returns false; its callers only pass that on. */
#define FAIL(...) (report_error(__VA_ARGS__), false)

#endif
