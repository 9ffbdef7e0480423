/* Prints how the amd back end launches each of its kernels, which its code objects do not say. */
#include <stdio.h>
#include <stdlib.h>

#include "gpu/gpu.h"

static void print(int id, const char *family, int threads, int lds_bytes) {
  printf("%s,%s,%d,%d\n", rt_kernel_symbols[id], family, threads, lds_bytes);
}

int main(int argc, char **argv) {
  static const char *const families[] = {
      [RT_GEMV] = "gemv", [RT_WMMA] = "wmma", [RT_GENERAL] = "general"};
  const rt_gpu gpu = {.lanes = argc == 2 ? (int32_t)strtol(argv[1], NULL, 10) : 0};
  if (gpu.lanes <= 0) {
    fputs("usage: list-kernels LANES\n", stderr);
    return 1;
  }

  puts("name,family,threads,lds_bytes");
  print(RT_ROUTE, "", RT_ROUTE_THREADS, 0);
  print(RT_GROUP, "", RT_GROUP_THREADS, RT_GROUP_LDS_BYTES);
  print(RT_COMBINE, "", RT_COMBINE_THREADS, 0);
  for (int i = 0; i < RT_ZP_KINDS * RT_PORTABLE_KERNEL_COUNT; i++) {
    const rt_matmul_kernel *kernel = &rt_matmul_kernels[i / RT_ZP_KINDS];
    print(RT_FIRST_MATMUL + i, families[kernel->family], kernel->waves * gpu.lanes,
          rt_gpu_lds_bytes(&gpu, kernel, kernel->waves));
  }
  return 0;
}
