/* hip-run: runs a compiled model on .npy files. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model_file.h"
#include "npy.h"
#include "options.h"
#include "progress_bar.h"
#include "report.h"
#include "timing.h"

/* The model's inputs or its outputs, in the model's order. */
typedef struct side {
  const char **files; /* NULL for an output that nobody asked for. */
  rt_tensor *tensors; /* On the device. */
  int32_t count;
} side;

/* Starts zeroed, and can be closed at any stage. */
typedef struct invocation {
  model_file file;
  progress_bar bar;
  rt_context *context;
  rt_model_info info;
  side inputs, outputs;
  output_file *targets; /* One for each output. */
  rt_model *model;
} invocation;

static bool succeeded(const invocation *run, rt_status status) {
  return status == RT_OK || FAIL("%s", rt_context_error(run->context));
}

static bool open_context(invocation *run, const options *given) {
  rt_context_options options = options_with_progress(given->backend, &run->bar);
  options.batch_invariant = given->batch_invariant;
  if (!succeeded(run, rt_context_create(&options, &run->context))) return false;
  const rt_context_info *info = rt_context_describe(run->context);
  if (*info->notice) fprintf(stderr, "hip-run: notice: %s\n", info->notice);
  if (strcmp(given->backend, "auto") == 0)
    fprintf(stderr, "hip-run: using back end %s (%s)\n", info->backend, info->device);
  return true;
}

static bool open_side(side *side, const assignments *given, const char *role,
                      const rt_tensor_info *declared, int32_t count) {
  side->files = (const char **)calloc((size_t)count + 1, sizeof *side->files);
  side->tensors = calloc((size_t)count + 1, sizeof *side->tensors);
  if (!side->files || !side->tensors) return FAIL("out of memory");
  side->count = count;
  for (int32_t i = 0; i < count; i++) side->tensors[i].memory = RT_MEMORY_DEVICE;
  return match_assignments(given, role, declared, count, side->files);
}

static bool assign_files(invocation *run, const options *options) {
  rt_model_info *info = &run->info;
  info->struct_size = sizeof *info;
  if (!succeeded(run, rt_model_describe(run->context, run->file.program, info)) ||
      !open_side(&run->inputs, &options->inputs, "input", info->inputs, info->input_count) ||
      !open_side(&run->outputs, &options->outputs, "output", info->outputs, info->output_count))
    return false;
  bool complete = true;
  for (int32_t i = 0; i < info->input_count; i++)
    if (!run->inputs.files[i])
      complete = FAIL("input '%s' is missing; give it with -i NAME=FILE", info->inputs[i].name);
  return complete;
}

static bool locate_target(const invocation *run, int32_t index) {
  const char **files = run->outputs.files;
  const rt_tensor_info *outputs = run->info.outputs;
  output_file *target = &run->targets[index];
  if (!locate_output(files[index], target)) return false;
  char own[MODEL_PATH_ROOM];
  for (int32_t i = 0; own_file_path(&run->file, i, own); i++)
    if (would_overwrite(target, own))
      return FAIL("output '%s' would overwrite %s, which is part of the model", outputs[index].name,
                  own);
  for (int32_t other = 0; other < index; other++)
    if (files[other] && is_same_output(target, &run->targets[other]))
      return FAIL("outputs '%s' and '%s' would both be written to %s", outputs[other].name,
                  outputs[index].name, files[index]);
  return true;
}

static bool locate_targets(invocation *run) {
  run->targets = calloc((size_t)run->outputs.count + 1, sizeof *run->targets);
  if (!run->targets) return FAIL("out of memory");
  for (int32_t i = 0; i < run->outputs.count; i++)
    if (run->outputs.files[i] && !locate_target(run, i)) return false;
  return true;
}

static bool read_input(invocation *run, int32_t index) {
  rt_tensor host = {0}, *device = &run->inputs.tensors[index];
  bool done = npy_read(run->inputs.files[index], &run->info.inputs[index], &host);
  *device = host;
  device->data = NULL;
  device->memory = RT_MEMORY_DEVICE;
  done = done && succeeded(run, rt_device_alloc(run->context, host.bytes, &device->data)) &&
         succeeded(run, rt_copy_to_device(run->context, device->data, host.data, host.bytes));
  free(host.data);
  return done;
}

