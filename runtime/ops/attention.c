#include <math.h>

#include "core/arrivals.h"
#include "onnx-to-hip/limits.h"
#include "operands.h"
#include "sliding_cache.h"

static rt_status check_sizes(rt_error *error, const rt_attention_args *args) {
  RT_TRY(rt_check_range(error, "batch", args->batch, 0, RT_MAX_ATTENTION_BATCH));
  RT_TRY(rt_check_range(error, "length", args->length, 0, RT_MAX_SEQUENCE));
  RT_TRY(
      rt_check_range(error, "past_length", args->past_length, 0, RT_MAX_SEQUENCE - args->length));
  RT_TRY(rt_check_range(error, "heads", args->heads, 1, RT_MAX_HEADS));
  RT_TRY(rt_check_range(error, "kv_heads", args->kv_heads, 1, RT_MAX_HEADS));
  RT_TRY(rt_check_multiple(error, "heads", args->heads, args->kv_heads));
  RT_TRY(rt_check_range(error, "head_size", args->head_size, 1, RT_MAX_HEAD_SIZE));
  RT_TRY(rt_check_range(error, "value_size", args->value_size, 1, RT_MAX_HEAD_SIZE));
  /* With last_positions, each new query brings its key, or none does. */
  const int64_t most_extra =
      args->last_positions ? 0 : RT_MAX_SEQUENCE - args->past_length - args->length;
  RT_TRY(rt_check_range(error, "extra_keys", args->extra_keys, -args->length, most_extra));
  const int64_t new_keys = args->length + args->extra_keys;
  if (args->last_positions && new_keys)
    RT_TRY(rt_check_equal(error, "the number of new keys", new_keys, args->length));
  RT_TRY(rt_check_within(error, "reused_room", args->reused_room, 0,
                         args->last_positions ? new_keys : 0));
  if (args->last_positions)
    RT_TRY(rt_check_within(error, "length", args->length, 0,
                           args->past_length + new_keys - args->reused_room));
  return rt_check_axis(error, "batch times length times heads",
                       rt_token_count(RT_PACKING(args)) * args->heads);
}

static rt_status check_pages(rt_error *error, const rt_attention_args *args) {
  if (args->past_length || args->last_positions || args->key_counts || args->bias || args->scores)
    return rt_fail(error, RT_UNSUPPORTED,
                   "starts is set, expected no past_length, positions, counts, bias or scores");
  if (args->length) RT_TRY(rt_check_range(error, "batch", args->batch, 1, RT_MAX_ATTENTION_BATCH));
  if (args->extra_keys)
    RT_TRY(rt_check_equal(error, "extra_keys", args->extra_keys, -args->length));
  RT_TRY(rt_check_range(error, "a page's tokens", args->page_tokens, 1, RT_MAX_PAGE_TOKENS));
  RT_TRY(rt_check_range(error, "the page table's width", args->table_width, args->length > 0,
                        RT_MAX_SEQUENCE / args->page_tokens));
  return rt_check_range(
      error, "the number of pages", args->page_count, args->length > 0,
      rt_most_pages(args->page_tokens, args->kv_heads, rt_max(args->head_size, args->value_size)));
}

static rt_status check_rotary(rt_error *error, const rt_attention_args *args) {
  RT_TRY(rt_check_paired(error, "cosines and sines", args->cosines, args->sines));
  if (!args->cosines) return RT_OK;
  RT_TRY(rt_check_range(error, "rotary_positions", args->rotary_positions, 1, RT_MAX_AXIS));
  RT_TRY(rt_check_within(error, "rotary_width", args->rotary_width, 2, args->head_size));
  RT_TRY(rt_check_multiple(error, "rotary_width", args->rotary_width, 2));
  return rt_check_range(error, "rotary_interleaved", args->rotary_interleaved, 0, 1);
}

