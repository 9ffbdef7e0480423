/* CMake compiles this to learn which flags and targets a compiler takes. */

/* A ROCm release may know a chip's name before it has that chip's matrix instruction. */
#if defined(__GFX12__) && !__has_builtin(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12)
#error "no WMMA for gfx12"
#endif
#if defined(__gfx950__) && !__has_builtin(__builtin_amdgcn_mfma_f32_16x16x32_f16)
#error "no MFMA for gfx950"
#endif

/* Its pass that releases registers writes to freed memory, so it crashes or hangs now and then. */
#if __clang_major__ < 16 && defined(__GFX11__)
#error "clang 15 cannot build for gfx11"
#endif

__attribute__((global)) void probe() {}
