#include "run.h"

#include "core/checks.h"
#include "model/embedding.h"
#include "part.h"

typedef struct run {
  part *part;
  rt_context *context;
  OrtKernelContext *tensors;
  bool assumes_sharing;
  uint32_t *growths; /* For each input. */
} run;

/* What a node of ONNX Runtime's own has made comes in host memory, even after its MemcpyFromHost.
 */
static rt_tensor describe(task *own, const run *call, const OrtValue *value, const char *name) {
  const device_memory *memory = call->part->owner->memory;
  OrtTensorTypeAndShapeInfo *shape = NULL;
  size_t rank = 0, bytes = 0;
  if (!value) fail(own, ORT_INVALID_ARGUMENT, "the tensor '%s' is missing", name);
  rt_tensor tensor = {.memory = memory ? memory_holding(memory, value) : RT_MEMORY_DEVICE};
  ORT(own, GetTensorTypeAndShape, value, &shape);
  DEFER_RELEASE(own, TensorTypeAndShapeInfo, shape);
  ORT(own, GetDimensionsCount, shape, &rank);
  if (rank > RT_MAX_RANK)
    fail(own, ORT_INVALID_ARGUMENT, "the tensor '%s' has rank %zu, expected at most %d", name, rank,
         RT_MAX_RANK);
  ORT(own, GetDimensions, shape, tensor.shape, rank);
  ORT(own, GetTensorSizeInBytes, value, &bytes);
  if (bytes) ORT(own, GetTensorData, value, (const void **)&tensor.data);
  tensor.type = element_type_of(own, shape);
  tensor.rank = (int32_t)rank;
  tensor.bytes = bytes;
  return tensor;
}

/* Planning reserves memory, of which a wrong guess must not add much. */
enum { LEAST_GROWING_LENGTH = 64 };

/* A bit for each long axis but the batch's that is one longer than before, if no other has changed.
 */
static uint32_t growth_of(const rt_tensor *before, const rt_tensor *now) {
  uint32_t axes = 0;
  for (int32_t axis = 0; axis < now->rank; axis++) {
    const int64_t length = now->shape[axis];
    if (length == before->shape[axis]) continue;
    if (!axis || length < LEAST_GROWING_LENGTH || length != before->shape[axis] + 1) return 0;
    axes |= 1U << axis;
  }
  return axes;
}

static void take_input(task *own, const run *call, int32_t index) {
  const OrtValue *value = NULL;
  rt_tensor *input = &call->part->inputs[index];
  ORT(own, KernelContext_GetInput, call->tensors, call->part->input_places[index], &value);
  const rt_tensor given = describe(own, call, value, call->part->info.inputs[index].name);
  call->growths[index] = growth_of(input, &given);
  *input = given;
  if (input->type != RT_TYPE_INT32 || input->bytes != sizeof(int32_t)) return;
  /* It may decide a shape, so the host must see it. */
  input->data = borrow(own, 1, sizeof(int32_t));
  input->memory = RT_MEMORY_HOST;
  copy_tensor(own, call->context, input, &given);
}

static void take_output(task *own, const run *call, int32_t index) {
  OrtValue *value = NULL;
  rt_tensor *output = &call->part->outputs[index];
  const char *name = call->part->info.outputs[index].name;
  ORT(own, KernelContext_GetOutput, call->tensors, call->part->output_places[index], output->shape,
      (size_t)output->rank, &value);
  const rt_tensor given = describe(own, call, value, name);
  if (given.type != output->type)
    fail(own, ORT_INVALID_GRAPH, "the output '%s' has element type %d, expected %d", name,
         given.type, output->type);
  *output = given;
}

static bool overlap(const rt_tensor *a, const rt_tensor *b) {
  return rt_overlap((rt_span){a->data, a->bytes}, (rt_span){b->data, b->bytes});
}

/* A caller may bind any output over an input, but only a cache is updated in place. */
static bool needs_detour(const part *of, int32_t index) {
  const rt_tensor *output = &of->outputs[index];
  for (int32_t i = 0; i < of->info.input_count; i++) {
    const rt_tensor *input = &of->inputs[i];
    const bool is_same = input->data == output->data && input->bytes == output->bytes;
    if (overlap(input, output) && !(is_same && rt_private_past_of(of->model, index) == i))
      return true;
  }
  return false;
}

typedef struct detour {
  device_memory *memory;
  void *own;
  rt_tensor theirs;
} detour;

static void end_detour(void *object) {
  const detour *taken = object;
  if (taken->memory)
    give_device_memory(taken->memory, taken->own);
  else
    free(taken->own);
}

static void begin_detour(task *own, const run *call, rt_tensor *output, detour *taken) {
  device_memory *memory = call->part->owner->memory;
  *taken = (detour){
      memory, memory ? take_device_memory(memory, output->bytes) : malloc(output->bytes), *output};
  if (!taken->own) fail(own, ORT_FAIL, "no memory for an output that overlaps an input");
  defer(own, end_detour, taken);
  output->data = taken->own;
  output->memory = RT_MEMORY_DEVICE;
}

