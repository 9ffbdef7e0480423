#ifndef RUNTIME_MATMUL_NBITS_H
#define RUNTIME_MATMUL_NBITS_H

#include "chunk.h"

/* The internal form of hip_matmul_nbits: one launch over all groups, for matrix 0 or 1 of a plan.
 */
rt_status hip_matmul_nbits_job(rt_context *context, const rt_plan *plan, int matrix,
                               const rt_matmul_job *job);

#endif
