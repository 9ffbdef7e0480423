/* What a program's code calls during a pass, besides the operators. */
#include <inttypes.h>

#include "core/checks.h"
#include "core/profile.h"
#include "state.h"
#include "tensors.h"

void *rt_placeholder(void) {
  static const _Alignas(256) char placeholder = 0;
  return (void *)&placeholder;
}

static rt_status check_planned(rt_error *error, uint64_t bytes, const rt_storage *storage) {
  if (bytes <= storage->needed) return RT_OK;
  return rt_fail(error, RT_INVALID_ARGUMENT,
                 "the program asks for %" PRIu64 " bytes, but for %" PRIu64 " in its dry pass",
                 bytes, storage->needed);
}

rt_status rt_frame_buffer(rt_frame *frame, int32_t slot, int32_t type, int32_t rank,
                          const int64_t *shape, void **data) {
  rt_model *model = (rt_model *)frame;
  rt_error *error = &frame->context->error;
  RT_TRY(rt_check_range(error, "a buffer's slot", slot, 0, model->program->buffer_count - 1));
  uint64_t bytes = 0;
  RT_TRY(rt_locate(error, rt_tensor_bytes(error, type, rank, shape, &bytes),
                   "an intermediate tensor"));
  rt_storage *storage = &model->slots[slot];
  if (frame->context->dry_run && bytes > storage->needed) storage->needed = bytes;
  *data = frame->context->dry_run || !bytes ? rt_placeholder() : storage->buffer.data;
  return check_planned(error, bytes, storage);
}

static rt_status declare_output(rt_model *model, int32_t index, const int64_t *shape, void **data) {
  rt_context *context = model->frame.context;
  const rt_tensor_info *declared = &model->program->outputs[index];
  rt_tensor output = {.data = rt_placeholder(), .type = declared->type, .rank = declared->rank};
  for (int32_t i = 0; i < declared->rank; i++) output.shape[i] = shape[i];
  uint64_t bytes = 0;
  RT_TRY(rt_check_shape(&context->error, declared, &output, &bytes));
  if (context->dry_run) {
    model->outputs[index] = output;
    model->output_storage[index].needed = bytes;
  }
  *data = model->outputs[index].data;
  return check_planned(&context->error, bytes, &model->output_storage[index]);
}

rt_status rt_frame_output(rt_frame *frame, int32_t index, const int64_t *shape, void **data) {
  rt_model *model = (rt_model *)frame;
  rt_error *error = &frame->context->error;
  RT_TRY(rt_check_range(error, "an output's index", index, 0, model->program->output_count - 1));
  return rt_locate_tensor(error, declare_output(model, index, shape, data), "output",
                          model->program->outputs[index].name);
}

static const char *name_of_output(const rt_model *model, const void *data) {
  for (int32_t i = 0; i < model->program->output_count; i++)
    if (model->outputs[i].data == data) return model->program->outputs[i].name;
  return NULL;
}

rt_status rt_frame_copy(rt_frame *frame, void *to, const void *from, uint64_t bytes) {
  rt_context *context = frame->context;
  if (context->dry_run || !bytes) return RT_OK;
  RT_TRY(context->backend->copy(context->device, to, from, bytes, RT_ON_DEVICE));
  if (!context->observer) return RT_OK;
  context->operand_bytes = 2 * (int64_t)bytes;
  return rt_observe_call(context, name_of_output((rt_model *)frame, to), "copy", NULL, NULL);
}

rt_status rt_frame_hint(rt_frame *frame, int32_t input, int64_t *value) {
  const rt_model *model = (rt_model *)frame;
  RT_TRY(rt_check_range(&frame->context->error, "a hint's input", input, 0,
                        model->program->input_count - 1));
  model->hints[input].is_wanted = true;
  if (model->hints[input].is_known) *value = model->hints[input].value;
  return RT_OK;
}

rt_status rt_frame_require_equal(rt_frame *frame, const char *what, int64_t found,
                                 int64_t expected) {
  return rt_check_equal(&frame->context->error, what, found, expected);
}
