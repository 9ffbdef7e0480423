#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "profile_output.h"
#include "report.h"

/* With more calls than fit a screen, the layers share their rows. */
enum { MOST_UNFOLDED_CALLS = 40 };

typedef struct row {
  rt_call sum;   /* Named after one of its calls. */
  int32_t first; /* The position of its earliest call. */
  int32_t calls;
  double longest;
} row;

typedef int row_order(const void *left, const void *right);

static const char digits[] = "0123456789";

static size_t before_number(const char *name) { return strcspn(name, digits); }

static const char *after_number(const char *name) {
  name += before_number(name);
  return name + strspn(name, digits);
}

static int by_position(const void *left, const void *right) {
  return ((const row *)left)->first - ((const row *)right)->first;
}

static int by_falling_time(const void *left, const void *right) {
  const double a = ((const row *)left)->sum.microseconds,
               b = ((const row *)right)->sum.microseconds;
  return a == b ? by_position(left, right) : (a < b) - (a > b);
}

static int by_operation(const void *left, const void *right) {
  return strcmp(((const row *)left)->sum.operation, ((const row *)right)->sum.operation);
}

/* Names that differ only in their first number, which is the layer's, rank as equal. */
static int by_place_in_layer(const void *left, const void *right) {
  const char *a = ((const row *)left)->sum.name, *b = ((const row *)right)->sum.name;
  const size_t stem = before_number(a), other_stem = before_number(b);
  int order = by_operation(left, right);
  if (!order) order = (stem > other_stem) - (stem < other_stem);
  if (!order) order = memcmp(a, b, stem);
  if (!order) order = !a[stem] - !b[stem];
  return order ? order : strcmp(after_number(a), after_number(b));
}

static void absorb(row *into, const row *other) {
  into->sum.microseconds += other->sum.microseconds;
  into->sum.bytes += other->sum.bytes;
  into->calls += other->calls;
  into->longest = fmax(into->longest, other->longest);
  if (other->first < into->first) into->first = other->first;
}

/* Merges the rows that rank as equal, and returns how many are left. */
static size_t fold(row *rows, size_t count, row_order *order) {
  qsort(rows, count, sizeof *rows, order);
  size_t kept = 0;
  for (size_t i = 0; i < count; i++)
    if (kept && order(&rows[kept - 1], &rows[i]) == 0)
      absorb(&rows[kept - 1], &rows[i]);
    else
      rows[kept++] = rows[i];
  return kept;
}

/* A name must not start a line of its own, or command the terminal. */
static void print_escaped(const char *text, size_t length) {
  for (size_t i = 0; i < length; i++) {
    const unsigned char byte = (unsigned char)text[i];
    printf(iscntrl(byte) ? "\\x%02X" : "%c", byte);
  }
}

static void print_name(const row *row) {
  const char *name = row->sum.name;
  const size_t stem = before_number(name);
  if (row->calls > 1 && name[stem]) {
    print_escaped(name, stem);
    putchar('*');
    name = after_number(name);
  }
  print_escaped(name, strlen(name));
}

static void print_heading(const char *labels) {
  printf("%11s %6s %14s %8s %6s %10s  %s\n", "us", "share", "bytes", "GB/s", "calls", "longest",
         labels);
}

static double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

static void print_figures(const row *own, const row *total) {
  const double time = own->sum.microseconds;
  printf("%11.1f %5.1f%% %14" PRId64 " %8.1f %6" PRId32 " %10.1f  ", time,
         100 * ratio(time, total->sum.microseconds), own->sum.bytes,
         ratio((double)own->sum.bytes, time) / 1e3, own->calls, own->longest);
}

bool print_profile(const rt_profile *profile) {
  size_t count = (size_t)profile->count;
  row *rows = calloc(count + 1, sizeof *rows), total = {0};
  if (!rows) return FAIL("out of memory");
  for (int32_t i = 0; i < profile->count; i++) {
    rows[i] = (row){profile->calls[i], i, 1, profile->calls[i].microseconds};
    absorb(&total, &rows[i]);
  }

  if (count > MOST_UNFOLDED_CALLS) count = fold(rows, count, by_place_in_layer);
  qsort(rows, count, sizeof *rows, by_position);
  print_heading("operator     node");
  for (size_t i = 0; i < count; i++) {
    print_figures(&rows[i], &total);
    printf("%-11s  ", rows[i].sum.operation);
    print_name(&rows[i]);
    putchar('\n');
  }

  count = fold(rows, count, by_operation);
  qsort(rows, count, sizeof *rows, by_falling_time);
  putchar('\n');
  print_heading("operator");
  for (size_t i = 0; i < count; i++) {
    print_figures(&rows[i], &total);
    puts(rows[i].sum.operation);
  }
  print_figures(&total, &total);
  puts("total");
  free(rows);
  return true;
}
