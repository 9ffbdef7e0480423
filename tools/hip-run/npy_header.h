/* The header of NumPy's .npy format, versions 1 to 3. */
#ifndef HIP_RUN_NPY_HEADER_H
#define HIP_RUN_NPY_HEADER_H

#include <stdbool.h>
#include <stddef.h>

#include "onnx-to-hip/model.h"

enum { NPY_HEADER_ROOM = 320 }; /* Enough to write any header. */

typedef struct npy_element {
  char kind; /* 'f' for float, 'i' for signed, 'u' for unsigned, 'V' for raw bytes. */
  int size;
  bool big_endian;
} npy_element;

typedef struct npy_header {
  npy_element element;
  bool fortran_order;
  int32_t rank;
  int64_t shape[RT_MAX_RANK];
  size_t data_offset;
} npy_header;

/* Returns NULL, or what is wrong. It does not check the shape against the file's size. */
const char *npy_parse_header(const uint8_t *file, size_t size, npy_header *header);

/* Returns the length. */
size_t npy_format_header(npy_element element, int32_t rank, const int64_t *shape,
                         char text[NPY_HEADER_ROOM]);

#endif
