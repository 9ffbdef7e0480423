/* The calls that carry a state of fixed size from one token to the next. */
#include <math.h>

#include "onnx-to-hip/limits.h"
#include "operands.h"

/* For packed tokens, the past is the present's pool too, so only that is an operand. */
static rt_status check_slots(rt_context *context, rt_packing packing, const int32_t *slots,
                             int64_t count, bool is_one_pool) {
  rt_error *error = &context->error;
  RT_TRY(rt_check_paired(error, "starts and slots", packing.starts, slots));
  if (!slots) return RT_OK;
  RT_TRY(rt_check_within(error, "batch", packing.batch, 1, packing.length));
  RT_TRY(rt_check_range(error, "slot_count", count, 1, RT_MAX_AXIS));
  if (!is_one_pool)
    return rt_fail(error, RT_INVALID_ARGUMENT, "slots is set, expected the past as the present");
  const rt_operand lists[] = {{"starts", packing.starts, RT_TYPE_INT32, packing.batch + 1},
                              {"slots", slots, RT_TYPE_INT32, 2 * packing.batch}};
  return rt_check_operands(context, lists, RT_COUNT(lists), 0);
}
#define CHECK_SLOTS(context, args)                                                                 \
  check_slots(context, RT_PACKING(args), (args)->slots, (args)->slot_count,                        \
              (args)->past == (args)->present)

rt_status rt_enqueue_convolution(rt_context *context, rt_convolution_args *args) {
  rt_error *error = &context->error;
  const int32_t type = args->type;
  RT_TRY(rt_check_float(error, "type", type));
  RT_TRY(rt_check_reserved(error, args->reserved));
  RT_TRY(RT_CHECK_SIZES(error, "batch or channels", args->batch, args->channels));
  RT_TRY(rt_check_range(error, "length", args->length, 0, RT_MAX_SEQUENCE));
  RT_TRY(rt_check_range(error, "taps", args->taps, 1, RT_MAX_SEQUENCE));
  RT_TRY(rt_check_range(error, "dilation", args->dilation, 1, RT_MAX_SEQUENCE / args->taps));
  RT_TRY(CHECK_SLOTS(context, args));
  if (args->starts) RT_TRY(rt_check_equal(error, "channels_last", args->channels_last, 1));
  const int64_t count = rt_elements(rt_token_count(RT_PACKING(args)), args->channels);
  const int64_t state = rt_elements(args->slots ? args->slot_count : args->batch, args->channels,
                                    (args->taps - 1) * args->dilation);
  const rt_operand operands[] = {
      {"output", args->output, type, count},
      {"present", args->present, type, state},
      {"input", args->input, type, count},
      {"weights", args->weights, type, rt_elements(args->channels, args->taps)},
      rt_optional("bias", args->bias, type, args->channels),
      rt_optional("past", args->past, type, args->slots ? 0 : state)};
  RT_TRY(rt_check_operands(context, operands, RT_COUNT(operands), 2));
  return context->dry_run || !(count + state)
             ? RT_OK
             : context->backend->convolution(context->device, args);
}

static rt_status check_heads(rt_error *error, const rt_recurrence_args *args) {
  RT_TRY(rt_check_range(error, "query_heads", args->query_heads, 1, RT_MAX_HEADS));
  RT_TRY(rt_check_range(error, "key_heads", args->key_heads, 1, RT_MAX_HEADS));
  RT_TRY(rt_check_range(error, "value_heads", args->value_heads, 1, RT_MAX_HEADS));
  RT_TRY(rt_check_multiple(error, "value_heads", args->value_heads, args->key_heads));
  RT_TRY(rt_check_multiple(error, "the larger of query_heads and value_heads",
                           rt_max(args->query_heads, args->value_heads),
                           rt_min(args->query_heads, args->value_heads)));
  RT_TRY(rt_check_range(error, "key_size", args->key_size, 1, RT_MAX_RECURRENT_KEY_SIZE));
  return rt_check_range(error, "value_size", args->value_size, 1, RT_MAX_HEAD_SIZE);
}

static rt_status check_recurrence(rt_error *error, const rt_recurrence_args *args) {
  RT_TRY(rt_check_float(error, "type", args->type));
  RT_TRY(rt_check_float(error, "state_type", args->state_type));
  if (args->decays || args->rates) RT_TRY(rt_check_float(error, "gate_type", args->gate_type));
  RT_TRY(rt_check_range(error, "batch", args->batch, 0, RT_MAX_ATTENTION_BATCH));
  RT_TRY(rt_check_range(error, "length", args->length, 0, RT_MAX_SEQUENCE));
  RT_TRY(check_heads(error, args));
  RT_TRY(rt_check_paired(error, "key and value", args->key, args->value));
  RT_TRY(rt_check_paired(error, "decay_gains and decay_biases", args->decay_gains,
                         args->decay_biases));
  RT_TRY(rt_check_not_negative(error, "the size of scale", fabsf(args->scale)));
  return rt_check_not_negative(error, "epsilon", args->epsilon);
}

static rt_status check_tensors(rt_context *context, const rt_recurrence_job *job) {
  const rt_recurrence_args *args = &job->args;
  const int64_t tokens = rt_token_count(RT_PACKING(args)),
                gates = rt_elements(tokens, args->value_heads);
  const int64_t state = rt_elements(args->slots ? args->slot_count : args->batch, args->value_heads,
                                    args->key_size, args->value_size);
  const rt_operand operands[] = {
      {"output", args->output, args->type,
       rt_elements(gates, job->outputs_per_state, args->value_size)},
      {"present", args->present, args->state_type, state},
      {"query", args->query, args->type, rt_elements(tokens, job->query_pitch)},
      rt_optional("key", args->key, args->type, rt_elements(tokens, job->key_pitch)),
      rt_optional("value", args->value, args->type, rt_elements(tokens, job->value_pitch)),
      rt_optional("decays", args->decays, args->gate_type,
                  rt_elements(gates, args->decays_by_key ? args->key_size : 1)),
      rt_optional("rates", args->rates, args->gate_type, args->shares_rates ? tokens : gates),
      rt_optional("decay_gains", args->decay_gains, RT_TYPE_FLOAT32, args->value_heads),
      rt_optional("decay_biases", args->decay_biases, RT_TYPE_FLOAT32, args->value_heads),
      rt_optional("past", args->past, args->state_type, args->slots ? 0 : state)};
  return rt_check_operands(context, operands, RT_COUNT(operands), 2);
}

rt_status rt_enqueue_recurrence(rt_context *context, rt_recurrence_args *args) {
  RT_TRY(check_recurrence(&context->error, args));
  RT_TRY(CHECK_SLOTS(context, args));
  const int64_t queries = args->query_heads * args->key_size,
                keys = args->key_heads * args->key_size;
  rt_recurrence_job job = {*args, queries, keys, args->value_heads * args->value_size,
                           .outputs_per_state =
                               (int32_t)rt_ceil_div(args->query_heads, args->value_heads)};
  if (!args->key) job.query_pitch = job.key_pitch = job.value_pitch += queries + keys;
  RT_TRY(check_tensors(context, &job));
  if (!args->batch) return RT_OK;
  if (!args->key && args->length) {
    job.args.key = (const char *)args->query + rt_bytes_of(args->type, queries);
    job.args.value = (const char *)job.args.key + rt_bytes_of(args->type, keys);
  }
  RT_TRY(rt_buffer_reserve(context, &context->scratch,
                           context->backend->recurrence_workspace(context->device, &job)));
  job.workspace = context->scratch.data;
  return context->dry_run ? RT_OK : context->backend->recurrence(context->device, &job);
}
