/* What the files of the kernels for AVX2, FMA and F16C share.
 *
 * They read a panel as two strips of eight weight rows, each row in one lane of a vector.
 * Transposing while the codes are still packed costs three shuffles for 32 bytes. In return a
 * scale is one vector, an activation is one broadcast, and no sum ever crosses lanes. */
#ifndef RUNTIME_BACKENDS_CPU_AVX2_H
#define RUNTIME_BACKENDS_CPU_AVX2_H

#include "avx2_codes.h"
#include "base/types.h"

enum {
  LANES = 8,
  STRIPS = RT_CPU_PANEL / LANES,
  WINDOW = 16,     /* The blocks whose scales are read together. No chunk straddles two windows. */
  CACHE_LINE = 64, /* Also one word of each row of a panel. */
};

typedef __m256i strip_words[STRIPS];
typedef __m256 strip_floats[STRIPS];

typedef struct panel {
  strip_words words[RT_CPU_CHUNK / sizeof(uint32_t)]; /* The codes of one chunk. */
  strip_floats scales[WINDOW], zero_points[WINDOW];
  const rt_matrix *matrix;
  int32_t first_row;
} panel;

/* From float16 or bfloat16. */
ALWAYS_INLINE __m256 widen_halves(int32_t type, __m128i halves) {
  if (type == RT_TYPE_FLOAT16) return _mm256_cvtph_ps(halves);
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
}

void rt_avx2_open_panel(panel *panel, const rt_matrix *matrix, int32_t first_row);
/* Chunks are loaded in order. Returns where scales and zero_points hold the first block. */
int32_t rt_avx2_load_chunk(panel *panel, int32_t column);

/* The kernel for a few rows is bound by unpacking and by memory. If it can take a staged tile,
 * this readies the inputs and returns the variant to call; if not, NULL. */
rt_cpu_multiply *rt_avx2_prepare_few(const rt_cpu_tile *tile);
/* The kernel for many rows dequantizes into the L1 cache, and is bound by the multipliers. */
rt_cpu_multiply rt_avx2_multiply_many, rt_avx512_multiply_many;
uint64_t rt_avx512_digest_part(const uint8_t *data, uint64_t offset, uint64_t bytes);
/* Adds the products of some staged rows and a dequantized chunk to their sums. */
typedef void rt_avx2_pass(int rows, strip_floats *weights, const float *inputs, int32_t columns,
                          float *sums);
void rt_avx2_multiply_in_passes(const rt_cpu_tile *tile, int32_t first, float *sums,
                                rt_avx2_pass *pass, int most_rows);

/* Sixteen short rows at once defeat the hardware's prefetcher, so the kernels fetch the next panel
 * in order, at the pace that they read this one. It may lie past the tensor: these are no pointers.
 */
typedef struct lookahead {
  uintptr_t codes, scales;
} lookahead;

static inline lookahead next_panel(const rt_matrix *matrix, int32_t first) {
  const int64_t row = (int64_t)first + RT_CPU_PANEL;
  const int64_t scale = (row >> matrix->scale_row_shift) * matrix->blocks;
  return (lookahead){(uintptr_t)matrix->weights + row * matrix->row_bytes,
                     (uintptr_t)matrix->scales + rt_bytes_of(matrix->scale_type, scale)};
}

ALWAYS_INLINE void prefetch(uintptr_t *address, int64_t bytes) {
  __builtin_prefetch((const void *)*address); // NOLINT(performance-no-int-to-ptr)
  *address += bytes;
}

#endif