static bool stage_tensor(const invocation *run, int32_t index) {
  const rt_tensor *device = &run->outputs.tensors[index];
  rt_tensor host = *device;
  host.memory = RT_MEMORY_HOST;
  host.data = malloc(host.bytes + 1);
  if (!host.data) return FAIL("out of memory");
  const bool done =
      succeeded(run, rt_copy_to_host(run->context, host.data, device->data, host.bytes)) &&
      npy_stage(&run->targets[index], &host);
  free(host.data);
  return done;
}

static bool write_outputs(const invocation *run) {
  guard_outputs(run->targets, run->outputs.count);
  bool done = true;
  for (int32_t i = 0; done && i < run->outputs.count; i++)
    done = !run->outputs.files[i] || stage_tensor(run, i);
  for (int32_t i = 0; done && i < run->outputs.count; i++) done = commit_output(&run->targets[i]);
  discard_outputs();
  return done;
}

static rt_run_args run_args(const invocation *run) {
  return (rt_run_args){.struct_size = sizeof(rt_run_args),
                       .input_count = run->inputs.count,
                       .output_count = run->outputs.count,
                       .inputs = run->inputs.tensors,
                       .outputs = run->outputs.tensors};
}

static rt_status enqueue(void *argument) {
  const invocation *run = argument;
  const rt_run_args args = run_args(run);
  return rt_model_run(run->model, &args);
}

static bool prepare(invocation *run) {
  for (int32_t i = 0; i < run->inputs.count; i++)
    if (!read_input(run, i)) return false;
  const rt_run_args args = run_args(run);
  const rt_status loaded = rt_model_create(run->context, run->file.program, &run->model);
  erase_progress_bar(&run->bar);
  if (!succeeded(run, loaded) || !succeeded(run, rt_model_prepare(run->model, &args))) return false;
  for (int32_t i = 0; i < run->outputs.count; i++) {
    rt_tensor *output = &run->outputs.tensors[i];
    if (run->outputs.files[i] &&
        !succeeded(run, rt_device_alloc(run->context, output->bytes, &output->data)))
      return false;
  }
  return true;
}

enum { BATCH_RUNS = 8, SHORT_RUN_MICROSECONDS = 200 };

static rt_status enqueue_batch(void *run) {
  rt_status status = RT_OK;
  for (int i = 0; i < BATCH_RUNS && status == RT_OK; i++) status = enqueue(run);
  return status;
}

/* Timing costs a few microseconds, so short runs are timed several at once. */
static rt_status time_run(invocation *run, int32_t repeat, double *median) {
  rt_status status = rt_private_time(run->context, enqueue, run, repeat, median);
  if (status != RT_OK || *median >= SHORT_RUN_MICROSECONDS) return status;
  status = rt_private_time(run->context, enqueue_batch, run, repeat, median);
  *median /= BATCH_RUNS;
  return status;
}

static bool execute(invocation *run, int32_t repeat) {
  if (!succeeded(run, enqueue(run)) || !succeeded(run, rt_context_synchronize(run->context)))
    return false;
  double median = 0;
  if (repeat && !succeeded(run, time_run(run, repeat, &median))) return false;
  if (!write_outputs(run)) return false;
  if (repeat) printf("median %.1f us\n", median);
  return true;
}

static void close_side(rt_context *context, const side *side) {
  for (int32_t i = 0; i < side->count; i++) rt_device_free(context, side->tensors[i].data);
  free(side->tensors);
  free((void *)side->files);
}

static bool run_model(const options *options) {
  invocation run = {0};
  const bool done = open_model_file(options->model, &run.file) && open_context(&run, options) &&
                    assign_files(&run, options) && locate_targets(&run) && prepare(&run) &&
                    execute(&run, options->repeat);
  rt_model_destroy(run.model);
  close_side(run.context, &run.inputs);
  close_side(run.context, &run.outputs);
  free(run.targets);
  rt_context_destroy(run.context);
  close_model_file(&run.file);
  return done;
}

int main(int argc, char **argv) {
  /* A closed pipe or a file size limit is then a failed write, which we report and clean up. */
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  options options;
  bool done = parse_options(argc, argv, &options) && (options.answered || run_model(&options));
  free_options(&options);
  if (done && fflush(stdout) != 0) done = FAIL("cannot write to standard output");
  return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
