/* The one place that knows how an FC's tensors are laid out. */
#ifndef RUNTIME_OPS_MATRIX_H
#define RUNTIME_OPS_MATRIX_H

#include "base/error.h"
#include "tables/jobs.h"

typedef enum rt_row_layout {
  RT_ROWS_TIGHT,  /* QMoE: a short last block takes only its own bytes. */
  RT_ROWS_PADDED, /* MatMulNBits: every block is whole. */
} rt_row_layout;

/* Checks a caller's FC, works out its strides, and holds each tensor's size against them.
 * Groups must be within RT_MAX_EXPERTS. */
rt_status rt_read_matrix(rt_error *error, const char *what, const rt_fc *fc, int64_t groups,
                         rt_row_layout layout, rt_matrix *matrix);

#endif
