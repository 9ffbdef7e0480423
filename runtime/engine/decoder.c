/* A decoder's life and its tensors. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/integers.h"
#include "base/sized_struct.h"
#include "core/checks.h"
#include "decoder_state.h"
#include "model/tensors.h"
#include "onnx-to-hip/limits.h"

enum { LENGTH_AXIS = 1, CACHE_LENGTH_AXIS = 2 };

static rt_status check_logits(rt_decoder *decoder, int64_t length) {
  rt_error *error = &decoder->model->frame.context->error;
  const int64_t *shape = decoder->outputs[decoder->roles.logits].shape;
  RT_TRY(rt_check_equal(error, "the batch size", shape[0], decoder->info.batch));
  RT_TRY(
      rt_check_equal(error, "the length", shape[1], decoder->roles.only_last_logits ? 1 : length));
  if (!decoder->info.vocabulary) decoder->info.vocabulary = shape[2];
  RT_TRY(rt_check_range(error, "the vocabulary", shape[2], 1, INT32_MAX));
  return rt_check_equal(error, "the vocabulary", shape[2], decoder->info.vocabulary);
}

rt_status rt_bind_decoder(rt_decoder *decoder, int64_t length) {
  const rt_program *program = decoder->model->program;
  const rt_decoder_roles *roles = &decoder->roles;
  decoder->inputs[roles->ids].shape[LENGTH_AXIS] = length;
  if (roles->positions != RT_NO_ROLE) {
    rt_tensor *positions = &decoder->inputs[roles->positions];
    positions->shape[positions->rank - 1] = length;
  }
  for (int64_t i = 0; i < program->cache_count; i++)
    decoder->inputs[program->caches[i].input].shape[CACHE_LENGTH_AXIS] =
        decoder->info.capacity - length;
  const rt_run_args args = {.input_count = program->input_count,
                            .output_count = program->output_count,
                            .inputs = decoder->inputs,
                            .outputs = decoder->outputs};
  RT_TRY(rt_bind_tensors(decoder->model, &args));
  return rt_locate_tensor(&decoder->model->frame.context->error, check_logits(decoder, length),
                          "output", "logits");
}

/* Gives an input its largest shape, and memory for that unless it is a state. */
static rt_status allocate_input(rt_decoder *decoder, int32_t index) {
  rt_context *context = decoder->model->frame.context;
  const rt_program *program = decoder->model->program;
  const rt_tensor_info *declared = &program->inputs[index];
  const rt_decoder_info *info = &decoder->info;
  const bool is_cache = rt_is_cache(program, index), is_state = rt_is_state(program, index);
  rt_tensor *input = &decoder->inputs[index];
  *input = (rt_tensor){.memory = RT_MEMORY_DEVICE, .type = declared->type, .rank = declared->rank};
  memcpy(input->shape, declared->shape, sizeof input->shape);
  if (is_cache || is_state) {
    input->shape[0] = info->batch;
    if (is_cache) input->shape[CACHE_LENGTH_AXIS] = info->capacity;
  } else {
    input->shape[input->rank - 2] = info->batch;
    input->shape[input->rank - 1] =
        index == decoder->roles.mask ? info->capacity : decoder->pass_length;
  }
  RT_TRY(rt_tensor_bytes(&context->error, input->type, input->rank, input->shape, &input->bytes));
  if (is_cache) decoder->info.cache_bytes += input->bytes;
  return is_state ? RT_OK : rt_device_alloc(context, input->bytes, &input->data);
}

static rt_status allocate_on_device(rt_decoder *decoder) {
  rt_context *context = decoder->model->frame.context;
  const rt_program *program = decoder->model->program;
  for (int32_t i = 0; i < program->input_count; i++)
    RT_TRY(rt_locate_tensor(&context->error, allocate_input(decoder, i), "input",
                            program->inputs[i].name));
  for (int64_t i = 0; i < program->cache_count; i++)
    decoder->outputs[program->caches[i].output] = decoder->inputs[program->caches[i].input];
  RT_TRY(rt_create_states(decoder));
  /* This finds the vocabulary, and whatever the program has against the batch or the capacity. */
  RT_TRY(rt_bind_decoder(decoder, 1));
  const rt_decoder_info *info = &decoder->info;
  RT_TRY(rt_device_alloc(context, info->batch * info->vocabulary * sizeof(float),
                         (void **)&decoder->last_logits));
  return rt_device_alloc(context, info->batch * sizeof(int64_t), (void **)&decoder->best_tokens);
}

