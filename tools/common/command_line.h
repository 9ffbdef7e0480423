/* The process's command line. A table describes a tool's options once, for getopt and for --help.
 * Each function exits with a message at a mistake. */
#ifndef TOOLS_COMMON_COMMAND_LINE_H
#define TOOLS_COMMON_COMMAND_LINE_H

#include <stdbool.h>
#include <stdint.h>

/* This table and the next end with a row of zeros. */
typedef struct option_row {
  const char *name;  /* With its dashes. */
  const char *value; /* What --help calls it, or NULL if there is none. */
  const char *help;
  char letter; /* For a long option that has a short form too. */
} option_row;

typedef struct choice {
  const char *name;
  int32_t value;
} choice;

/* Exits after --help or --version. */
void read_command_line(int argc, char **argv, const char *usage, const option_row *rows,
                       const char *version);

/* Steps through an option's values, or the operands for "", and then gives NULL. at starts as 0. */
char *next_value(const char *name, int *at);
/* Of an option that is given twice, these take the last. */
const char *option_text(const char *name, const char *absent);
bool has_option(const char *name);
int64_t option_number(const char *name, int64_t least, int64_t most, int64_t absent);
int32_t option_choice(const char *name, const choice *choices, int32_t absent);
/* The hint ends the refusal of a second operand. */
const char *sole_model(const char *hint);

__attribute__((noreturn, format(printf, 1, 2))) void refuse(const char *format, ...);

#endif