static rt_run_args arguments_of(const part *ours) {
  return (rt_run_args){sizeof(rt_run_args), .input_count = ours->info.input_count,
                       .output_count = ours->info.output_count, .inputs = ours->inputs,
                       .outputs = ours->outputs};
}

static void take_outputs(task *own, void *argument) {
  const run *call = argument;
  part *ours = call->part;
  const rt_run_args args = arguments_of(ours);
  for (int32_t i = 0; i < args.output_count; i++) {
    const int32_t past = call->assumes_sharing ? rt_private_past_of(ours->model, i) : -1;
    /* Given no address, the model would reserve memory of its own. */
    ours->outputs[i] =
        (rt_tensor){.data = past < 0 ? ours : ours->inputs[past].data, .memory = RT_MEMORY_DEVICE};
  }
  check_runtime(own, call->context, rt_model_prepare(ours->model, &args));
  for (int32_t i = 0; i < args.output_count; i++) take_output(own, call, i);
}

/* A window's cache that is just full may grow, or slide. ONNX Runtime shows a bound output only to
 * one who knows its shape, so both are tried. */
static void find_outputs(task *own, run *call) {
  OrtStatus *status = run_task(own->api, take_outputs, call);
  if (!status) return;
  own->api->ReleaseStatus(status);
  call->assumes_sharing = true;
  take_outputs(own, call);
}

/* The model goes by the addresses, so they must be as they were assumed. */
static void move_pasts_to_presents(task *own, const run *call) {
  part *ours = call->part;
  for (int32_t i = 0; i < ours->info.output_count; i++) {
    const int32_t past = rt_private_past_of(ours->model, i);
    const rt_tensor *present = &ours->outputs[i];
    if (past < 0 || ours->inputs[past].bytes != present->bytes ||
        overlap(&ours->inputs[past], present))
      continue;
    copy_tensor(own, call->context, present, &ours->inputs[past]);
    ours->inputs[past].data = present->data;
    ours->inputs[past].memory = present->memory;
  }
}

/* A decoder's mask grows by one in each step. So while the GPU works, the host plans for the shapes
 * that are likely to come, which a run then checks. `inputs` has room for the outputs too. */
static void plan_ahead(const run *call, rt_tensor *inputs) {
  rt_run_args args = arguments_of(call->part);
  bool grows = false;
  for (int32_t i = 0; i < args.input_count; i++) {
    inputs[i] = args.inputs[i];
    if (inputs[i].memory == RT_MEMORY_HOST) return; /* The run has already waited. */
    grows |= call->growths[i];
    for (int32_t axis = 0; axis < inputs[i].rank; axis++)
      inputs[i].shape[axis] += call->growths[i] >> axis & 1;
  }
  args.inputs = inputs;
  args.outputs =
      memcpy(inputs + args.input_count, args.outputs, args.output_count * sizeof *inputs);
  if (grows) rt_model_prepare(call->part->model, &args);
}

static void run_locked(task *own, void *argument) {
  run *call = argument;
  part *ours = call->part;
  rt_context *context = call->context;
  const rt_run_args args = arguments_of(ours);
  call->growths = borrow(own, (size_t)args.input_count, sizeof *call->growths);
  for (int32_t i = 0; i < args.input_count; i++) take_input(own, call, i);
  find_outputs(own, call);
  if (call->assumes_sharing) move_pasts_to_presents(own, call);
  detour *detours = borrow(own, (size_t)args.output_count, sizeof *detours);
  for (int32_t i = 0; i < args.output_count; i++)
    if (needs_detour(ours, i)) begin_detour(own, call, &ours->outputs[i], &detours[i]);
  rt_tensor *spare = borrow(own, (size_t)args.input_count + args.output_count, sizeof *spare);
  const rt_status enqueued = rt_model_run(ours->model, &args);
  if (enqueued == RT_OK && ours->owner->memory) plan_ahead(call, spare);
  /* Even after a failure, nothing may still use the caller's memory. */
  check_runtime(own, context, rt_private_wait_after(context, enqueued));
  for (int32_t i = 0; i < args.output_count; i++)
    if (detours[i].own) copy_tensor(own, context, &detours[i].theirs, &ours->outputs[i]);
}

OrtStatus *run_part(OrtNodeComputeInfo *given, void *state, OrtKernelContext *tensors) {
  (void)state;
  session *owner = ((part *)given)->owner;
  pthread_mutex_lock(&owner->lock);
  OrtStatus *status =
      run_task(owner->api, run_locked, &(run){(part *)given, owner->context, tensors, false, NULL});
  pthread_mutex_unlock(&owner->lock);
  return status;
}
