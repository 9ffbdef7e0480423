#include "kernels.h"

#include <stdbool.h>
#include <stdio.h>

typedef struct format {
  const char *name;
  int32_t bits, code_type, activation_type, scale_type, zp_type;
} format;

#define RT_FORMAT_ROW(name, bits, ...) {#name, bits, RT_FORMAT_TYPES(__VA_ARGS__)},
static const format formats[] = {RT_FORMATS(RT_FORMAT_ROW)};

static bool admits(int32_t listed, int32_t type) { return listed == RT_TYPE_ANY || listed == type; }

int32_t rt_format_of(const rt_matrix *matrix, int32_t activation_type) {
  for (int32_t i = 0; i < RT_FORMAT_COUNT; i++)
    if (formats[i].bits == matrix->bits && formats[i].code_type == matrix->code_type &&
        formats[i].activation_type == activation_type &&
        admits(formats[i].scale_type, matrix->scale_type) &&
        admits(formats[i].zp_type, matrix->zp_type))
      return i;
  return RT_NO_FORMAT;
}

int32_t rt_matmul_kernel_id(int32_t row, int32_t format) {
  return row ? RT_FIRST_FAST + format * RT_FAST_ROWS + row - 1 : RT_GENERAL_MATMUL;
}

rt_kernel_info rt_describe_kernel(int32_t id) {
  static const char *const shared[RT_FIRST_FAST] = {"route", "group", "combine", "general"};
  rt_kernel_info info = {0};
  if (id < RT_FIRST_FAST) {
    snprintf(info.symbol, sizeof info.symbol, "rt_%s", shared[id]);
    return info;
  }
  const int32_t index = (id - RT_FIRST_FAST) / RT_FAST_ROWS;
  info.module = 1 + index;
  info.row = 1 + (id - RT_FIRST_FAST) % RT_FAST_ROWS;
  info.bits = formats[index].bits;
  snprintf(info.symbol, sizeof info.symbol, "rt_%s_%s", rt_matmul_kernels[info.row].name,
           formats[index].name);
  return info;
}