static rt_status check_mask(rt_error *error, const rt_attention_args *args) {
  RT_TRY(rt_check_number(error, "mask_type", args->mask_type));
  RT_TRY(rt_check_axis(error, "mask_rows", args->mask_rows));
  return rt_check_axis(error, "mask_width", args->mask_width);
}

static rt_status check_extras(rt_error *error, const rt_attention_args *args) {
  RT_TRY(rt_check_range(error, "lookahead", args->lookahead, 0, RT_MAX_SEQUENCE));
  if (args->query_gain || args->key_gain)
    RT_TRY(rt_check_float(error, "gain_type", args->gain_type));
  RT_TRY(rt_check_not_negative(error, "query_epsilon", args->query_epsilon));
  RT_TRY(rt_check_not_negative(error, "key_epsilon", args->key_epsilon));
  RT_TRY(rt_check_range(error, "score_stage", args->score_stage, 0, 3));
  if (args->scores && (args->cosines || args->query_gain || args->sinks || args->smooth_softmax))
    return rt_fail(error, RT_UNSUPPORTED,
                   "scores is set, expected none with rotation, a norm or sinks");
  if (!args->bias) return RT_OK;
  RT_TRY(rt_check_value_type(error, "bias_type", args->bias_type));
  RT_TRY(rt_check_equal(error, "bias_rank", args->bias_rank, 4));
  RT_TRY(rt_check_sizes(error, "a size of the bias", args->bias_shape, 4));
  const int64_t whole[] = {args->batch, args->heads, args->length};
  for (int32_t axis = 0; axis < 3; axis++)
    if (args->bias_shape[axis] != 1)
      RT_TRY(rt_check_equal(error, "a size of the bias", args->bias_shape[axis], whole[axis]));
  return rt_check_within(error, "the width of the bias", args->bias_shape[3], 0,
                         args->past_length + args->length + args->extra_keys);
}

static rt_status check_attention(rt_error *error, const rt_attention_args *args) {
  RT_TRY(rt_check_float(error, "type", args->type));
  RT_TRY(check_sizes(error, args));
  if (args->starts) RT_TRY(check_pages(error, args));
  RT_TRY(rt_check_paired(error, "key and value", args->key, args->value));
  RT_TRY(check_rotary(error, args));
  RT_TRY(rt_check_range(error, "window", args->window, 0, INT64_MAX));
  RT_TRY(rt_check_range(error, "smooth_softmax", args->smooth_softmax, 0, 1));
  RT_TRY(rt_check_not_negative(error, "softcap", args->softcap));
  RT_TRY(rt_check_reserved(error, args->reserved));
  RT_TRY(check_extras(error, args));
  if (args->mask) RT_TRY(check_mask(error, args));
  if (!isfinite(args->scale))
    return rt_fail(error, RT_INVALID_ARGUMENT, "scale is %g, expected a finite number",
                   args->scale);
  if ((args->past_key == args->present_key) != (args->past_value == args->present_value))
    return rt_fail(error, RT_INVALID_ARGUMENT,
                   "one of the key and value caches is updated in place, expected both or neither");
  return RT_OK;
}

static int64_t cache_elements(const rt_attention_args *args, int64_t length, int64_t size) {
  if (args->starts && length)
    return rt_elements(args->page_count, args->page_tokens, args->kv_heads, size);
  return rt_elements(args->batch, args->kv_heads, length, size);
}

