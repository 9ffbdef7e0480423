#ifndef RUNTIME_OPS_MATMUL_NBITS_H
#define RUNTIME_OPS_MATMUL_NBITS_H

#include "chunk.h"

/* The internal form of hip_matmul_nbits: one launch over all groups. */
rt_status hip_matmul_nbits_job(rt_context *context, const rt_plan *plan, const rt_matmul_job *job);

#endif
