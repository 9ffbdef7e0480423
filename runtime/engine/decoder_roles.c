/* Recognizes a decoder among compiled models, by the names that exporters give its tensors. */
#include <string.h>

#include "core/checks.h"
#include "decoder_state.h"
#include "model/tensors.h"

enum { FORMAT_WITH_STATES = 3 };

static bool is_among(const rt_program_cache *pairs, int64_t count, int32_t input) {
  for (int64_t i = 0; i < count; i++)
    if (pairs[i].input == input) return true;
  return false;
}

bool rt_is_cache(const rt_program *program, int32_t input) {
  return is_among(program->caches, program->cache_count, input);
}

bool rt_is_state(const rt_program *program, int32_t input) {
  return program->abi_version >= FORMAT_WITH_STATES &&
         is_among(program->states, program->state_count, input);
}

static int32_t find(const rt_tensor_info *tensors, int32_t count, const char *name) {
  for (int32_t i = 0; i < count; i++)
    if (strcmp(tensors[i].name, name) == 0) return i;
  return RT_NO_ROLE;
}

static rt_status require(rt_error *error, int32_t index, const char *tensor) {
  if (index != RT_NO_ROLE) return RT_OK;
  return rt_fail(error, RT_INVALID_ARGUMENT, "the model is not a decoder: it has no %s", tensor);
}

/* Positions may come once for each axis of an image. For text those are all the same. */
static rt_status check_feed(rt_error *error, const rt_tensor_info *input, bool is_positions) {
  RT_TRY(rt_check_integer(error, "type", input->type));
  if (is_positions && input->rank == 3)
    RT_TRY(rt_check_range(error, "dimension 0", input->shape[0], 1, RT_MAX_RANK));
  else
    RT_TRY(rt_check_equal(error, "rank", input->rank, 2));
  if (input->shape[input->rank - 1] == RT_DYNAMIC) return RT_OK;
  return rt_fail(error, RT_UNSUPPORTED, "its length is fixed, expected one that each step decides");
}

static rt_status check_logits(rt_error *error, const rt_tensor_info *output) {
  RT_TRY(rt_check_float(error, "type", output->type));
  return rt_check_equal(error, "rank", output->rank, 3);
}

static rt_status check_past(rt_error *error, const rt_program *program, int32_t index) {
  if (rt_is_cache(program, index) || rt_is_state(program, index)) return RT_OK;
  return rt_fail(error, RT_UNSUPPORTED,
                 "a decoder cannot feed it; it feeds input_ids, attention_mask, position_ids, and "
                 "each past that only its own layer uses and whose present is an output");
}

rt_status rt_find_decoder_roles(rt_error *error, const rt_program *program,
                                rt_decoder_roles *roles) {
  const rt_tensor_info *inputs = program->inputs;
  *roles = (rt_decoder_roles){.ids = find(inputs, program->input_count, "input_ids"),
                              .positions = find(inputs, program->input_count, "position_ids"),
                              .mask = find(inputs, program->input_count, "attention_mask"),
                              .logits = find(program->outputs, program->output_count, "logits")};
  if (program->abi_version >= FORMAT_WITH_STATES) roles->state_count = program->state_count;
  RT_TRY(require(error, roles->ids, "input 'input_ids'"));
  RT_TRY(require(error, roles->mask, "input 'attention_mask'"));
  RT_TRY(require(error, roles->logits, "output 'logits'"));
  for (int32_t i = 0; i < program->input_count; i++) {
    const bool is_feed = i == roles->ids || i == roles->positions || i == roles->mask;
    const rt_status status = is_feed ? check_feed(error, &inputs[i], i == roles->positions)
                                     : check_past(error, program, i);
    RT_TRY(rt_locate_tensor(error, status, "input", inputs[i].name));
  }
  if (!program->cache_count && !roles->state_count)
    return rt_fail(error, RT_INVALID_ARGUMENT, "the model is not a decoder: it has no KV cache");
  const rt_tensor_info *logits = &program->outputs[roles->logits];
  roles->only_last_logits = logits->shape[1] == 1;
  return rt_locate_tensor(error, check_logits(error, logits), "output", "logits");
}