static rt_status check_tensors(rt_context *context, const rt_attention_job *job) {
  const rt_attention_args *args = &job->args;
  const int32_t type = args->type;
  const int64_t tokens = rt_token_count(RT_PACKING(args)), paged = args->starts ? args->batch : 0;
  const int64_t keys = args->starts ? job->new_keys : args->batch * job->new_keys;
  /* Pages count whole, whatever their table holds. */
  const int64_t present = args->starts ? 1 : job->cache_length;
  const int64_t past = args->past_key == args->present_key ? 0
                       : args->starts                      ? 1
                                                           : args->past_length;
  const int64_t angles = args->cosines ? args->rotary_positions * args->rotary_width / 2 : 0;
  const rt_operand operands[] = {
      {"output", args->output, type, rt_elements(tokens, args->heads, args->value_size)},
      {"present_key", args->present_key, type, cache_elements(args, present, args->head_size)},
      {"present_value", args->present_value, type, cache_elements(args, present, args->value_size)},
      rt_optional("scores", args->scores, type,
                  rt_elements(tokens, args->heads, job->cache_length)),
      {"query", args->query, type, rt_elements(tokens, job->query_pitch)},
      rt_optional("key", args->key, type, rt_elements(keys, job->key_pitch)),
      rt_optional("value", args->value, type, rt_elements(keys, job->value_pitch)),
      {"past_key", args->past_key, type, cache_elements(args, past, args->head_size)},
      {"past_value", args->past_value, type, cache_elements(args, past, args->value_size)},
      rt_optional("last_positions", args->last_positions, RT_TYPE_INT32, args->batch),
      rt_optional("total_length", args->total_length, RT_TYPE_INT32, 1),
      rt_optional("key_counts", args->key_counts, RT_TYPE_INT64, args->batch),
      rt_optional("starts", args->starts, RT_TYPE_INT32, args->batch + 1),
      {"past_lengths", args->past_lengths, RT_TYPE_INT32, paged},
      {"page_table", args->page_table, RT_TYPE_INT32, paged * args->table_width},
      rt_optional("key_places", args->key_places, RT_TYPE_INT32, keys),
      {"cosines", args->cosines, type, angles},
      {"sines", args->sines, type, angles},
      rt_optional("sinks", args->sinks, type, args->heads),
      rt_optional("query_gain", args->query_gain, args->gain_type, args->head_size),
      rt_optional("key_gain", args->key_gain, args->gain_type, args->head_size),
      {"bias", args->bias, args->bias_type, args->bias ? rt_product(args->bias_shape, 4) : 0},
      rt_optional("mask", args->mask, args->mask_type,
                  args->mask ? rt_elements(args->mask_rows, args->mask_width) : 0)};
  return rt_check_operands(context, operands, RT_COUNT(operands), 4);
}

/* Settles what depends on where the cache lies. */
static void place_cache(const rt_context *context, rt_attention_args *args) {
  const bool in_place = args->past_length && args->past_key == args->present_key;
  /* A decoder writes its own masks, and has more room than they fill. */
  const bool is_decoders = in_place && !context->has_callers_inputs;
  if (is_decoders) args->mask = args->total_length = NULL;
  /* Whether one token follows padding is told by what lay in its place. */
  if (in_place && args->length == 1) args->mask = NULL;
  if (args->bias_is_padding && is_decoders) args->bias = NULL;
  if (args->bias_is_padding && !is_decoders) args->last_positions = NULL;
  if (!args->last_positions) args->mask = NULL;
  if (!args->mask) args->mask_width = 0; /* It grows, and so the launch would never repeat. */
  if (!args->present_key && !args->present_value && args->extra_keys == -args->length) {
    args->present_key = (void *)args->past_key;
    args->present_value = (void *)args->past_value;
  }
  /* An empty past has no address of its own, and nothing to copy. */
  if (!args->past_length && !args->starts) {
    args->past_key = args->present_key;
    args->past_value = args->present_value;
  }
}

