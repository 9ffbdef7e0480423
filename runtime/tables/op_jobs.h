/* The calls of calls.def, checked and simplified for a back end. None is empty. */
#ifndef RUNTIME_TABLES_OP_JOBS_H
#define RUNTIME_TABLES_OP_JOBS_H

#include "attention_jobs.h"
#include "index_jobs.h"
#include "rank_jobs.h"
#include "recurrence_job.h"
#include "sampling_job.h"

static inline rt_dense_args rt_projection_of(const rt_norm_args *norm) {
  const rt_dense_args product = {sizeof product,
                                 norm->type,
                                 norm->name,
                                 1,
                                 norm->rows,
                                 norm->width,
                                 norm->projected_width,
                                 norm->output,
                                 norm->projection,
                                 norm->projected,
                                 0,
                                 0};
  return product;
}

#endif
