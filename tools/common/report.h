#ifndef TOOLS_COMMON_REPORT_H
#define TOOLS_COMMON_REPORT_H

#include <stdbool.h>

/* Prints one line on standard error. */
__attribute__((format(printf, 2, 3))) void report(const char *severity, const char *format, ...);
#define report_error(...) report("error", __VA_ARGS__)
#define report_warning(...) report("warning", __VA_ARGS__)

/* Whoever finds an error reports it and returns false; its callers only pass that on. */
#define FAIL(...) (report_error(__VA_ARGS__), false)

bool flush_standard_output(void);

#endif
