/* The inner loops of a matmul, of which there is one set for each instruction set. */
#ifndef RUNTIME_BACKENDS_CPU_CPU_KERNELS_H
#define RUNTIME_BACKENDS_CPU_CPU_KERNELS_H

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/floats.h"
#include "base/integers.h"
#include "tables/jobs.h"

enum {
  RT_CPU_TILE_ROWS = 96, /* The most input rows that share one pass over the weights. */
  RT_CPU_PANEL = 16,     /* The weight rows of one call. */
  RT_CPU_CHUNK = 256,    /* The columns of a panel that fit the L1 cache as floats. */
  /* Staged inputs are floats, [chunk][row][pitch]: the columns, then room for one sum a block. */
  RT_CPU_STAGED_PITCH = RT_CPU_CHUNK + RT_CPU_CHUNK / 16,
  RT_CPU_SUMS_PITCH = 2 * RT_CPU_PANEL, /* A gate panel and an up panel stand side by side. */
};

/* A tile's rows and their group's matrix. */
typedef struct rt_cpu_tile {
  rt_matrix matrix; /* Its pointers are the group's own. */
  int32_t rows;
  int32_t input_type, activation_type;
  bool batch_invariant; /* The choice of kernel may not go by the rows. */
  float *staged;        /* Aligned to 64 bytes. */
} rt_cpu_tile;

/* sums[row][i] += the product of an input row and weight row first + i, for a whole panel.
 * The sums of rows past the matrix's end may become anything. */
typedef void rt_cpu_multiply(const rt_cpu_tile *tile, int32_t first, float *sums);

typedef struct rt_cpu_kernels {
  const char *name;
  /* Converts one of the tile's input rows to floats, padded with zeros to whole chunks. */
  void (*stage)(const rt_cpu_tile *tile, int32_t row, const void *input);
  /* Once all rows are staged: chooses the tile's kernel, and may rewrite the inputs to suit it. */
  rt_cpu_multiply *(*prepare)(const rt_cpu_tile *tile);
  /* As rt_store_floats. */
  void (*store)(void *array, int32_t type, int64_t first, const float *values, int64_t count);
  /* rt_digest_part, built for these instructions: it is much of a load's time. */
  uint64_t (*digest_part)(const uint8_t *data, uint64_t offset, uint64_t bytes);
} rt_cpu_kernels;

extern const rt_cpu_kernels rt_cpu_portable_kernels;
extern const rt_cpu_kernels rt_cpu_avx2_kernels;   /* Only on x86-64; needs AVX2, FMA and F16C. */
extern const rt_cpu_kernels rt_cpu_avx512_kernels; /* Needs AVX-512F too. */

/* Where a row's chunk is staged. Column is a multiple of RT_CPU_CHUNK. */
static inline float *rt_cpu_staged(const rt_cpu_tile *tile, int32_t row, int32_t column) {
  return tile->staged + ((int64_t)(column / RT_CPU_CHUNK) * tile->rows + row) * RT_CPU_STAGED_PITCH;
}

static inline uint8_t rt_cpu_code(const uint8_t *codes, int32_t bits, int64_t index) {
  return (uint8_t)rt_load_code(codes, index * bits, bits);
}

static inline float rt_cpu_global_scale(const rt_matrix *matrix) {
  return matrix->global_scales ? *matrix->global_scales : 1;
}

/* With the global scale in it: applied to a sum, that would come too late to keep it in range. */
static inline float rt_cpu_scale(const rt_matrix *matrix, int32_t row, int32_t block) {
  const int64_t index = (int64_t)(row >> matrix->scale_row_shift) * matrix->blocks + block;
  return rt_cpu_global_scale(matrix) *
         (matrix->scales ? rt_load_float(matrix->scales, matrix->scale_type, index) : 1);
}

static inline float rt_cpu_zero_point(const rt_matrix *matrix, int32_t row, int32_t block) {
  if (matrix->code_type != RT_TYPE_NONE) return 0;
  if (!matrix->zero_points) return (float)(1 << (matrix->bits - 1));
  if (matrix->zp_type != RT_TYPE_UINT8)
    return rt_load_float(matrix->zero_points, matrix->zp_type,
                         (int64_t)row * matrix->zp_pitch + block);
  const int64_t bit = (int64_t)row * matrix->zp_row_bits + (int64_t)block * matrix->bits;
  return (float)rt_load_code(matrix->zero_points, bit, matrix->bits);
}

#endif
