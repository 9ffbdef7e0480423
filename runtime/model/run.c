/* Preparing and running a model: check the shapes, plan for new ones, bind memory, make a pass. */
#include <string.h>

#include "base/sized_struct.h"
#include "core/checks.h"
#include "embedding.h"
#include "onnx-to-hip/limits.h"
#include "state.h"
#include "tensors.h"

static rt_status at_input(const rt_model *model, int32_t index, rt_status status) {
  return rt_locate_tensor(&model->frame.context->error, status, "input",
                          model->program->inputs[index].name);
}

static rt_status at_output(const rt_model *model, int32_t index, rt_status status) {
  return rt_locate_tensor(&model->frame.context->error, status, "output",
                          model->program->outputs[index].name);
}

static rt_status read_args(const rt_model *model, const rt_run_args *theirs, rt_run_args *args) {
  rt_error *error = &model->frame.context->error;
  RT_TRY(rt_read_sized(error, "rt_run_args", theirs, RT_SIZE_THROUGH(rt_run_args, outputs), args,
                       sizeof *args));
  if (args->flags) return rt_fail(error, RT_UNSUPPORTED, "flags is %#x, expected 0", args->flags);
  RT_TRY(rt_check_equal(error, "input_count", args->input_count, model->program->input_count));
  RT_TRY(rt_check_equal(error, "output_count", args->output_count, model->program->output_count));
  RT_TRY(rt_check_pointer(error, "inputs", (rt_span){args->inputs, args->input_count}, 1));
  return rt_check_pointer(error, "outputs", (rt_span){args->outputs, args->output_count}, 1);
}

static void copy_shape(rt_tensor *to, const rt_tensor *from) {
  to->type = from->type;
  to->rank = from->rank;
  for (int32_t i = 0; i < RT_MAX_RANK; i++) to->shape[i] = i < from->rank ? from->shape[i] : 0;
}

/* Drops the plan if the input's shape is new. */
static rt_status accept_input(rt_model *model, int32_t index, const rt_tensor *input) {
  rt_error *error = &model->frame.context->error;
  uint64_t bytes = 0;
  RT_TRY(rt_check_memory(error, input));
  RT_TRY(rt_check_shape(error, &model->program->inputs[index], input, &bytes));
  rt_tensor *own = &model->inputs[index];
  if (memcmp(own->shape, input->shape, (size_t)input->rank * sizeof(int64_t)) != 0)
    model->planned = false;
  *own = (rt_tensor){.data = rt_placeholder(), .bytes = bytes, .memory = RT_MEMORY_DEVICE};
  copy_shape(own, input);
  model->input_storage[index].needed = bytes;
  return RT_OK;
}

static void set_hint(rt_model *model, int32_t input, int32_t value) {
  rt_hint *hint = &model->hints[input];
  if (hint->is_wanted && (!hint->is_known || hint->value != value)) model->planned = false;
  *hint = (rt_hint){value, true, hint->is_wanted};
}

/* A hint outlives runs on device memory, as long as the plan does. */
static void take_hints(rt_model *model, const rt_run_args *args) {
  const rt_program *program = model->program;
  const bool has_new_shapes = !model->planned;
  for (int32_t i = 0; i < program->input_count; i++) {
    const rt_tensor *input = &args->inputs[i];
    if (has_new_shapes) model->hints[i].is_known = false;
    int32_t value;
    if (input->memory != RT_MEMORY_HOST || !input->data || input->bytes < sizeof value ||
        input->type != RT_TYPE_INT32 || model->input_storage[i].needed != sizeof value)
      continue;
    memcpy(&value, input->data, sizeof value);
    set_hint(model, i, value);
  }
  for (int64_t i = 0; i < program->cache_count; i++) {
    const rt_program_cache pair = program->caches[i];
    const rt_tensor *past = &args->inputs[pair.input];
    set_hint(model, pair.input, past->data && past->data == args->outputs[pair.output].data);
  }
}

static rt_status run_program(void *argument) {
  rt_model *model = argument;
  return model->program->run(&model->frame);
}

/* Where nobody can make one graph of the whole pass. */
static bool logs_launches(const rt_model *model) {
  const rt_context *context = model->frame.context;
  return context->backend->run_logged && !context->dry_run && !context->observer &&
         (model->split ? !model->split->number : model->is_embedded) &&
         !context->backend->is_capturing(context->device);
}

