#include <inttypes.h>
#include <math.h>

#include "checks.h"
#include "matmul_nbits.h"
#include "matrix.h"
#include "onnx-to-hip/limits.h"
#include "sized_struct.h"

static rt_swiglu swiglu_of(const rt_qmoe_args *args, int32_t inter) {
  const bool interleaved = args->activation == RT_ACTIVATION_SWIGLU_INTERLEAVED;
  return (rt_swiglu){.row_step = interleaved ? 2 : 1,
                     .up_offset = interleaved ? 1 : inter,
                     .alpha = args->activation_alpha,
                     .beta = args->activation_beta,
                     .limit = args->swiglu_limit};
}

static rt_status run_chunk(rt_context *context, const void *operation, int64_t first,
                           const rt_problem *problem, const rt_chunk *chunk) {
  const rt_qmoe_args *args = operation;
  const int32_t hidden = problem->matrices[0]->k, inter = problem->matrices[1]->k;
  const uint16_t *input = (const uint16_t *)args->input + first * hidden;
  uint16_t *output = (uint16_t *)args->output + first * hidden;
  const rt_routing routing = {.logits =
                                  (const uint16_t *)args->router_logits + first * args->experts,
                              .experts = problem->groups,
                              .top_k = problem->top_k,
                              .normalize = args->normalize_routing_weights};
  const bool fused = chunk->plan.fused;

  if (!fused) {
    rt_group_job group = rt_chunk_group_job(problem, chunk, input);
    group.routing = routing;
    RT_TRY(context->backend->group(context->device, &group));
  }

  rt_matmul_job fc1 = rt_chunk_matmul_job(problem, chunk, input);
  if (fused) fc1.routing = routing;
  fc1.epilogue = RT_STORE_SWIGLU;
  fc1.swiglu = swiglu_of(args, inter);
  fc1.output = chunk->hidden;
  fc1.output_pitch = chunk->hidden_pitch;
  RT_TRY(hip_matmul_nbits_job(context, &chunk->plan, &fc1));

  const rt_matmul_job fc2 = {.matrix = *problem->matrices[1],
                             .rows = chunk->rows,
                             .routing = fc1.routing,
                             .input = chunk->hidden,
                             .input_pitch = chunk->hidden_pitch,
                             .rows_per_input = 1,
                             .epilogue = fused ? RT_STORE_COMBINED : RT_STORE_FLOAT32,
                             .output = fused ? (void *)output : chunk->partial,
                             .output_pitch = hidden,
                             .workspace = chunk->workspace,
                             .follows_matmul = true};
  RT_TRY(hip_matmul_nbits_job(context, &chunk->plan, &fc2));
  if (fused) return RT_OK;

  const rt_combine_job combine = {.partial = chunk->partial,
                                  .mix = chunk->mix,
                                  .output = output,
                                  .tokens = problem->tokens,
                                  .top_k = problem->top_k,
                                  .n = hidden};
  return context->backend->combine(context->device, &combine);
}

static rt_status check_attributes(rt_error *error, const rt_qmoe_args *args) {
  RT_TRY(rt_check_float16(error, "type", args->type));
  RT_TRY(rt_check_float16(error, "router_type", args->router_type));
  RT_TRY(rt_check_range(error, "tokens", args->tokens, 0, RT_MAX_ROWS));
  RT_TRY(rt_check_range(error, "experts", args->experts, 1, RT_MAX_EXPERTS));
  if (args->top_k > args->experts)
    return rt_fail(error, RT_INVALID_ARGUMENT,
                   "top_k is %" PRId64 ", expected at most the %" PRId64 " experts", args->top_k,
                   args->experts);
  RT_TRY(rt_check_range(error, "top_k", args->top_k, 1, RT_MAX_TOP_K));
  RT_TRY(rt_check_range(error, "normalize_routing_weights", args->normalize_routing_weights, 0, 1));
  RT_TRY(rt_check_range(error, "activation", args->activation, RT_ACTIVATION_SWIGLU_INTERLEAVED,
                        RT_ACTIVATION_SWIGLU_HALVES));
  if (!isfinite(args->activation_alpha) || !isfinite(args->activation_beta))
    return rt_fail(error, RT_INVALID_ARGUMENT,
                   "activation_alpha and activation_beta are %g and %g, expected finite numbers",
                   args->activation_alpha, args->activation_beta);
  if (!(args->swiglu_limit >= 0))
    return rt_fail(error, RT_INVALID_ARGUMENT, "swiglu_limit is %g, expected 0 or more",
                   args->swiglu_limit);
  return RT_OK;
}

static rt_status qmoe(rt_context *context, const rt_qmoe_args *args) {
  rt_error *error = &context->error;
  RT_TRY(check_attributes(error, args));
  rt_matrix fc1, fc2;
  RT_TRY(rt_read_matrix(error, "fc1", args->fc1, args->experts, RT_ROWS_TIGHT, &fc1));
  RT_TRY(rt_read_matrix(error, "fc2", args->fc2, args->experts, RT_ROWS_TIGHT, &fc2));
  RT_TRY(rt_check_equal(error, "fc1's n, which must be twice fc2's k,", fc1.n, INT64_C(2) * fc2.k));
  RT_TRY(rt_check_equal(error, "fc2's n, which must be fc1's k,", fc2.n, fc1.k));

  const uint64_t tokens = (uint64_t)args->tokens, half = sizeof(uint16_t);
  const rt_span output = {args->output, tokens * (uint64_t)fc2.n * half};
  const rt_span logits = {args->router_logits, tokens * (uint64_t)args->experts * half};
  RT_TRY(rt_check_pointer(error, "output", output, half));
  RT_TRY(rt_check_input(context, "input", (rt_span){args->input, output.bytes}, half, output));
  RT_TRY(rt_check_input(context, "router_logits", logits, half, output));

  const rt_problem shape = {.matrices = {&fc1, &fc2},
                            .input = args->input,
                            .top_k = (int32_t)args->top_k,
                            .groups = (int32_t)args->experts,
                            .listed = true};
  return rt_run_in_chunks(context, &shape, args->tokens, run_chunk, args);
}

rt_status wrap_qmoe(rt_context *context, const rt_qmoe_args *args) {
  RT_TRY(rt_context_check(context));
  rt_qmoe_args own;
  RT_TRY(rt_read_sized(&context->error, "rt_qmoe_args", args,
                       RT_SIZE_THROUGH(rt_qmoe_args, swiglu_limit), &own, sizeof own));
  return rt_locate(&context->error, qmoe(context, &own), own.name);
}
