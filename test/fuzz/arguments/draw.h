/* Turns a fuzzer's bytes into arguments: mostly sound ones, and now and then a wild one. */
#ifndef TEST_FUZZ_ARGUMENTS_DRAW_H
#define TEST_FUZZ_ARGUMENTS_DRAW_H

#include <stdbool.h>
#include <stddef.h>

#include "onnx-to-hip/runtime.h"

void start_drawing(const uint8_t *data, size_t size);
/* Frees all that was drawn. */
void finish_drawing(void);

/* From 0 to count - 1, and never wild. */
int32_t draw_choice(int32_t count);
static inline bool draw_flag(void) { return draw_choice(2); }

/* Each of these gives what its arguments suggest, or a wild value. */
int64_t draw_usually(int64_t value);
int64_t draw_size(int32_t least, int32_t most);
int32_t draw_type(int32_t usual);
int32_t draw_float_type(void);
int32_t draw_integer_type(void);
int32_t draw_number_type(void);
int32_t draw_value_type(void);
int32_t draw_switch(void); /* 0 or 1. */
float draw_float(float usual);

/* Saturates, and is -1 if a factor is negative. */
int64_t product_of(const int64_t *factors, size_t count);
#define PRODUCT(...)                                                                               \
  product_of((const int64_t[]){__VA_ARGS__},                                                       \
             sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))
/* Wraps around, as only sizes do that no call may accept. */
int64_t sum(int64_t a, int64_t b);
/* Rounds up, and is 0 for what no call may accept. */
int64_t quotient(int64_t value, int64_t divisor);
/* The same for the bytes of packed codes. */
int64_t packed_bytes(int64_t codes, int64_t bits);

/* Exactly that many elements, so that AddressSanitizer sees any access beside them. The wild ones
 * are NULL or misaligned. */
void *draw_tensor(int32_t type, int64_t count);
void *draw_optional(int32_t type, int64_t count);
/* The same, with values from draw_size. */
void *draw_integers(int32_t type, int64_t count, int32_t least, int32_t most);
/* An array on the host, which is never wild, though its values may be. */
const int64_t *draw_sizes(int64_t count, int32_t least, int32_t most);
/* Whether a tensor was too large to get memory, so that the call may only be checked. */
bool drew_too_much(void);

/* A copy of a struct that starts with struct_size. The wild ones are shorter or longer. */
const void *draw_sized(const void *whole, uint32_t size);

#endif
