/* Recognizes a decoder that has no step: one of an older format, or one that the compiler could not
 * pack. */
#include <string.h>

#include "core/checks.h"
#include "layout.h"
#include "model/tensors.h"

static rt_status find(rt_error *error, const rt_tensor_info *tensors, int32_t count,
                      const char *kind, const char *name, int32_t *index) {
  for (*index = 0; *index < count; ++*index)
    if (strcmp(tensors[*index].name, name) == 0) return RT_OK;
  return rt_fail(error, RT_INVALID_ARGUMENT, "the model is not a decoder: it has no %s '%s'", kind,
                 name);
}

static rt_status check_input(rt_error *error, const rt_tensor_info *input, int32_t role) {
  if (role == RT_STEP_PAGES || role == RT_STEP_STATES) return RT_OK;
  if (!role)
    return rt_fail(
        error, RT_UNSUPPORTED,
        "a decoder cannot feed it; it feeds input_ids, attention_mask, position_ids, and "
        "each past that only its own layer uses and whose present is an output");
  RT_TRY(rt_check_integer(error, "type", input->type));
  /* Positions may come once for each axis of an image. For text those are all the same. */
  if (role == RT_STEP_POSITIONS && input->rank == 3)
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

rt_status rt_name_roles(rt_error *error, rt_layout *layout) {
  const rt_program *program = layout->model->program;
  const rt_tensor_info *inputs = program->inputs;
  int32_t ids, mask;
  RT_TRY(find(error, inputs, program->input_count, "input", "input_ids", &ids));
  RT_TRY(find(error, inputs, program->input_count, "input", "attention_mask", &mask));
  RT_TRY(find(error, program->outputs, program->output_count, "output", "logits", &layout->logits));
  layout->inputs[ids].role = RT_STEP_TOKENS;
  layout->inputs[mask].role = RT_STEP_MASK;
  for (int32_t i = 0; i < program->input_count; i++) {
    if (strcmp(inputs[i].name, "position_ids") == 0) layout->inputs[i].role = RT_STEP_POSITIONS;
    RT_TRY(rt_locate_tensor(error, check_input(error, &inputs[i], layout->inputs[i].role), "input",
                            inputs[i].name));
  }
  if (!layout->group_count && !layout->has_states)
    return rt_fail(error, RT_INVALID_ARGUMENT, "the model is not a decoder: it has no KV cache");
  const rt_tensor_info *logits = &program->outputs[layout->logits];
  layout->only_last_logits = logits->shape[1] == 1;
  return rt_locate_tensor(error, check_logits(error, logits), "output", "logits");
}