static rt_attention_job job_of(const rt_attention_args *args) {
  const int64_t new_keys = args->length + args->extra_keys;
  rt_attention_job job = {*args,
                          args->heads * args->head_size,
                          args->kv_heads * args->head_size,
                          args->kv_heads * args->value_size,
                          (int32_t)new_keys,
                          (int32_t)(args->past_length + new_keys - args->reused_room),
                          .query_factor = 1};
  if (args->starts) {
    job.cache_length = (int32_t)(args->table_width * args->page_tokens);
    job.page_reciprocal = (uint64_t)rt_ceil_div(INT64_C(1) << 40, args->page_tokens);
  }
  if (!args->key)
    job.query_pitch = job.key_pitch = job.value_pitch += job.query_pitch + job.key_pitch;
  /* Turning may make a float16 too large, by up to the root of 2. */
  if (args->cosines && args->type == RT_TYPE_FLOAT16) job.query_factor = 0.5F;
  job.args.scale /= job.query_factor;
  if (!args->bias) return job;
  job.bias_width = args->bias_shape[3];
  for (int32_t axis = 0; axis < 3; axis++)
    if (args->bias_shape[axis] > 1)
      job.bias_strides[axis] = rt_product(args->bias_shape + axis + 1, 3 - axis);
  return job;
}

/* Pages are updated in place. A caller that has two buffers for them gets a copy first. */
static rt_status carry_pages_over(rt_context *context, rt_attention_args *args) {
  if (context->dry_run || args->past_key == args->present_key || !args->page_count) return RT_OK;
  const int64_t head_bytes = rt_bytes_of(args->type, cache_elements(args, 1, 1));
  RT_TRY(context->backend->copy(context->device, args->present_key, args->past_key,
                                (size_t)(head_bytes * args->head_size), RT_ON_DEVICE));
  return context->backend->copy(context->device, args->present_value, args->past_value,
                                (size_t)(head_bytes * args->value_size), RT_ON_DEVICE);
}

rt_status rt_enqueue_attention(rt_context *context, rt_attention_args *args) {
  if (!args->value_size) args->value_size = args->head_size;
  RT_TRY(rt_check_range(&context->error, "length", args->length, 0, RT_MAX_SEQUENCE));
  rt_sliding sliding = {0};
  if (args->sliding_tokens && args->sliding_tokens > args->past_length)
    RT_TRY(rt_plan_sliding(context, args, &sliding));
  place_cache(context, args);
  RT_TRY(check_attention(&context->error, args));
  if (!args->cosines) args->rotary_positions = args->rotary_width = 0;
  if (args->cosines)
    context->most_positions = rt_min(context->most_positions, args->rotary_positions);
  if (args->window > RT_MAX_SEQUENCE) args->window = 0;
  if (args->scale == 0) args->scale = 1 / sqrtf((float)args->head_size);

  rt_attention_job job = job_of(args);
  if (!args->key)
    RT_TRY(rt_check_equal(&context->error, "extra_keys, without a key,", args->extra_keys, 0));
  RT_TRY(check_tensors(context, &job));
  if (args->starts) RT_TRY(carry_pages_over(context, args));
  if (!args->batch || (args->starts && !args->length)) return RT_OK;
  if (!args->key && args->length) {
    job.args.key =
        (const char *)args->query + rt_bytes_of(args->type, args->heads * args->head_size);
    job.args.value =
        (const char *)job.args.key + rt_bytes_of(args->type, args->kv_heads * args->head_size);
  }
  /* Without new tokens the whole past is kept, whatever the positions say. */
  if (!args->length) job.args.mask = job.args.last_positions = NULL;

  RT_TRY(rt_buffer_reserve(context, &context->scratch,
                           context->backend->attention_workspace(context->device, &job)));
  job.workspace = context->scratch.data;
  RT_TRY(rt_get_arrivals(context, &job.arrivals));
  RT_TRY(rt_arm_fault(context, &job.fault));
  if (context->dry_run) return RT_OK;
  sliding.spread.fault = sliding.gather.fault = job.fault;
  if (sliding.spread.count) RT_TRY(context->backend->slide(context->device, &sliding.spread));
  RT_TRY(context->backend->attention(context->device, &job));
  if (sliding.gather.count) RT_TRY(context->backend->slide(context->device, &sliding.gather));
  const rt_scores_job scores = {args->batch * args->heads * args->length, job.fault, job};
  return args->scores && scores.count ? context->backend->scores(context->device, &scores) : RT_OK;
}
