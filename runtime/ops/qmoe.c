#include <float.h>
#include <inttypes.h>

#include "activation.h"
#include "matrix.h"
#include "onnx-to-hip/limits.h"
#include "operands.h"
#include "split.h"

static const void *element_at(const void *array, int32_t type, int64_t index) {
  return (const char *)array + rt_bytes_of(type, index);
}

static rt_routing routing_from(const rt_qmoe_args *args, int64_t first_token) {
  const int64_t first = first_token * args->experts;
  rt_routing routing = {.logits = element_at(args->router_logits, args->router_type, first),
                        .logit_type = args->router_type,
                        .experts = (int32_t)args->experts,
                        .top_k = (int32_t)args->top_k,
                        .normalize = args->normalize_routing_weights,
                        .sparse_mixer = args->use_sparse_mixer && !args->router_weights};
  if (args->router_weights) {
    routing.weights = element_at(args->router_weights, args->router_weights_type, first);
    routing.weight_type = args->router_weights_type;
    routing.epsilon = args->router_weights_epsilon;
  }
  return routing;
}

typedef struct call {
  const rt_qmoe_args *args;
  rt_experts experts;
} call;

static rt_status run_chunk(rt_context *context, const void *operation, int64_t first,
                           const rt_problem *problem, const rt_chunk *chunk) {
  const call *own = operation;
  const rt_qmoe_args *args = own->args;
  const int32_t hidden = problem->matrices[0]->k;
  const void *input = element_at(args->input, args->type, first * hidden);
  void *output = (char *)args->output + rt_bytes_of(args->type, first * hidden);
  const rt_fusion whole = {routing_from(args, first), output, args->type};
  if (problem->is_split)
    return rt_lead_split_layer(context, &own->experts, problem, chunk, input, &whole);

  if (!chunk->plan.fused) {
    rt_group_job group = rt_chunk_group_job(problem, chunk, input);
    group.routing = whole.routing;
    RT_TRY(rt_chunk_group(context, chunk, &group));
  }
  RT_TRY(rt_run_fcs(context, &own->experts, problem, chunk, input, &whole));
  if (chunk->plan.fused) return RT_OK;

  const rt_combine_job combine = {.partial = chunk->partial,
                                  .narrow = chunk->narrow_partial,
                                  .mix = chunk->mix,
                                  .output = output,
                                  .type = args->type,
                                  .tokens = problem->tokens,
                                  .top_k = problem->top_k,
                                  .n = hidden};
  return context->backend->combine(context->device, &combine);
}

static rt_status check_routing(rt_error *error, const rt_qmoe_args *args) {
  RT_TRY(rt_check_float(error, "router_type", args->router_type));
  RT_TRY(rt_check_range(error, "experts", args->experts, 1, RT_MAX_EXPERTS));
  if (args->top_k > args->experts)
    return rt_fail(error, RT_INVALID_ARGUMENT,
                   "top_k is %" PRId64 ", expected at most the %" PRId64 " experts", args->top_k,
                   args->experts);
  RT_TRY(rt_check_range(error, "top_k", args->top_k, 1, RT_MAX_TOP_K));
  RT_TRY(rt_check_range(error, "normalize_routing_weights", args->normalize_routing_weights, 0, 1));
  RT_TRY(rt_check_range(error, "use_sparse_mixer", args->use_sparse_mixer, 0, 1));
  RT_TRY(rt_check_not_negative(error, "router_weights_epsilon", args->router_weights_epsilon));
  if (args->router_weights)
    return rt_check_float(error, "router_weights_type", args->router_weights_type);
  if (!args->use_sparse_mixer) return RT_OK;
  return rt_check_equal(error, "top_k, with use_sparse_mixer,", args->top_k, 2);
}

static rt_status read_fc(rt_error *error, const char *what, const rt_fc *fc, int64_t experts,
                         rt_matrix *matrix) {
  RT_TRY(rt_read_matrix(error, what, fc, experts, RT_ROWS_TIGHT, matrix));
  if (!matrix->block_index) return RT_OK;
  return rt_fail(error, RT_UNSUPPORTED, "%s: block_index is set, expected none in QMoE", what);
}

static rt_status read_fcs(rt_error *error, const rt_qmoe_args *args, rt_matrix *fc1, rt_matrix *fc2,
                          rt_matrix *fc3) {
  RT_TRY(read_fc(error, "fc1", args->fc1, args->experts, fc1));
  RT_TRY(read_fc(error, "fc2", args->fc2, args->experts, fc2));
  if (rt_fc1_holds_up_rows(args))
    RT_TRY(rt_check_equal(error, "fc1's n, which must be twice fc2's k,", fc1->n,
                          INT64_C(2) * fc2->k));
  else
    RT_TRY(rt_check_equal(error, "fc1's n, which must be fc2's k,", fc1->n, fc2->k));
  RT_TRY(rt_check_equal(error, "fc2's n, which must be fc1's k,", fc2->n, fc1->k));
  if (!args->fc3) return RT_OK;
  RT_TRY(read_fc(error, "fc3", args->fc3, args->experts, fc3));
  RT_TRY(rt_check_equal(error, "fc3's n, which must be fc1's,", fc3->n, fc1->n));
  return rt_check_equal(error, "fc3's k, which must be fc1's,", fc3->k, fc1->k);
}

static rt_status check_tensors(rt_context *context, const rt_qmoe_args *args, int64_t hidden) {
  const int64_t routes = args->tokens * args->experts;
  const rt_operand operands[] = {
      {"output", args->output, args->type, args->tokens * hidden},
      {"input", args->input, args->type, args->tokens * hidden},
      {"router_logits", args->router_logits, args->router_type, routes},
      rt_optional("router_weights", args->router_weights, args->router_weights_type, routes)};
  return rt_check_operands(context, operands, RT_COUNT(operands), 1);
}

rt_status rt_enqueue_qmoe(rt_context *context, rt_qmoe_args *args) {
  /* Format 1 stores ONNX's limit as it is, where 0 clamps. */
  if (context->running_format == 1 && args->swiglu_limit == 0) args->swiglu_limit = FLT_MIN;
  rt_error *error = &context->error;
  RT_TRY(rt_check_float(error, "type", args->type));
  RT_TRY(rt_check_range(error, "tokens", args->tokens, 0, RT_MAX_ROWS));
  RT_TRY(check_routing(error, args));
  RT_TRY(rt_check_activation(error, args));
  call own = {args,
              {.matrix_count = args->fc3 ? 3 : 2,
               .epilogue = rt_fc1_holds_up_rows(args) ? RT_STORE_SWIGLU : RT_STORE_ACTIVATED,
               .type = args->type,
               .count = (int32_t)args->experts,
               .top_k = (int32_t)args->top_k}};
  rt_matrix *matrices = own.experts.matrices;
  RT_TRY(read_fcs(error, args, &matrices[0], &matrices[1], &matrices[2]));
  RT_TRY(check_tensors(context, args, matrices[0].k));
  own.experts.activator = rt_activator_of(args, matrices[1].k);

  rt_problem shape = rt_problem_of(&own.experts);
  shape.tokens = context->chunk_tokens;
  shape.input = args->input;
  shape.mixes_freely = args->router_weights;
  if (rt_is_split(context->split, &own.experts))
    RT_TRY(rt_prepare_split_layer(context, &own.experts, args->tokens, &shape));
  return rt_run_in_chunks(context, &shape, args->tokens, run_chunk, &own);
}
