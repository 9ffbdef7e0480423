/* The weight formats of formats.def, and the sizes of a matrix in one. */
#ifndef RUNTIME_TABLES_FORMATS_H
#define RUNTIME_TABLES_FORMATS_H

#include <stdbool.h>

#include "formats.def"
#include "jobs.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { RT_SMALLEST_BLOCK = 16 };

#define RT_WEIGHTS_ID(id, ...) RT_##id,
typedef enum rt_weights { RT_WEIGHT_FORMATS(RT_WEIGHTS_ID) RT_WEIGHTS_COUNT } rt_weights;

typedef struct rt_weight_format {
  const char *name, *label;
  int32_t code_type, bits, scale_type, block_size;
  bool square_blocks;
  const char *missing_option; /* NULL unless this build leaves the format out. */
} rt_weight_format;

extern const rt_weight_format rt_weight_formats[RT_WEIGHTS_COUNT];

/* A block size of 0 is a whole row. */
static inline bool rt_takes_block_size(const rt_weight_format *format, int64_t size) {
  if (format->block_size != RT_ANY_BLOCK) return size == format->block_size;
  return size || !format->square_blocks;
}

typedef enum rt_row_layout {
  RT_ROWS_TIGHT,  /* QMoE: a short last block takes only its own bytes. */
  RT_ROWS_PADDED, /* MatMulNBits: every block is whole. */
} rt_row_layout;

/* The one place that works out an FC's strides. Its format and sizes must have been checked. */
rt_matrix rt_lay_out(const rt_fc *fc, rt_row_layout layout);

#ifdef __cplusplus
}
#endif
#endif
