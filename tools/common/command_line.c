#include "command_line.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "report.h"

enum { MOST_ROWS = 64, OPERAND = 1, FIRST_LONG = 256 };

static struct argument {
  const char *name;
  char *value;
} *arguments;

void refuse(const char *format, ...) {
  va_list values;
  va_start(values, format);
  fprintf(stderr, "%s: error: ", program_invocation_short_name);
  vfprintf(stderr, format, values);
  va_end(values);
  fputs(" (see --help)\n", stderr);
  exit(EXIT_FAILURE);
}

static void print_help(const char *usage, const option_row *rows) {
  puts(usage);
  for (const option_row *row = rows; row->name; row++) {
    char spelling[64];
    snprintf(spelling, sizeof spelling, "%s %s", row->name, row->value ? row->value : "");
    printf(row->letter ? "  -%c, " : "     %c", row->letter ? row->letter : ' ');
    for (const char *line = row->help; *line; line += *line == '\n', *spelling = '\0') {
      const int length = (int)strcspn(line, "\n");
      printf("%-*s%.*s\n", *spelling ? 25 : 31, spelling, length, line);
      line += length;
    }
  }
}

void read_command_line(int argc, char **argv, const char *usage, const option_row *rows,
                       const char *version) {
  option_row all[MOST_ROWS] = {0};
  int count = 0;
  for (; rows[count].name; count++) all[count] = rows[count];
  all[count++] = (option_row){"--help", NULL, "print this text", 'h'};
  all[count++] = (option_row){"--version", NULL, "print the version", 0};

  /* The - has operands reported in their place, whatever POSIXLY_CORRECT says. */
  char letters[2 * MOST_ROWS] = "-:", *letter = letters + 2;
  struct option words[MOST_ROWS] = {0}, *word = words;
  const char *names[FIRST_LONG + MOST_ROWS] = {[OPERAND] = ""};
  for (int i = 0; i < count; i++) {
    const bool is_long = all[i].name[1] == '-';
    if (is_long) *word++ = (struct option){all[i].name + 2, !!all[i].value, NULL, FIRST_LONG + i};
    const int key = is_long ? all[i].letter : all[i].name[1];
    if (key) letter += sprintf(letter, all[i].value ? "%c:" : "%c", key);
    names[key] = names[FIRST_LONG + i] = all[i].name;
  }

  struct argument *next = arguments = calloc((size_t)argc + 1, sizeof *arguments);
  if (!arguments) refuse("out of memory");
  for (int key; (key = getopt_long(argc, argv, letters, words, NULL)) != -1;) {
    if (key == ':') refuse("%s needs a value", argv[optind - 1]);
    if (key == '?' && optopt > 0 && optopt < FIRST_LONG) refuse("unknown option -%c", optopt);
    if (key == '?') refuse("unknown option %s", argv[optind - 1]);
    *next++ = (struct argument){names[key], optarg ? optarg : ""};
    if (has_option("--help")) print_help(usage, all);
    if (has_option("--version")) puts(version);
    if (has_option("--help") || has_option("--version")) exit(!flush_standard_output());
  }
  while (optind < argc) *next++ = (struct argument){"", argv[optind++]};
}

char *next_value(const char *name, int *at) {
  while (arguments[*at].name)
    if (strcmp(arguments[(*at)++].name, name) == 0) return arguments[*at - 1].value;
  return NULL;
}

const char *option_text(const char *name, const char *absent) {
  const char *last = absent, *value = NULL;
  for (int at = 0; (value = next_value(name, &at));) last = value;
  return last;
}

bool has_option(const char *name) { return option_text(name, NULL); }

int64_t option_number(const char *name, int64_t least, int64_t most, int64_t absent) {
  const char *text = option_text(name, NULL);
  if (!text) return absent;
  char *end = NULL;
  const int64_t number = strtoll(text, &end, 10);
  if (end != text && !*end && number >= least && number <= most) return number;
  refuse("%s is '%s', expected a number from %" PRId64 " to %" PRId64, name, text, least, most);
}

int32_t option_choice(const char *name, const choice *choices, int32_t absent) {
  const char *text = option_text(name, NULL);
  if (!text) return absent;
  char expected[256] = "";
  for (const choice *each = choices; each->name; each++) {
    if (strcmp(text, each->name) == 0) return each->value;
    const char *separator = each == choices ? "" : each[1].name ? ", " : " or ";
    const size_t used = strlen(expected);
    snprintf(expected + used, sizeof expected - used, "%s%s", separator, each->name);
  }
  refuse("%s is '%s', expected %s", name, text, expected);
}

const char *sole_model(const char *hint) {
  int at = 0;
  const char *model = next_value("", &at), *other = next_value("", &at);
  if (!model) refuse("no model is given");
  if (other) refuse("expected one model, but found '%s' and '%s'%s", model, other, hint);
  return model;
}
