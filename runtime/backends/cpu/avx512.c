/* The products of the kernel for many rows, where one vector holds a column of a whole panel.
 * Each sum takes its terms in the same order as with AVX2, and so has the same bits. */
#include "avx2.h"
#include "tables/digest.h"

enum { REGISTER_ROWS = 12 };

ALWAYS_INLINE void multiply_floats(const int rows, strip_floats *weights, const float *inputs,
                                   int32_t columns, float *sums) {
  __m512 partial[REGISTER_ROWS];
  UNROLLED for (int row = 0; row < rows; row++) partial[row] = _mm512_setzero_ps();
  _Pragma("GCC unroll 2") for (int64_t i = 0; i < columns; i++) {
    const __m512 column = _mm512_loadu_ps(weights[i]);
    UNROLLED for (int64_t row = 0; row < rows; row++) {
      const __m512 input = _mm512_set1_ps(inputs[row * RT_CPU_STAGED_PITCH + i]);
      partial[row] = _mm512_fmadd_ps(column, input, partial[row]);
    }
  }
  UNROLLED for (int64_t row = 0; row < rows; row++) {
    float *sum = sums + row * RT_CPU_SUMS_PITCH;
    _mm512_storeu_ps(sum, _mm512_add_ps(_mm512_loadu_ps(sum), partial[row]));
  }
}

static void multiply_rows(int rows, strip_floats *weights, const float *inputs, int32_t columns,
                          float *sums) {
#define MULTIPLY_IF(known)                                                                         \
  if (rows == (known)) multiply_floats(known, weights, inputs, columns, sums)
  MULTIPLY_IF(1);
  MULTIPLY_IF(2);
  MULTIPLY_IF(3);
  MULTIPLY_IF(4);
  MULTIPLY_IF(5);
  MULTIPLY_IF(6);
  MULTIPLY_IF(7);
  MULTIPLY_IF(8);
  MULTIPLY_IF(9);
  MULTIPLY_IF(10);
  MULTIPLY_IF(11);
  MULTIPLY_IF(12);
#undef MULTIPLY_IF
}

void rt_avx512_multiply_many(const rt_cpu_tile *tile, int32_t first, float *sums) {
  rt_avx2_multiply_in_passes(tile, first, sums, multiply_rows, REGISTER_ROWS);
}

uint64_t rt_avx512_digest_part(const uint8_t *data, uint64_t offset, uint64_t bytes) {
  return rt_digest_part(data, offset, bytes);
}