rt_status rt_make_pass(rt_model *model) {
  rt_context *context = model->frame.context;
  context->running_format = model->program->abi_version;
  context->device->constants = model->sorted_constants;
  context->device->constant_count = model->constant_count;
  context->split = model->split;
  context->chunk_tokens = model->chunk_tokens;
  const rt_status status =
      logs_launches(model)
          ? context->backend->run_logged(context->device, &model->launches, run_program, model)
          : run_program(model);
  context->split = NULL;
  context->chunk_tokens = 0;
  context->device->constant_count = 0;
  context->running_format = 0;
  return status;
}

static rt_status make_dry_pass(rt_model *model) {
  rt_context *context = model->frame.context;
  const rt_program *program = model->program;
  for (int32_t i = 0; i < program->buffer_count; i++) model->slots[i].needed = 0;
  for (int32_t i = 0; i < program->output_count; i++) model->outputs[i].type = RT_TYPE_NONE;
  context->dry_run = true;
  context->most_positions = RT_MAX_SEQUENCE;
  const rt_status status = rt_make_pass(model);
  model->most_positions = context->most_positions;
  context->dry_run = false;
  RT_TRY(status);
  for (int32_t i = 0; i < program->output_count; i++)
    if (model->outputs[i].type == RT_TYPE_NONE)
      return at_output(
          model, i, rt_fail(&context->error, RT_INVALID_ARGUMENT, "the program never writes it"));
  model->planned = true;
  return RT_OK;
}

/* Checks everything but the data, and tells the caller the outputs' shapes. */
static rt_status plan(rt_model *model, const rt_run_args *args) {
  for (int32_t i = 0; i < args->input_count; i++)
    RT_TRY(at_input(model, i, accept_input(model, i, &args->inputs[i])));
  for (int32_t i = 0; i < args->output_count; i++)
    RT_TRY(at_output(model, i, rt_check_memory(&model->frame.context->error, &args->outputs[i])));
  take_hints(model, args);
  if (!model->planned) RT_TRY(make_dry_pass(model));
  for (int32_t i = 0; i < args->output_count; i++)
    copy_shape(&args->outputs[i], &model->outputs[i]);
  return RT_OK;
}

int32_t rt_private_past_of(const rt_model *model, int32_t output) {
  const rt_program *program = model->program;
  for (int64_t i = 0; i < program->cache_count; i++)
    if (program->caches[i].output == output) return program->caches[i].input;
  return -1;
}

static bool is_updated_in_place(const rt_model *model, const rt_run_args *args, int32_t input,
                                int32_t output) {
  const rt_tensor *past = &args->inputs[input], *present = &args->outputs[output];
  return past->data == present->data && past->memory == present->memory &&
         model->input_storage[input].needed == model->output_storage[output].needed &&
         rt_private_past_of(model, output) == input;
}

static rt_status check_output_data(const rt_model *model, const rt_run_args *args, int32_t index) {
  rt_error *error = &model->frame.context->error;
  const rt_span own = {args->outputs[index].data, model->output_storage[index].needed};
  RT_TRY(rt_check_room(error, &args->outputs[index], own.bytes));
  for (int32_t i = 0; i < args->input_count; i++)
    if (rt_overlap(own, (rt_span){args->inputs[i].data, model->input_storage[i].needed}) &&
        !is_updated_in_place(model, args, i, index))
      return rt_fail(error, RT_INVALID_ARGUMENT, "it overlaps input '%s'",
                     model->program->inputs[i].name);
  for (int32_t i = 0; i < index; i++)
    if (rt_overlap(own, (rt_span){args->outputs[i].data, model->output_storage[i].needed}))
      return rt_fail(error, RT_INVALID_ARGUMENT, "it overlaps output '%s'",
                     model->program->outputs[i].name);
  return RT_OK;
}

static rt_status check_data(const rt_model *model, const rt_run_args *args) {
  rt_error *error = &model->frame.context->error;
  for (int32_t i = 0; i < args->input_count; i++)
    RT_TRY(
        at_input(model, i, rt_check_room(error, &args->inputs[i], model->input_storage[i].needed)));
  for (int32_t i = 0; i < args->output_count; i++)
    if (args->outputs[i].data) RT_TRY(at_output(model, i, check_output_data(model, args, i)));
  return RT_OK;
}

