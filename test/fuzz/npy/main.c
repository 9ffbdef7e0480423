/* Fuzzes hip-run's .npy reader. The last byte of an input chooses the model's type. */
#include "hip-run/npy.h"

#include <stdlib.h>
#include <string.h>

#include "base/types.h"
#include "hip-run/convert.h"
#include "report.h"

static const int32_t types[] = {RT_TYPE_FLOAT32,      RT_TYPE_FLOAT16,    RT_TYPE_BFLOAT16,
                                RT_TYPE_UINT8,        RT_TYPE_INT32,      RT_TYPE_INT64,
                                RT_TYPE_FLOAT8E4M3FN, RT_TYPE_FLOAT8E8M0, RT_TYPE_BOOL};

static int errors;

void report(const char *severity, const char *format, ...) {
  errors += strcmp(severity, "error") == 0 && *format;
}

/* What hip-run would write for that shape, it must read back. */
static void check_header(const rt_tensor *tensor) {
  char text[NPY_HEADER_ROOM];
  const size_t length =
      npy_format_header(stored_element(tensor->type), tensor->rank, tensor->shape, text);
  npy_header header;
  if (npy_parse_header((const uint8_t *)text, length, &header) || header.rank != tensor->rank ||
      memcmp(header.shape, tensor->shape, (size_t)header.rank * sizeof *header.shape) != 0)
    abort();
}

static void check_size(const rt_tensor *tensor) {
  uint64_t bytes = rt_type_size(tensor->type);
  for (int32_t i = 0; i < tensor->rank; i++) bytes *= (uint64_t)tensor->shape[i];
  if (bytes != tensor->bytes) abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2) return 0;
  const rt_tensor_info input = {.name = "x",
                                .type = types[data[--size] % (sizeof types / sizeof *types)]};
  uint8_t *file = malloc(size); /* So that the file ends where its memory does. */
  if (!file) abort();
  memcpy(file, data, size);
  rt_tensor tensor = {0};
  errors = 0;
  const bool accepted = npy_decode("x.npy", file, size, &input, &tensor);
  if (errors != !accepted) abort();
  if (accepted) {
    check_size(&tensor);
    check_header(&tensor);
  }
  free(tensor.data);
  free(file);
  return 0;
}
