/* The one table of matmul kernels. It instantiates them, drives dispatch and feeds the tests. */
#ifndef RUNTIME_KERNELS_TABLE_H
#define RUNTIME_KERNELS_TABLE_H

#include <stdint.h>

typedef enum rt_family { RT_GEMV, RT_WMMA, RT_GENERAL } rt_family;

/* The general kernel comes first. Of two with the same tile size, dispatch prefers the later.
 *
 * name:     starts with the family's name.
 * rows:     the most rows of activations in one tile.
 * waves:    in a workgroup. GEMV may launch fewer.
 * depth:    GEMV: steps that are loaded ahead. WMMA: steps in a batch.
 * ahead:    WMMA: batches of weights that are loaded ahead. Above 1 needs asynchronous copies.
 * stages:   WMMA: LDS buffers for activations. With a third, products may run across a barrier.
 * span:     blocks of each row whose scales LDS holds.
 * resident: waves meant to share a compute unit. On NVIDIA it caps the registers. */
// clang-format off
#define RT_PORTABLE_KERNELS(X)                                                                     \
  /* name          family      rows waves depth ahead stages span resident */                      \
  X(general,       RT_GENERAL,    4,    4,    0,    0,    0,     0,   16)                          \
  X(gemv_1,        RT_GEMV,       1,    8,    2,    0,    0,   128,   20)                          \
  X(wmma_16,       RT_WMMA,      16,    8,    2,    1,    2,    96,   16)                          \
  X(wmma_32,       RT_WMMA,      32,    8,    1,    1,    2,    96,   16)                          \
  X(wmma_64,       RT_WMMA,      64,    8,    1,    1,    2,    64,   16)

/* Shaped for asynchronous copies and more than AMD's 64 KiB of LDS, and built only for those. */
#define RT_ASYNC_KERNELS(X)                                                                        \
  X(wmma_async16,  RT_WMMA,      16,    4,    2,    2,    2,    96,   16)                          \
  X(wmma_async32,  RT_WMMA,      32,    4,    2,    1,    2,    96,   16)                          \
  X(wmma_async64,  RT_WMMA,      64,    8,    2,    1,    2,    96,   16)                          \
  X(wmma_async80,  RT_WMMA,      80,    8,    1,    2,    3,    96,   16)                          \
  X(wmma_async128, RT_WMMA,     128,    8,    1,    2,    2,    96,   16)                          \
  X(wmma_async192, RT_WMMA,     192,   12,    1,    2,    3,   128,   12)
// clang-format on

typedef struct rt_matmul_kernel {
  const char *name;
  rt_family family;
  int32_t rows, waves, depth, ahead, stages, span, resident;
} rt_matmul_kernel;

#define RT_ALL_KERNELS(X) RT_PORTABLE_KERNELS(X) RT_ASYNC_KERNELS(X)

#define RT_TABLE_ROW(name, ...) {#name, __VA_ARGS__},
static const rt_matmul_kernel rt_matmul_kernels[] = {RT_ALL_KERNELS(RT_TABLE_ROW)};

#define RT_PLUS_ONE(...) +1 // NOLINT(bugprone-macro-parentheses)
enum {
  RT_PORTABLE_KERNEL_COUNT = RT_PORTABLE_KERNELS(RT_PLUS_ONE),
  RT_MATMUL_KERNEL_COUNT = RT_ALL_KERNELS(RT_PLUS_ONE),
};

#endif
