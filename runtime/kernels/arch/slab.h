/* A Slab is the matrix instruction as attention uses it: a wave's own 16 rows, in registers, times
 * 32 rows in LDS, over a k of 32, which is four units.
 *
 * For each of its kOwnRows rows, a lane holds kUnits units of the operand, and kRuns runs of eight
 * neighboring sums. So sums can become the next product's operand without leaving the registers. */
#ifndef RUNTIME_KERNELS_ARCH_SLAB_H
#define RUNTIME_KERNELS_ARCH_SLAB_H

#include "arch.h"

#ifdef __CUDACC__
#include "nvidia_slab.h"
#else
#include "amd_slab.h"
#endif

#endif
