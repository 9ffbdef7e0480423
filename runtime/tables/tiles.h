/* The one table of matmul kernels. It instantiates them, drives dispatch and feeds the tests. */
#ifndef RUNTIME_TABLES_TILES_H
#define RUNTIME_TABLES_TILES_H

#include <stdint.h>

typedef enum rt_family { RT_GEMV, RT_WMMA, RT_GENERAL } rt_family;

/* The general kernel comes first. Of two with the same tile size, dispatch prefers the later.
 *
 * name:     starts with the family's name.
 * rows:     the most rows of activations in one tile.
 * waves:    in a workgroup. GEMV may launch fewer.
 * stages:   WMMA: LDS buffers for activations. With a third, products may run across a barrier.
 * resident: waves meant to share a compute unit. On NVIDIA it caps the registers.
 *
 * The rest come twice, for 4-bit and for 8-bit codes:
 *
 * depth:    GEMV: steps that are loaded ahead. WMMA: steps in a batch.
 * ahead:    WMMA: batches of weights that are loaded ahead. Above 1 needs asynchronous copies.
 * span:     how many 16-bit scales of each row LDS has room for. */
// clang-format off
#define RT_GENERAL_KERNEL(X)                                                                       \
  /* name          family      rows waves stages resident  depth ahead span   depth ahead span */  \
  X(general,       RT_GENERAL,    8,    4,    0,   16,       0,    0,    0,     0,    0,    0)

#define RT_GEMV_KERNELS(X)                                                                         \
  X(gemv_1,        RT_GEMV,       1,    8,    0,   20,       2,    0,  128,     2,    0,  128)

#define RT_WMMA_KERNELS(X)                                                                         \
  X(wmma_16,       RT_WMMA,      16,    8,    2,   16,       2,    1,   96,     1,    1,   96)     \
  X(wmma_32,       RT_WMMA,      32,    8,    2,   16,       1,    1,   96,     1,    1,   96)     \
  X(wmma_64,       RT_WMMA,      64,    8,    2,   16,       1,    1,   80,     1,    1,   48)

/* These take their place where products are asynchronous, and LDS is larger than AMD's 64 KiB. */
#define RT_ASYNC_KERNELS(X)                                                                        \
  X(wmma_async16,  RT_WMMA,      16,    4,    2,   16,       2,    2,   96,     1,    2,   96)     \
  X(wmma_async32,  RT_WMMA,      32,    4,    2,   16,       2,    1,   96,     1,    2,   96)     \
  X(wmma_async64,  RT_WMMA,      64,    8,    2,   16,       2,    1,   96,     1,    2,   96)     \
  X(wmma_async80,  RT_WMMA,      80,    8,    3,   16,       1,    2,   96,     1,    2,   64)     \
  X(wmma_async128, RT_WMMA,     128,    8,    2,   16,       1,    2,   96,     1,    1,   96)     \
  X(wmma_async192, RT_WMMA,     192,   12,    3,   12,       1,    2,  128,     1,    2,   80)
// clang-format on

typedef struct rt_loading {
  int32_t depth, ahead, span;
} rt_loading;

typedef struct rt_matmul_kernel {
  const char *name;
  rt_family family;
  int32_t rows, waves, stages, resident;
  rt_loading nibbles, bytes;
} rt_matmul_kernel;

#define RT_PORTABLE_KERNELS(X) RT_GEMV_KERNELS(X) RT_WMMA_KERNELS(X)
#define RT_ALL_KERNELS(X) RT_GENERAL_KERNEL(X) RT_PORTABLE_KERNELS(X) RT_ASYNC_KERNELS(X)

#define RT_TABLE_ROW(name, family, rows, waves, stages, resident, depth, ahead, span, ...)         \
  {#name, family, rows, waves, stages, resident, {depth, ahead, span}, {__VA_ARGS__}},
static const rt_matmul_kernel rt_matmul_kernels[] = {RT_ALL_KERNELS(RT_TABLE_ROW)};

#define RT_PLUS_ONE(...) +1 // NOLINT(bugprone-macro-parentheses)
enum {
  RT_PORTABLE_KERNEL_COUNT = RT_GENERAL_KERNEL(RT_PLUS_ONE) RT_PORTABLE_KERNELS(RT_PLUS_ONE),
  RT_MATMUL_KERNEL_COUNT = RT_ALL_KERNELS(RT_PLUS_ONE),
};

#endif
