/* Bools in hip-run's .npy files. The tests of hip-run itself cover the other types. */
#include "hip-run/npy.h"

#include "assertions.h"
#include "hip-run/convert.h"

enum { COUNT = 3 };

/* The file has COUNT elements, and its bytes follow. */
static bool reads(npy_element element, const char *stored, int32_t type, const void *expected) {
  uint8_t file[NPY_HEADER_ROOM + COUNT * sizeof(int64_t)];
  const size_t start = npy_format_header(element, 1, &(int64_t){COUNT}, (char *)file);
  const size_t bytes = (size_t)COUNT * element.size;
  memcpy(file + start, stored, bytes);
  rt_tensor tensor = {0};
  const bool is_right = npy_decode("x.npy", file, start + bytes,
                                   &(rt_tensor_info){.name = "x", .type = type}, &tensor) &&
                        (!expected || memcmp(tensor.data, expected, tensor.bytes) == 0);
  free(tensor.data);
  return is_right;
}

int main(void) {
  const npy_element bools = stored_element(RT_TYPE_BOOL), shorts = {.kind = 'i', .size = 2},
                    halves = {.kind = 'f', .size = 2};
  char header[NPY_HEADER_ROOM];
  const size_t length = npy_format_header(bools, 0, NULL, header);
  CHECK(memmem(header, length, "b1'", 3) != NULL);
  CHECK(reads(bools, "\1\0\1", RT_TYPE_BOOL, "\1\0\1"));
  CHECK(reads(bools, "\1\0\1", RT_TYPE_INT64, (int64_t[]){1, 0, 1}));
  CHECK(reads(shorts, "\0\0\1\0\1\0", RT_TYPE_BOOL, "\0\1\1"));
  CHECK(!reads(shorts, "\0\0\0\1\1\0", RT_TYPE_BOOL, NULL));
  CHECK(!reads(halves, "\0\0\0\0\0\0", RT_TYPE_BOOL, NULL));
  CHECK(!reads(bools, "\1\0\1", RT_TYPE_FLOAT32, NULL));
  return report_checks();
}
