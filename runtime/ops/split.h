/* A QMoE layer whose experts lie in several places: on the device, in host memory and with other
 * ranks. Rank 0 routes, each place computes the rows that chose its experts, and the sums meet in
 * float32. */
#ifndef RUNTIME_OPS_SPLIT_H
#define RUNTIME_OPS_SPLIT_H

#include "offload.h"

/* What a model with such layers holds. */
typedef struct rt_split {
  rt_split_tensor *tensors; /* One for each constant. */
  int32_t tensor_count;
  int32_t number; /* As in an rt_order, or 0 without ranks. */
  rt_buffer parcel;
  rt_offload offload;
} rt_split;

static inline bool rt_is_split(const rt_split *split, const rt_experts *experts) {
  return split && (uintptr_t)experts->matrices->weights - (uintptr_t)split->tensors <
                      (size_t)split->tensor_count * sizeof *split->tensors;
}

/* These work on the context's current split. The first reserves memory, and completes the shape. */
rt_status rt_prepare_split_layer(rt_context *context, const rt_experts *experts, int64_t tokens,
                                 rt_problem *shape);
rt_status rt_lead_split_layer(rt_context *context, const rt_experts *experts,
                              const rt_problem *problem, const rt_chunk *chunk, const void *input,
                              const rt_fusion *whole);
/* Takes the details of an RT_RUN_LAYER. */
rt_status rt_follow_split_layer(rt_context *context, const void *details);

#endif
