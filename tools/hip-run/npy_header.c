/* A header is a magic string, a version, a length, and a Python dictionary such as
 * {'descr': '<f2', 'fortran_order': False, 'shape': (5, 128), }. */
#include "npy_header.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
static const char malformed[] = "its header is malformed";
static const char cut_short[] = "it ends inside its header";

enum { MAGIC_BYTES = sizeof magic - 1, LENGTH_OFFSET = MAGIC_BYTES + 2, DATA_ALIGNMENT = 64 };
enum { MOST_TEXT = 10000 }; /* As in NumPy. Only padding may follow. */

/* Moves past the text that a scanf pattern matches. That ends in %n, and converts nothing else. */
static bool accept(const char **text, const char *pattern) {
  int used = 0;
  (void)sscanf(*text, pattern, &used);
  *text += used;
  return used;
}

#define QUOTE "%*1['\"]"
#define KEY(name) " " QUOTE name QUOTE " : %n"

static const char *parse_element(const char **text, npy_element *element) {
  const bool is_string = accept(text, QUOTE "%n");
  element->big_endian = **text == '>';
  accept(text, "%*1[<>|=]%n");
  const char *code = *text;
  if (!is_string ||
      !(accept(text, "%*1[fiuV]%*1[1248]" QUOTE "%n") || accept(text, "b1" QUOTE "%n")) ||
      !strncmp(code, "f1", 2))
    return "its elements are not float16, float32, float64, integers, bools or raw bytes";
  element->kind = code[0];
  element->size = code[1] - '0';
  return NULL;
}

static const char *parse_shape(const char **text, npy_header *header) {
  if (!accept(text, "(%n")) return malformed;
  for (header->rank = 0; !accept(text, " )%n");) {
    if (header->rank == RT_MAX_RANK) return "it has more dimensions than any model takes";
    const uint64_t size = strtoull(*text, NULL, 10);
    if (!accept(text, " %*[0-9]%n") || size > INT64_MAX) return malformed;
    header->shape[header->rank++] = (int64_t)size;
    accept(text, "L%n"); /* Python 2 wrote long integers so. */
    if (!accept(text, " ,%n")) return accept(text, " )%n") ? NULL : malformed;
  }
  return NULL;
}

static const char *parse_dictionary(const char *text, npy_header *header) {
  if (!accept(&text, " {%n")) return malformed;
  bool has_order = false, has_shape = false;
  do {
    const char *problem = NULL;
    if (accept(&text, KEY("descr"))) {
      problem = parse_element(&text, &header->element);
    } else if (accept(&text, KEY("fortran_order"))) {
      header->fortran_order = accept(&text, "True%n");
      has_order = header->fortran_order || accept(&text, "False%n");
    } else if (accept(&text, KEY("shape"))) {
      problem = parse_shape(&text, header);
      has_shape = true;
    }
    if (problem) return problem;
  } while (accept(&text, " ,%n"));
  return accept(&text, " }%n") && header->element.kind && has_order && has_shape ? NULL : malformed;
}

const char *npy_parse_header(const uint8_t *file, size_t size, npy_header *header) {
  *header = (npy_header){0};
  if (size < LENGTH_OFFSET || memcmp(file, magic, MAGIC_BYTES) != 0) return "it is not a .npy file";
  const int version = file[MAGIC_BYTES];
  if (version < 1 || version > 3) return "its .npy version is not 1, 2 or 3";
  const size_t start = LENGTH_OFFSET + (version == 1 ? 2 : 4);
  if (size < start) return cut_short;
  size_t length = 0;
  for (size_t at = start; at > LENGTH_OFFSET; at--) length = length << 8 | file[at - 1];
  if (length > size - start) return cut_short;
  header->data_offset = start + length;
  char text[MOST_TEXT];
  snprintf(text, sizeof text, "%.*s", (int)(length < MOST_TEXT ? length : MOST_TEXT), file + start);
  return parse_dictionary(text, header);
}

size_t npy_format_header(npy_element element, int32_t rank, const int64_t *shape,
                         char text[NPY_HEADER_ROOM]) {
  const size_t start = LENGTH_OFFSET + 2;
  size_t used = start;
  used += (size_t)snprintf(text + used, NPY_HEADER_ROOM - used,
                           "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (",
                           element.big_endian ? '>' : '<', element.kind, element.size);
  for (int32_t i = 0; i < rank; i++)
    used += (size_t)snprintf(text + used, NPY_HEADER_ROOM - used, "%" PRId64 ", ", shape[i]);
  text[used++] = ')';
  text[used++] = '}';
  while ((used + 1) % DATA_ALIGNMENT != 0) text[used++] = ' ';
  text[used++] = '\n';
  const uint8_t version_and_length[] = {1, 0, (used - start) & 0xff, (used - start) >> 8};
  memcpy(text, magic, MAGIC_BYTES);
  memcpy(text + MAGIC_BYTES, version_and_length, sizeof version_and_length);
  return used;
}
