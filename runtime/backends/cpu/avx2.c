/* The kernel set for AVX2, FMA and F16C: converting inputs and outputs, and choosing a tile's
 * kernel. */
#include "avx2.h"
#include "tables/digest.h"

/* Zeros past the row's end. */
static __m256 load_inputs(const void *input, int32_t type, int32_t column, int32_t k) {
  if (column + LANES > k) {
    float tail[LANES] = {0};
    for (int32_t i = 0; column + i < k; i++) tail[i] = rt_load_float(input, type, column + i);
    return _mm256_loadu_ps(tail);
  }
  if (type == RT_TYPE_FLOAT32) return _mm256_loadu_ps((const float *)input + column);
  return widen_halves(type, _mm_loadu_si128((const __m128i_u *)((const uint16_t *)input + column)));
}

static void stage(const rt_cpu_tile *tile, int32_t row, const void *input) {
  const int32_t k = tile->matrix.k, type = tile->input_type;
  for (int32_t column = 0; column < k; column += RT_CPU_CHUNK) {
    float *staged = rt_cpu_staged(tile, row, column);
    for (int32_t at = 0; at < RT_CPU_CHUNK; at += LANES)
      _mm256_store_ps(staged + at, load_inputs(input, type, column + at, k));
  }
}

static rt_cpu_multiply *prepare_with(const rt_cpu_tile *tile, rt_cpu_multiply *many) {
  if (tile->matrix.block_index || tile->matrix.bits == 3)
    return rt_cpu_portable_kernels.prepare(tile);
  rt_cpu_multiply *few = tile->batch_invariant ? NULL : rt_avx2_prepare_few(tile);
  return few ? few : many;
}

static rt_cpu_multiply *prepare(const rt_cpu_tile *tile) {
  return prepare_with(tile, rt_avx2_multiply_many);
}

static rt_cpu_multiply *prepare_wide(const rt_cpu_tile *tile) {
  return prepare_with(tile, rt_avx512_multiply_many);
}

static void store(void *array, int32_t type, int64_t first, const float *values, int64_t count) {
  int64_t at = 0;
  for (; type == RT_TYPE_FLOAT16 && at + LANES <= count; at += LANES)
    _mm_storeu_si128((__m128i_u *)((uint16_t *)array + first + at),
                     _mm256_cvtps_ph(_mm256_loadu_ps(values + at), _MM_FROUND_TO_NEAREST_INT));
  rt_store_floats(array, type, first + at, values + at, count - at);
}

const rt_cpu_kernels rt_cpu_avx2_kernels = {"AVX2", stage, prepare, store, rt_digest_part};
const rt_cpu_kernels rt_cpu_avx512_kernels = {"AVX2 and AVX-512", stage, prepare_wide, store,
                                              rt_avx512_digest_part};
