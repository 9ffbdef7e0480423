/* What the kernels and the C code that launches them must agree on. */
#ifndef RUNTIME_KERNELS_LAUNCH_H
#define RUNTIME_KERNELS_LAUNCH_H

#include "jobs.h"
#include "onnx-to-hip/limits.h"

enum {
  RT_CHUNK_CODES = 32, /* 16 bytes of one weight row, which share a scale and a zero point. */

  RT_GEMV_COLUMNS = 16,  /* Of one workgroup. */
  RT_GEMV_ROW_LANES = 8, /* Lanes that read neighboring chunks of one row. */
  RT_GEMV_STEP = RT_GEMV_ROW_LANES * RT_CHUNK_CODES,
  /* A wave's LDS for one row of activations: 4 words for each of those lanes, and 4 of zeros. */
  RT_GEMV_EXCHANGE_BYTES = 4 * (RT_GEMV_ROW_LANES + 1) * 16,

  RT_WMMA_STEP = 4 * RT_CHUNK_CODES, /* Staged rows are padded to this, with zeros. */
  RT_WMMA_STEP_BYTES = 2 * RT_WMMA_STEP,
  RT_WMMA_GRANULE = 16, /* A tile costs as much as its rows rounded up to this. */

  RT_ROUTE_THREADS = 256,
  RT_GROUP_THREADS = 1024,
  RT_GROUP_LDS_BYTES = (3 * RT_MAX_EXPERTS + 1) * 4,
  RT_STAGE_VALUES = 8, /* For each thread. */
  RT_COMBINE_THREADS = 256,
  RT_COMBINE_COLUMNS = 4, /* For each thread. */
};

/* A wave's LDS for the scales of a span of blocks. A row needs one more unit, being unaligned. */
#define RT_WINDOW_BYTES(rows, span, zero_points)                                                   \
  ((rows) * ((span) * 2 + 16) * ((zero_points) ? 2 : 1))

/* Workgroup (x, y) takes row tile y * band + x % band and column tile x / band. Neighbors then
 * share weights, and the workgroups that run together share few enough rows to keep them in L2. */
typedef struct rt_matmul_launch {
  rt_matmul_job job;
  int32_t band;
  int32_t row_tiles;
  int32_t waves;   /* In a workgroup. */
  int32_t k_parts; /* GEMV: the waves that share one row of weights. */
} rt_matmul_launch;

#endif
