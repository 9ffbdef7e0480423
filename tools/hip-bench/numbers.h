/* Elements of every float type as doubles, apart from libruntime's decoders. */
#ifndef HIP_BENCH_NUMBERS_H
#define HIP_BENCH_NUMBERS_H

#include <stdint.h>

/* The most that a result may be off: the relative L2 error of its worst row. */
double tolerance_of(int32_t type);

/* Each type is an rt_type of at least one byte. Storing rounds, and 8-bit types saturate. */
double load_number(int32_t type, const void *tensor, int64_t index);
void store_number(int32_t type, void *tensor, int64_t index, double value);

/* Infinite unless both rows have their NaNs in the same places. */
double row_error(int32_t type, const void *found, const double *expected, int64_t n);

#endif
