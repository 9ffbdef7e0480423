/* For C functions that the host and the kernels both compile. */
#ifndef RUNTIME_BASE_PORTABLE_H
#define RUNTIME_BASE_PORTABLE_H

#if defined(__HIP__) || defined(__CUDACC__)
#define RT_PORTABLE static __attribute__((device, always_inline)) inline
#else
#define RT_PORTABLE static inline
#endif

#endif
