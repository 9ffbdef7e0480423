/* Prints how the amd back end launches each of its kernels, which its code objects do not say. */
#include <stdio.h>
#include <stdlib.h>

#include "backends/gpu/gpu.h"

int main(int argc, char **argv) {
  static const char *const families[] = {
      [RT_GEMV] = "gemv", [RT_WMMA] = "wmma", [RT_GENERAL] = "general"};
  const rt_gpu gpu = {.lanes = argc == 2 ? (int32_t)strtol(argv[1], NULL, 10) : 0};
  if (gpu.lanes <= 0) {
    fputs("usage: list-kernels LANES\n", stderr);
    return 1;
  }

  puts("name,family,threads,lds_bytes");
  for (int id = 0; id < RT_KERNEL_COUNT; id++) {
    const rt_kernel_info info = rt_describe_kernel(id);
    const rt_matmul_kernel *kernel = &rt_matmul_kernels[info.row];
    if (id < RT_FIRST_FAST && id != RT_GENERAL_MATMUL)
      printf("%s,,%d,%d\n", info.symbol, rt_fixed_needs[id].most_threads,
             rt_fixed_needs[id].lds_bytes);
    else if (info.row < RT_PORTABLE_KERNEL_COUNT)
      printf("%s,%s,%d,%d\n", info.symbol, families[kernel->family], kernel->waves * gpu.lanes,
             rt_gpu_lds_bytes(&gpu, kernel, info.bits, kernel->waves));
  }
  return 0;
}
