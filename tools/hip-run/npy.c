#include "npy.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/floats.h"
#include "base/types.h"
#include "convert.h"
#include "report.h"

/* -1 if it overflows. */
static int64_t data_bytes(const npy_header *header) {
  int64_t bytes = header->element.size;
  for (int32_t i = 0; i < header->rank; i++)
    if (__builtin_mul_overflow(bytes, header->shape[i], &bytes)) return -1;
  return bytes;
}

/* Where the file keeps the element that has this index in row-major order. */
static int64_t stored_index(const npy_header *header, int64_t index) {
  if (!header->fortran_order) return index;
  int64_t stored = 0;
  for (int32_t i = header->rank - 1; i >= 0; i--) {
    stored = stored * header->shape[i] + index % header->shape[i];
    index /= header->shape[i];
  }
  return stored;
}

static const char *kind_name(npy_element element) {
  if (element.kind == 'V') return "raw bytes of another type";
  if (element.kind == 'b') return "bools";
  return element.kind == 'f' ? "floats" : "integers";
}

bool npy_decode(const char *path, const uint8_t *file, size_t size, const rt_tensor_info *input,
                rt_tensor *tensor) {
  npy_header header;
  const char *problem = npy_parse_header(file, size, &header);
  if (problem) return FAIL("input '%s': %s: %s", input->name, path, problem);
  const int64_t bytes = data_bytes(&header);
  if (bytes < 0) return FAIL("input '%s': %s: its shape is too large", input->name, path);
  if ((uint64_t)bytes != size - header.data_offset)
    return FAIL("input '%s': %s has %zu bytes of data, expected %" PRId64 " for its shape",
                input->name, path, size - header.data_offset, bytes);
  const npy_element element = header.element;
  const bool verbatim = is_verbatim(element, input->type);
  if (!verbatim && !is_convertible(element, input->type))
    return FAIL("input '%s': %s holds %s, expected %s", input->name, path, kind_name(element),
                rt_type_name(input->type));

  const int64_t count = bytes / element.size;
  const size_t own_size = rt_type_size(input->type);
  *tensor = (rt_tensor){.bytes = count * own_size, .type = input->type, .rank = header.rank};
  memcpy(tensor->shape, header.shape, sizeof header.shape);
  if (count == 0) return true;
  uint8_t *data = tensor->data = malloc(tensor->bytes);
  if (!data) return FAIL("input '%s': out of memory", input->name);
  for (int64_t i = 0; i < count; i++) {
    const uint8_t *stored = file + header.data_offset + stored_index(&header, i) * element.size;
    if (verbatim)
      memcpy(data + i * own_size, stored, own_size);
    else if (!convert_element(element, stored, input->type, data + i * own_size))
      return FAIL("input '%s': element %" PRId64 " of %s does not fit in %s", input->name, i, path,
                  rt_type_name(input->type));
  }
  return true;
}

/* The caller frees the contents, after a failure too. Pipes work. */
static bool read_all(FILE *file, uint8_t **contents, size_t *size) {
  for (size_t room = 1 << 16; !feof(file); room *= 2) {
    uint8_t *grown = realloc(*contents, room);
    if (!grown) return false;
    *contents = grown;
    *size += fread(grown + *size, 1, room - *size, file);
    if (ferror(file)) return false;
  }
  return true;
}

bool npy_read(const char *path, const rt_tensor_info *input, rt_tensor *tensor) {
  uint8_t *file = NULL;
  size_t size = 0;
  FILE *stream = fopen(path, "rb");
  const bool done = stream && read_all(stream, &file, &size)
                        ? npy_decode(path, file, size, input, tensor)
                        : FAIL("cannot read %s: %s", path, strerror(errno));
  if (stream) fclose(stream);
  free(file);
  return done;
}

bool npy_stage(output_file *file, const rt_tensor *tensor) {
  char header[NPY_HEADER_ROOM];
  const npy_element element = stored_element(tensor->type);
  rt_span pieces[] = {{header, npy_format_header(element, tensor->rank, tensor->shape, header)},
                      {tensor->data, tensor->bytes}};
  const size_t own_size = rt_type_size(tensor->type);
  float *widened = NULL;
  if ((size_t)element.size != own_size && tensor->bytes) {
    int64_t count = 1;
    for (int32_t i = 0; i < tensor->rank; i++) count *= tensor->shape[i];
    widened = malloc(count * sizeof *widened);
    if (!widened) return FAIL("cannot write %s: out of memory", file->path);
    for (int64_t i = 0; i < count; i++) widened[i] = rt_load_float(tensor->data, tensor->type, i);
    pieces[1] = (rt_span){widened, count * sizeof *widened};
  }
  const bool done = stage_output(file, pieces, 2);
  free(widened);
  return done;
}
