/* The calls of calls.def, checked and simplified for a back end. None is empty. */
#ifndef RUNTIME_TABLES_OP_JOBS_H
#define RUNTIME_TABLES_OP_JOBS_H

#include "attention_jobs.h"
#include "index_jobs.h"
#include "rank_jobs.h"
#include "recurrence_job.h"

/* For each row, the index of its first largest value. NaN ranks last, and a row of them gives -1.
 */
typedef struct rt_best_job {
  const void *values; /* [rows, width] */
  int64_t *indices;
  int32_t type, rows, width;
} rt_best_job;

#endif
