#include <math.h>

#include "onnx-to-hip/limits.h"
#include "operands.h"

static rt_status check_sizes(rt_error *error, const rt_attention_args *args) {
  RT_TRY(rt_check_range(error, "batch", args->batch, 0, RT_MAX_ATTENTION_BATCH));
  RT_TRY(rt_check_range(error, "length", args->length, 0, RT_MAX_SEQUENCE));
  RT_TRY(
      rt_check_range(error, "past_length", args->past_length, 0, RT_MAX_SEQUENCE - args->length));
  RT_TRY(rt_check_range(error, "heads", args->heads, 1, RT_MAX_HEADS));
  RT_TRY(rt_check_range(error, "kv_heads", args->kv_heads, 1, RT_MAX_HEADS));
  RT_TRY(rt_check_multiple(error, "heads", args->heads, args->kv_heads));
  RT_TRY(rt_check_range(error, "head_size", args->head_size, 1, RT_MAX_HEAD_SIZE));
  return rt_check_axis(error, "batch times length times heads",
                       args->batch * args->length * args->heads);
}

static rt_status check_paired(rt_error *error, const char *names, const void *a, const void *b) {
  if (!a == !b) return RT_OK;
  return rt_fail(error, RT_INVALID_ARGUMENT, "one of %s is NULL, expected both or neither", names);
}

static rt_status check_rotary(rt_error *error, const rt_attention_args *args) {
  RT_TRY(check_paired(error, "cosines and sines", args->cosines, args->sines));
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

static rt_status check_attention(rt_error *error, const rt_attention_args *args) {
  RT_TRY(rt_check_float(error, "type", args->type));
  RT_TRY(check_sizes(error, args));
  RT_TRY(check_paired(error, "key and value", args->key, args->value));
  RT_TRY(check_rotary(error, args));
  RT_TRY(rt_check_range(error, "window", args->window, 0, INT64_MAX));
  RT_TRY(rt_check_range(error, "smooth_softmax", args->smooth_softmax, 0, 1));
  RT_TRY(rt_check_not_negative(error, "softcap", args->softcap));
  RT_TRY(rt_check_reserved(error, args->reserved));
  if (args->mask) RT_TRY(check_mask(error, args));
  if (!isfinite(args->scale))
    return rt_fail(error, RT_INVALID_ARGUMENT, "scale is %g, expected a finite number",
                   args->scale);
  if ((args->past_key == args->present_key) != (args->past_value == args->present_value))
    return rt_fail(error, RT_INVALID_ARGUMENT,
                   "one of the key and value caches is updated in place, expected both or neither");
  return RT_OK;
}

static int64_t cache_elements(const rt_attention_args *args, int64_t length) {
  return rt_elements(args->batch, args->kv_heads, length, args->head_size);
}

static rt_status check_tensors(rt_context *context, const rt_attention_job *job) {
  const rt_attention_args *args = &job->args;
  const int32_t type = args->type;
  const int64_t tokens = args->batch * args->length;
  const int64_t present = cache_elements(args, args->past_length + args->length);
  const int64_t past =
      args->past_key == args->present_key ? 0 : cache_elements(args, args->past_length);
  const int64_t angles = args->cosines ? args->rotary_positions * args->rotary_width / 2 : 0;
  const rt_operand operands[] = {
      {"output", args->output, type, rt_elements(tokens, args->heads, args->head_size)},
      {"present_key", args->present_key, type, present},
      {"present_value", args->present_value, type, present},
      {"query", args->query, type, rt_elements(tokens, job->query_pitch)},
      rt_optional("key", args->key, type, rt_elements(tokens, job->kv_pitch)),
      rt_optional("value", args->value, type, rt_elements(tokens, job->kv_pitch)),
      {"past_key", args->past_key, type, past},
      {"past_value", args->past_value, type, past},
      {"last_positions", args->last_positions, RT_TYPE_INT32, args->batch},
      rt_optional("total_length", args->total_length, RT_TYPE_INT32, 1),
      {"cosines", args->cosines, type, angles},
      {"sines", args->sines, type, angles},
      rt_optional("sinks", args->sinks, type, args->heads),
      rt_optional("mask", args->mask, args->mask_type,
                  args->mask ? rt_elements(args->mask_rows, args->mask_width) : 0)};
  return rt_check_operands(context, operands, RT_COUNT(operands), 3);
}

/* Without new tokens, the present is the past. */
static rt_status copy_past(rt_context *context, const rt_attention_args *args) {
  const size_t bytes = (size_t)rt_bytes_of(args->type, cache_elements(args, args->past_length));
  if (context->dry_run || !bytes || args->past_key == args->present_key) return RT_OK;
  const rt_backend *backend = context->backend;
  RT_TRY(backend->copy(context->device, args->present_key, args->past_key, bytes, RT_ON_DEVICE));
  return backend->copy(context->device, args->present_value, args->past_value, bytes, RT_ON_DEVICE);
}

rt_status rt_enqueue_attention(rt_context *context, rt_attention_args *args) {
  /* Only a decoder works in place, and it writes its own masks. */
  if (args->past_length && args->past_key == args->present_key) args->mask = NULL;
  /* An empty past has no address of its own, and nothing to copy. */
  if (!args->past_length) {
    args->past_key = args->present_key;
    args->past_value = args->present_value;
  }
  RT_TRY(check_attention(&context->error, args));
  if (!args->cosines) args->rotary_positions = args->rotary_width = 0;
  if (args->window > RT_MAX_SEQUENCE) args->window = 0;
  if (args->scale == 0) args->scale = 1 / sqrtf((float)args->head_size);

  const bool packed = !args->key;
  const int64_t query_width = args->heads * args->head_size;
  const int64_t kv_width = args->kv_heads * args->head_size;
  rt_attention_job job = {.args = *args, .query_pitch = query_width, .kv_pitch = kv_width};
  if (packed) job.query_pitch = job.kv_pitch = query_width + 2 * kv_width;
  /* Turning may make a float16 too large, by up to the root of 2. */
  job.query_gain = args->cosines && args->type == RT_TYPE_FLOAT16 ? 0.5F : 1;
  job.args.scale /= job.query_gain;
  RT_TRY(check_tensors(context, &job));
  if (!args->batch || !args->length) return copy_past(context, args);
  if (packed) {
    job.args.key = (const char *)args->query + rt_bytes_of(args->type, query_width);
    job.args.value = (const char *)job.args.key + rt_bytes_of(args->type, kv_width);
  }

  RT_TRY(rt_buffer_reserve(context, &context->scratch,
                           context->backend->attention_workspace(context->device, &job)));
  job.workspace = context->scratch.data;
  RT_TRY(rt_arm_fault(context, &job.fault));
  return context->dry_run ? RT_OK : context->backend->attention(context->device, &job);
}
