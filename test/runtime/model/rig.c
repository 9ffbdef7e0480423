#include "rig.h"

#include <stdio.h>
#include <unistd.h>

#include "core/context.h"

#define DATA_FILE "model-test.data"
enum { PART = CONSTANT_BYTES / 2 };

rig_counts counts;
char data_file_path[PATH_MAX + 32];

static rt_status run(rt_frame *frame) {
  counts.dry_passes += frame->context->dry_run;
  const rt_tensor *x = &frame->inputs[0];
  if (x->shape[0] == REFUSED_ROWS) return rt_frame_require_equal(frame, "rows", x->shape[0], 1);
  const uint64_t bytes = (uint64_t)x->shape[0] * WIDTH;
  void *between = NULL, *copy = NULL, *constants = NULL;
  /* The slot's last use is its smallest, so it has to keep the size of its largest. */
  RT_TRY(rt_frame_buffer(frame, 0, x->type, x->rank, x->shape, &between));
  RT_TRY(rt_frame_output(frame, 0, x->shape, &copy));
  RT_TRY(rt_frame_copy(frame, between, x->data, bytes));
  RT_TRY(rt_frame_copy(frame, copy, between, bytes));
  RT_TRY(rt_frame_buffer(frame, 0, x->type, 0, NULL, &between));
  RT_TRY(rt_frame_output(frame, 1, (const int64_t[]){CONSTANT_BYTES}, &constants));
  RT_TRY(rt_frame_copy(frame, constants, frame->constants[0], PART));
  return rt_frame_copy(frame, (char *)constants + PART, frame->constants[1], PART);
}

static const rt_tensor_info inputs[] = {{"x", RT_TYPE_UINT8, 2, {RT_DYNAMIC, WIDTH}}};
static const rt_tensor_info outputs[] = {{"copy", RT_TYPE_UINT8, 2, {RT_DYNAMIC, WIDTH}},
                                         {"constants", RT_TYPE_UINT8, 1, {CONSTANT_BYTES}}};
static const rt_program_constant constants[] = {
    {"embedded", "abc", RT_EMBEDDED, 0, PART, NULL},
    {"external", NULL, 0, DATA_FILE_BYTES - PART, PART, NULL},
    {"empty", NULL, 0, 0, 0, NULL}};
static const rt_program_file files[] = {{DATA_FILE, DATA_FILE_BYTES}};

const rt_program rig_program = {.abi_version = RT_ABI_VERSION,
                                .input_count = 1,
                                .output_count = 2,
                                .constant_count = 3,
                                .file_count = 1,
                                .buffer_count = 1,
                                .inputs = inputs,
                                .outputs = outputs,
                                .constants = constants,
                                .files = files,
                                .run = run};

bool write_data_file(long bytes) {
  char program[PATH_MAX] = "";
  if (readlink("/proc/self/exe", program, sizeof program - 1) < 0) return false;
  snprintf(data_file_path, sizeof data_file_path, "%s.data", program);
  FILE *file = fopen(data_file_path, "wb");
  if (!file) return false;
  const bool written =
      fseek(file, DATA_FILE_BYTES - PART, SEEK_SET) == 0 && fputs("def", file) >= 0;
  return fclose(file) == 0 && written && truncate(data_file_path, bytes) == 0;
}

static const rt_backend *cpu;

static rt_status counted_alloc(rt_device *device, size_t bytes, void **memory) {
  if (++counts.allocations == counts.failing_allocation) {
    snprintf(device->error->message, sizeof device->error->message, "injected");
    return RT_OUT_OF_MEMORY;
  }
  RT_TRY(cpu->alloc(device, bytes, memory));
  counts.live_allocations++;
  counts.bytes += bytes;
  return RT_OK;
}

static void counted_free(rt_device *device, void *memory) {
  counts.live_allocations--;
  cpu->free(device, memory);
}

static rt_status counted_synchronize(rt_device *device) {
  counts.synchronizations++;
  return cpu->synchronize(device);
}

static bool is_capturing(rt_device *device) {
  (void)device;
  return counts.capturing;
}

rt_context *open_counted_context(void) {
  static rt_backend counted;
  const rt_context_options options = {.struct_size = sizeof options, .backend = "cpu"};
  rt_context *context = NULL;
  if (rt_context_create(&options, &context) != RT_OK) {
    rt_context_destroy(context);
    return NULL;
  }
  cpu = context->backend;
  counted = *cpu;
  counted.alloc = counted_alloc;
  counted.free = counted_free;
  counted.synchronize = counted_synchronize;
  counted.is_capturing = is_capturing;
  context->backend = &counted;
  return context;
}