/* Points the program's side of a tensor at the caller's memory, or else at the model's. */
static rt_status bind_memory(rt_context *context, rt_tensor *own, rt_storage *storage,
                             bool in_place, void *theirs) {
  own->data = rt_placeholder();
  if (!storage->needed) return RT_OK;
  if (!in_place) RT_TRY(rt_buffer_reserve(context, &storage->buffer, storage->needed));
  own->data = in_place ? theirs : storage->buffer.data;
  return RT_OK;
}

static rt_status reserve_memory(rt_model *model, const rt_run_args *args) {
  rt_context *context = model->frame.context;
  for (int32_t i = 0; i < model->program->buffer_count; i++)
    RT_TRY(rt_buffer_reserve(context, &model->slots[i].buffer, model->slots[i].needed));
  for (int32_t i = 0; i < args->input_count; i++) {
    const rt_tensor *input = &args->inputs[i];
    const bool in_place = input->memory == RT_MEMORY_DEVICE;
    RT_TRY(at_input(
        model, i,
        bind_memory(context, &model->inputs[i], &model->input_storage[i], in_place, input->data)));
  }
  for (int32_t i = 0; i < args->output_count; i++) {
    const rt_tensor *output = &args->outputs[i];
    const bool in_place = output->memory == RT_MEMORY_DEVICE && output->data;
    RT_TRY(at_output(model, i,
                     bind_memory(context, &model->outputs[i], &model->output_storage[i], in_place,
                                 output->data)));
  }
  return RT_OK;
}

static bool is_on_host(const rt_tensor *tensor) {
  return tensor->memory == RT_MEMORY_HOST && tensor->data;
}

static bool uses_host_memory(const rt_run_args *args) {
  bool any = false;
  for (int32_t i = 0; i < args->input_count; i++) any |= is_on_host(&args->inputs[i]);
  for (int32_t i = 0; i < args->output_count; i++) any |= is_on_host(&args->outputs[i]);
  return any;
}

static rt_status enqueue(rt_model *model, const rt_run_args *args) {
  rt_context *context = model->frame.context;
  for (int32_t i = 0; i < args->input_count; i++)
    if (is_on_host(&args->inputs[i]) && model->input_storage[i].needed)
      RT_TRY(context->backend->copy(context->device, model->inputs[i].data, args->inputs[i].data,
                                    model->input_storage[i].needed, RT_TO_DEVICE));
  context->has_callers_inputs = true;
  const rt_status passed = rt_make_pass(model);
  context->has_callers_inputs = false;
  RT_TRY(passed);
  for (int32_t i = 0; i < args->output_count; i++)
    if (is_on_host(&args->outputs[i]) && model->output_storage[i].needed)
      RT_TRY(context->backend->copy(context->device, args->outputs[i].data, model->outputs[i].data,
                                    model->output_storage[i].needed, RT_TO_HOST));
  return RT_OK;
}

static rt_status run_and_wait(rt_model *model, const rt_run_args *args) {
  rt_context *context = model->frame.context;
  if (context->backend->is_capturing(context->device))
    return rt_fail(&context->error, RT_INVALID_ARGUMENT,
                   "a run with host tensors cannot be captured in a graph; use device tensors");
  return rt_wait_after(context, enqueue(model, args));
}

rt_status rt_bind_tensors(rt_model *model, const rt_run_args *args) {
  RT_TRY(plan(model, args));
  return reserve_memory(model, args);
}

rt_status rt_model_prepare(rt_model *model, const rt_run_args *args) {
  if (!model) return RT_INVALID_ARGUMENT;
  rt_run_args own;
  RT_TRY(read_args(model, args, &own));
  RT_TRY(plan(model, &own));
  for (int32_t i = 0; i < own.output_count; i++)
    if (!own.outputs[i].data) own.outputs[i].bytes = model->output_storage[i].needed;
  return reserve_memory(model, &own);
}

rt_status rt_model_run(rt_model *model, const rt_run_args *args) {
  if (!model) return RT_INVALID_ARGUMENT;
  rt_run_args own;
  RT_TRY(read_args(model, args, &own));
  RT_TRY(plan(model, &own));
  RT_TRY(check_data(model, &own));
  RT_TRY(reserve_memory(model, &own));
  return uses_host_memory(&own) ? run_and_wait(model, &own) : enqueue(model, &own);
}
