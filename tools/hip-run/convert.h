/* Converting one element between a .npy file's type and a model's. */
#ifndef HIP_RUN_CONVERT_H
#define HIP_RUN_CONVERT_H

#include "npy_header.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are little-endian, as in ONNX");

/* How NumPy stores a type. It has no bfloat16, for which this gives float32. */
npy_element stored_element(int32_t type);

/* Float to float, rounding to nearest, or integer to integer. False if an integer does not fit. */
bool convert_element(npy_element element, const uint8_t *from, int32_t type, uint8_t *to);

#endif
