/* A header is a magic string, a version, a length, and a Python dictionary such as
 * {'descr': '<f2', 'fortran_order': False, 'shape': (5, 128), }. */
#include "npy_header.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
static const char malformed[] = "its header is malformed";
static const char cut_short[] = "it ends inside its header";

enum { MAGIC_BYTES = sizeof magic - 1, LENGTH_OFFSET = MAGIC_BYTES + 2, DATA_ALIGNMENT = 64 };

typedef struct cursor {
  const uint8_t *at, *end;
} cursor;

static void skip_spaces(cursor *text) {
  while (text->at < text->end && isspace(*text->at)) text->at++;
}

static bool accept(cursor *text, const char *token) {
  skip_spaces(text);
  const size_t length = strlen(token);
  if ((size_t)(text->end - text->at) < length || memcmp(text->at, token, length) != 0) return false;
  text->at += length;
  return true;
}

static bool accept_quote(cursor *text) { return accept(text, "'") || accept(text, "\""); }

static bool accept_key(cursor *text, const char *key) {
  cursor ahead = *text;
  if (!(accept_quote(&ahead) && accept(&ahead, key) && accept_quote(&ahead) && accept(&ahead, ":")))
    return false;
  *text = ahead;
  return true;
}

static bool accept_number(cursor *text, int64_t *value) {
  skip_spaces(text);
  const uint8_t *start = text->at;
  for (*value = 0; text->at < text->end && isdigit(*text->at); text->at++)
    if (__builtin_mul_overflow(*value, 10, value) ||
        __builtin_add_overflow(*value, *text->at - '0', value))
      return false;
  return text->at > start;
}

static const char *parse_element(cursor *text, npy_element *element) {
  const char *unsupported = "its elements are not float16, float32, float64, integers or raw bytes";
  if (!accept_quote(text)) return unsupported;
  element->big_endian = accept(text, ">");
  if (!element->big_endian && !accept(text, "<") && !accept(text, "|")) accept(text, "=");
  if (!accept(text, "f") && !accept(text, "i") && !accept(text, "u") && !accept(text, "V"))
    return unsupported;
  element->kind = (char)text->at[-1];
  int64_t size = 0;
  if (!accept_number(text, &size) || !accept_quote(text)) return unsupported;
  if (size != 2 && size != 4 && size != 8 && (size != 1 || element->kind == 'f'))
    return unsupported;
  element->size = (int)size;
  return NULL;
}

static const char *parse_shape(cursor *text, npy_header *header) {
  if (!accept(text, "(")) return malformed;
  for (header->rank = 0; !accept(text, ")");) {
    if (header->rank == RT_MAX_RANK) return "it has more dimensions than any model takes";
    if (!accept_number(text, &header->shape[header->rank++])) return malformed;
    accept(text, "L"); /* Python 2 wrote long integers so. */
    if (!accept(text, ",")) return accept(text, ")") ? NULL : malformed;
  }
  return NULL;
}

static const char *parse_dictionary(cursor *text, npy_header *header) {
  if (!accept(text, "{")) return malformed;
  bool has_element = false, has_order = false, has_shape = false;
  do {
    const char *problem = NULL;
    if (accept_key(text, "descr")) {
      problem = parse_element(text, &header->element);
      has_element = true;
    } else if (accept_key(text, "fortran_order")) {
      header->fortran_order = accept(text, "True");
      has_order = header->fortran_order || accept(text, "False");
    } else if (accept_key(text, "shape")) {
      problem = parse_shape(text, header);
      has_shape = true;
    }
    if (problem) return problem;
  } while (accept(text, ","));
  return accept(text, "}") && has_element && has_order && has_shape ? NULL : malformed;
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
  return parse_dictionary(&(cursor){file + start, file + header->data_offset}, header);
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
