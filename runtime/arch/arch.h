/* All that kernels know of a GPU. Each vendor's wave.h and each family's header define the same
 * names in namespace arch, so kernels need no #if. docs/architecture.md lists them. */
#ifndef RUNTIME_ARCH_ARCH_H
#define RUNTIME_ARCH_ARCH_H

#if defined(__CUDACC__)
#include "nvidia/tile.h"
#elif defined(__GFX11__)
#include "amd/rdna3.h"
#elif defined(__gfx1200__) || defined(__gfx1201__)
#include "amd/rdna4.h"
#elif defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
#include "amd/cdna.h"
#else
#error "arch/ has no matrix instruction for this target"
#endif

#endif
