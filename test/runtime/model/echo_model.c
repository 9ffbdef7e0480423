/* A model that copies each input to an output. It has awkward names, and between two of its
 * builds every element type. A third has a data file of four bytes. */
#include "base/error.h"
#include "onnx-to-hip/program.h"

#define TENSOR(name, type) {name, type, 3, {RT_DYNAMIC, RT_DYNAMIC, 2}}
#ifdef ECHO_FLOAT8
#define TENSORS(suffix)                                                                            \
  {TENSOR("e4m3" suffix, RT_TYPE_FLOAT8E4M3FN), TENSOR("e8m0" suffix, RT_TYPE_FLOAT8E8M0)}
#else
#define TENSORS(suffix)                                                                            \
  {TENSOR("half" suffix, RT_TYPE_FLOAT16),    TENSOR("half=brain" suffix, RT_TYPE_BFLOAT16),       \
   TENSOR("float ü" suffix, RT_TYPE_FLOAT32), TENSOR("byte" suffix, RT_TYPE_UINT8),                \
   TENSOR("int" suffix, RT_TYPE_INT32),       TENSOR("long" suffix, RT_TYPE_INT64)}
#endif

static const rt_tensor_info inputs[] = TENSORS(""), outputs[] = TENSORS(".out");
enum { COUNT = sizeof inputs / sizeof *inputs };

static rt_status run(rt_frame *frame) {
  for (int32_t i = 0; i < COUNT; i++) {
    const rt_tensor *input = &frame->inputs[i];
    void *output = 0;
    RT_TRY(rt_frame_output(frame, i, input->shape, &output));
    RT_TRY(rt_frame_copy(frame, output, input->data, input->bytes));
  }
  return RT_OK;
}

#ifdef ECHO_DATA_FILE
static const rt_program_file file = {ECHO_DATA_FILE, 4};
static const rt_program_constant constant = {.name = "unused", .bytes = 4};
#define WEIGHTS .constant_count = 1, .file_count = 1, .constants = &constant, .files = &file
#else
#define WEIGHTS
#endif

const rt_program *onnx_to_hip_program(void) {
  static const rt_program program = {.abi_version = RT_ABI_VERSION,
                                     .input_count = COUNT,
                                     .output_count = COUNT,
                                     .inputs = inputs,
                                     .outputs = outputs,
                                     .run = run,
                                     WEIGHTS};
  return &program;
}
