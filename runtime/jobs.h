/* The steps of an operator, as the core hands them to a back end and a back end to its kernels.
 *
 * A token makes one row for each expert that it chose: row = token * top_k + slot. Rows never move;
 * grouping only lists them by expert and cuts the list into tiles. All 16-bit data is float16. */
#ifndef RUNTIME_JOBS_H
#define RUNTIME_JOBS_H

#include <stdint.h>

/* No job has more tokens, or more rows. */
enum { RT_CHUNK_TOKENS = 8192, RT_CHUNK_ROWS = 65536 };

typedef enum rt_zp_kind { RT_ZP_NONE, RT_ZP_PACKED, RT_ZP_FLOAT16, RT_ZP_KINDS } rt_zp_kind;

/* An rt_fc with its strides worked out. With block = column >> block_shift, a row's scale is
 * element row * blocks + block of its group, and its zero point element row * zp_pitch + block. */
typedef struct rt_matrix {
  const uint8_t *weights;
  const uint16_t *scales;
  const uint8_t *zero_points;
  const uint16_t *bias;                           /* [groups, n], or NULL. */
  int64_t weight_stride, scale_stride, zp_stride; /* Of one group: bytes, elements, bytes. */
  int32_t n, k;
  int32_t row_bytes;
  int32_t blocks, block_shift;
  int32_t zp_kind;
  int32_t zp_pitch; /* In 4-bit codes if packed, else in float16 values. */
} rt_matrix;

typedef struct rt_routing {
  const uint16_t *logits; /* [tokens, experts], or NULL if nothing is routed. */
  int32_t experts, top_k;
  int32_t normalize;
} rt_routing;

/* Rows order[first] to order[first + count - 1] all belong to one group. */
typedef struct __attribute__((aligned(16))) rt_tile {
  int32_t group, first, count;
} rt_tile;

/* The rows of a matmul. Without a list they are in order, all in group 0, and cut evenly. */
typedef struct rt_rows {
  int32_t *order; /* [count], or NULL. */
  rt_tile *tiles; /* [tile_count], or NULL. Those left over come last and have no rows. */
  int32_t count;
  int32_t tile_count; /* Enough for any grouping. */
  int32_t tile_rows;  /* The most rows in a tile. */
} rt_rows;

/* Routes if there are logits, groups if rows has a list, and stages if staged is set. */
typedef struct rt_group_job {
  rt_routing routing; /* Its experts and top_k hold without logits too. */
  int32_t tokens;
  int32_t *chosen;           /* [rows.count]: routing writes each row's expert, */
  float *mix;                /* and its routing weight. */
  const int32_t *row_groups; /* What grouping reads: chosen, or the caller's array. */
  rt_rows rows;
  uint16_t *output; /* [rows.count, n]: a caller's row that is in no group gets NaNs here. */
  int32_t n, k;
  const uint16_t *input; /* [tokens, k] */
  uint16_t *staged;      /* [tokens, staged_pitch]: the input in the order that the kernel reads. */
  int32_t staged_pitch;
} rt_group_job;

typedef enum rt_epilogue {
  RT_STORE_FLOAT16,
  RT_STORE_FLOAT32,
  RT_STORE_SWIGLU,   /* n / 2 float16 values a row, staged if the plan stages. */
  RT_STORE_COMBINED, /* One float16 row a token: its rows' sum, weighted by the routing. */
} rt_epilogue;

/* Output i has its gate in weight row i * row_step, and its up value up_offset rows further. */
typedef struct rt_swiglu {
  int32_t row_step, up_offset;
  float alpha, beta, limit;
} rt_swiglu;

/* The internal form of hip_matmul_nbits: output[row] = epilogue(W * input[row / rows_per_input]).
 */
typedef struct rt_matmul_job {
  rt_matrix matrix;
  rt_rows rows;
  rt_routing routing; /* Has logits if the plan is fused: the kernel then finds each row's group. */
  rt_swiglu swiglu;
  const uint16_t *input;
  void *output;
  void *workspace;
  int32_t input_pitch, output_pitch; /* In elements. */
  int32_t rows_per_input;
  int32_t epilogue;
  /* The previous job is a matmul that writes nothing but this one's input, so reading the weights
   * and the grouping need not wait for it. */
  int32_t follows_matmul;
} rt_matmul_job;

/* output[token] = the sum over slots of mix[row] * partial[row]. */
typedef struct rt_combine_job {
  const float *partial; /* [tokens * top_k, n] */
  const float *mix;
  uint16_t *output;
  int32_t tokens, top_k, n;
} rt_combine_job;

#endif
