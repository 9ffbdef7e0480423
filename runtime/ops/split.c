#include "split.h"

#include "copies.h"
#include "core/teamwork.h"

typedef struct layer_order {
  rt_experts experts;
  uintptr_t tensors; /* Rank 0's, into which those point. */
  int64_t tokens;
} layer_order;
static_assert(sizeof(layer_order) <= sizeof((rt_order){0}.details), "an order holds it");

/* A reduction may add in an order that goes by its size, so in batch-invariant mode each rank's sum
 * travels alone. */
static int32_t count_sums(const rt_context *context) {
  return context->split->number && context->device->batch_invariant ? context->info.rank_count : 1;
}

rt_status rt_prepare_split_layer(rt_context *context, const rt_experts *experts, int64_t tokens,
                                 rt_problem *shape) {
  rt_split *split = context->split;
  if (context->backend->is_capturing(context->device))
    return rt_fail(&context->error, RT_UNSUPPORTED,
                   "its experts are not all on this GPU, so it cannot be captured in a graph");
  shape->is_split = true;
  shape->input = NULL; /* A parcel's is aligned. */
  tokens = rt_min(tokens, context->chunk_tokens);
  if (rt_share_of(experts)->on_host)
    RT_TRY(rt_prepare_offload(context, &split->offload, experts, tokens));
  return rt_buffer_reserve(context, &split->parcel,
                           rt_parcel_bytes(experts, tokens, count_sums(context)));
}

static rt_share_run begin_run(rt_context *context, const rt_experts *experts,
                              const rt_problem *problem, const rt_chunk *chunk) {
  const rt_parcel parcel = rt_parcel_at(context->split->parcel.data, experts, problem->tokens);
  return (rt_share_run){context, experts, problem, chunk, parcel, false};
}

static const void *on_device(const rt_split_tensor *tensor, void *unused) {
  (void)unused;
  return tensor->device;
}

static rt_status run_own_share(rt_share_run run, void *output, int32_t type) {
  const rt_share *share = rt_share_of(run.experts);
  rt_offload *offload = &run.context->split->offload;
  const rt_experts resident = rt_relocated(run.experts, on_device, NULL);
  bool has_sum = false;
  if (share->on_host) RT_TRY(rt_begin_host_experts(&run, offload));
  if (share->on_device) RT_TRY(rt_run_range(&run, &resident, share->first, share->on_device));
  if (share->on_host) RT_TRY(rt_finish_host_experts(&run, offload, &has_sum));
  return rt_add_range(&run, share->first, share->on_device + (has_sum ? 0 : share->on_host),
                      has_sum, output, type);
}

/* Leaves rank 0 with sums that only need adding. */
static rt_status run_with_others(rt_share_run *run) {
  rt_context *context = run->context;
  const int64_t tokens = run->problem->tokens, count = tokens * run->experts->matrices->k;
  const int32_t sum_count = count_sums(context);
  float *sums = run->parcel.sums;
  RT_TRY(rt_broadcast_tensor(context, run->parcel.chosen, rt_parcel_bytes(run->experts, tokens, 0),
                             0));
  RT_TRY(run_own_share(*run, sums + context->info.rank % sum_count * count, RT_TYPE_FLOAT32));
  if (sum_count == 1) return rt_add_at_first_rank(context, sums, count);
  for (int32_t rank = 1; rank < sum_count; rank++)
    RT_TRY(rt_broadcast_tensor(context, sums + rank * count, (size_t)count * sizeof *sums, rank));
  return RT_OK;
}

static rt_status lead_others(rt_share_run *run) {
  rt_context *context = run->context;
  rt_ranks *ranks = &context->ranks;
  const layer_order order = {*run->experts, (uintptr_t)context->split->tensors,
                             run->problem->tokens};
  RT_TRY(rt_give_order(context, RT_RUN_LAYER, context->split->number, &order, sizeof order));
  rt_watch(ranks->dog, "in a layer", RT_FOR_WORK);
  ranks->is_out_of_step = true;
  RT_TRY(run_with_others(run));
  ranks->is_out_of_step = false;
  rt_watch(ranks->dog, NULL, RT_FOR_WORK);
  return RT_OK;
}

rt_status rt_lead_split_layer(rt_context *context, const rt_experts *experts,
                              const rt_problem *problem, const rt_chunk *chunk, const void *input,
                              const rt_fusion *whole) {
  rt_share_run run = begin_run(context, experts, problem, chunk);
  const rt_group_job route = {whole->routing, problem->tokens, run.parcel.chosen,
                              .mix = run.parcel.mix};
  const int64_t bytes = rt_bytes_of(experts->type, (int64_t)problem->tokens * experts->matrices->k);
  RT_TRY(context->backend->group(context->device, &route));
  RT_TRY(rt_copy_by_kernel(context, run.parcel.input, input, (size_t)bytes));
  if (!context->split->number) return run_own_share(run, whole->output, whole->type);
  RT_TRY(lead_others(&run));
  return rt_add_range(&run, 0, 0, count_sums(context), whole->output, whole->type);
}

static rt_status follow_chunk(rt_context *context, const void *experts, int64_t first,
                              const rt_problem *problem, const rt_chunk *chunk) {
  (void)first; /* Rank 0's chunk is one here too. */
  rt_share_run run = begin_run(context, experts, problem, chunk);
  return run_with_others(&run);
}

typedef struct tables {
  uintptr_t theirs;
  const rt_split_tensor *ours;
} tables;

static const void *in_own_table(const rt_split_tensor *tensor, void *argument) {
  const tables *both = argument;
  return &both->ours[((uintptr_t)tensor - both->theirs) / sizeof *tensor];
}

rt_status rt_follow_split_layer(rt_context *context, const void *details) {
  layer_order order;
  memcpy(&order, details, sizeof order);
  const rt_experts experts =
      rt_relocated(&order.experts, in_own_table, &(tables){order.tensors, context->split->tensors});
  rt_problem shape = rt_problem_of(&experts);
  shape.tokens = context->chunk_tokens;
  RT_TRY(rt_prepare_split_layer(context, &experts, order.tokens, &shape));
  return rt_run_in_chunks(context, &shape, order.tokens, follow_chunk, &experts);
}
