/* Converting one element between a .npy file's type and a model's. */
#ifndef HIP_RUN_CONVERT_H
#define HIP_RUN_CONVERT_H

#include "npy_header.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are little-endian, as in ONNX");

/* How a type is written. NumPy has neither bfloat16 nor float8, for which this gives float32. */
npy_element stored_element(int32_t type);

/* Whether such elements are the type's own bits, and need no conversion. */
bool is_verbatim(npy_element element, int32_t type);
bool is_convertible(npy_element element, int32_t type);

/* Float to float, rounding to nearest, or integer to integer. False if a number does not fit, or
 * if a float8 would have to be rounded: those are weights, and quantizing them is not our job. */
bool convert_element(npy_element element, const uint8_t *from, int32_t type, uint8_t *to);

#endif