/* False if there is no memory. */
static bool allocate_on_host(rt_decoder *decoder) {
  const rt_program *program = decoder->model->program;
  const int64_t batch = decoder->info.batch, capacity = decoder->info.capacity;
  const int32_t mask_type = program->inputs[decoder->roles.mask].type;
  decoder->info.lengths = decoder->lengths = calloc(batch, sizeof(int64_t));
  decoder->sequences = calloc(batch, sizeof(rt_sequence));
  decoder->ids = calloc(batch * decoder->pass_length, sizeof(int64_t));
  decoder->positions = calloc(batch * decoder->pass_length, sizeof(int64_t));
  decoder->ones = calloc(capacity, sizeof(int64_t));
  decoder->zeros = calloc(capacity, sizeof(int64_t));
  decoder->inputs = calloc(program->input_count, sizeof(rt_tensor));
  decoder->outputs = calloc(program->output_count, sizeof(rt_tensor));
  if (!decoder->lengths || !decoder->sequences || !decoder->ids || !decoder->positions ||
      !decoder->ones || !decoder->zeros || !decoder->inputs || !decoder->outputs)
    return false;
  for (int64_t i = 0; i < capacity; i++) rt_store_integer(decoder->ones, mask_type, i, 1);
  for (int64_t i = 0; i < batch; i++) decoder->sequences[i].zeros_start = capacity;
  return true;
}

static rt_status set_up(rt_decoder *decoder, const rt_decoder_options *options) {
  rt_error *error = &decoder->model->frame.context->error;
  rt_decoder_options own;
  RT_TRY(rt_read_sized(error, "rt_decoder_options", options,
                       RT_SIZE_THROUGH(rt_decoder_options, capacity), &own, sizeof own));
  RT_TRY(rt_check_range(error, "batch", own.batch, 0, RT_MAX_ATTENTION_BATCH));
  RT_TRY(rt_check_range(error, "capacity", own.capacity, 1, RT_MAX_SEQUENCE));
  RT_TRY(rt_find_decoder_roles(error, decoder->model->program, &decoder->roles));
  decoder->info = (rt_decoder_info){
      .struct_size = sizeof decoder->info, .batch = rt_max(own.batch, 1), .capacity = own.capacity};
  decoder->pass_length = rt_min(rt_max(RT_PASS_TOKENS / decoder->info.batch, 1), own.capacity);
  if (!allocate_on_host(decoder)) return rt_out_of_host_memory(error);
  return allocate_on_device(decoder);
}

rt_status rt_decoder_create(rt_model *model, const rt_decoder_options *options,
                            rt_decoder **decoder) {
  if (decoder) *decoder = NULL;
  if (!model) return RT_INVALID_ARGUMENT;
  rt_error *error = &model->frame.context->error;
  if (!decoder) return rt_fail(error, RT_INVALID_ARGUMENT, "decoder is NULL");
  rt_decoder *created = calloc(1, sizeof *created);
  if (!created) return rt_out_of_host_memory(error);
  created->model = model;
  const rt_status status = set_up(created, options);
  if (status == RT_OK)
    *decoder = created;
  else
    rt_decoder_destroy(created);
  return status;
}

const rt_decoder_info *rt_decoder_describe(const rt_decoder *decoder) {
  return decoder ? &decoder->info : NULL;
}

rt_status rt_decoder_rewind(rt_decoder *decoder, int32_t sequence, int64_t length) {
  if (!decoder) return RT_INVALID_ARGUMENT;
  rt_error *error = &decoder->model->frame.context->error;
  RT_TRY(rt_check_within(error, "sequence", sequence, 0, decoder->info.batch - 1));
  RT_TRY(rt_check_within(error, "length", length, 0, decoder->lengths[sequence]));
  if (decoder->roles.state_count && length && length != decoder->lengths[sequence])
    return rt_fail(error, RT_UNSUPPORTED,
                   "length is %" PRId64 ", expected 0 or %" PRId64
                   ": a model with recurrent layers can only start anew",
                   length, decoder->lengths[sequence]);
  decoder->lengths[sequence] = length;
  return RT_OK;
}

void rt_discard_decoder_graphs(rt_decoder *decoder) {
  const rt_context *context = decoder->model->frame.context;
  for (int i = 0; i < RT_MIDWAY_COPY; i++) {
    if (decoder->graphs[i]) context->backend->discard(context->device, decoder->graphs[i]);
    decoder->graphs[i] = NULL;
  }
}

void rt_decoder_destroy(rt_decoder *decoder) {
  if (!decoder) return;
  rt_context *context = decoder->model->frame.context;
  rt_discard_decoder_graphs(decoder);
  rt_destroy_states(decoder);
  for (int32_t i = 0; decoder->inputs && i < decoder->model->program->input_count; i++)
    if (!rt_is_state(decoder->model->program, i)) rt_device_free(context, decoder->inputs[i].data);
  rt_device_free(context, decoder->last_logits);
  rt_device_free(context, decoder->best_tokens);
  free(decoder->lengths);
  free(decoder->sequences);
  free(decoder->ids);
  free(decoder->positions);
  free(decoder->ones);
  free(decoder->zeros);
  free(decoder->inputs);
  free(decoder->outputs);
  free(decoder);
}
