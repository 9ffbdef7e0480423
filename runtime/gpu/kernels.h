/* Every kernel's number, name and module. A module is one compiled source: the shared kernels, or a
 * format's fast ones. */
#ifndef RUNTIME_GPU_KERNELS_H
#define RUNTIME_GPU_KERNELS_H

#include "jobs.h"
#include "kernels/formats.h"
#include "kernels/table.h"

enum {
  RT_FORMAT_COUNT = RT_FORMATS(RT_PLUS_ONE),
  RT_NO_FORMAT = -1,
  RT_MODULE_COUNT = 1 + RT_FORMAT_COUNT,
  RT_FAST_ROWS = RT_MATMUL_KERNEL_COUNT - 1,
};

typedef enum rt_kernel_id {
  RT_ROUTE,
  RT_GROUP,
  RT_COMBINE,
  RT_GENERAL_MATMUL,
  RT_FIRST_FAST, /* Each format in turn, with each fast row of the table. */
  RT_KERNEL_COUNT = RT_FIRST_FAST + RT_FORMAT_COUNT * RT_FAST_ROWS,
} rt_kernel_id;

typedef struct rt_kernel_info {
  char symbol[48];
  int32_t module;
  int32_t row;  /* Of the table. 0 for all shared kernels. */
  int32_t bits; /* Of a fast kernel's codes. */
} rt_kernel_info;

/* The embedded code of each module. */
extern const char *const rt_gpu_modules[RT_MODULE_COUNT];

/* The first that suits this matrix and these activations, or RT_NO_FORMAT. */
int32_t rt_format_of(const rt_matrix *matrix, int32_t activation_type);
int32_t rt_matmul_kernel_id(int32_t row, int32_t format);
rt_kernel_info rt_describe_kernel(int32_t id);

#endif
