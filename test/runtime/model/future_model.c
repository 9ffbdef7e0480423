/* A model from a later compiler, which calls an operator that this libruntime lacks. */
#include "onnx-to-hip/program.h"

rt_status rt_op_of_the_future(rt_frame *frame);

static rt_status run(rt_frame *frame) { return rt_op_of_the_future(frame); }

const rt_program *onnx_to_hip_program(void) {
  static const rt_program program = {.abi_version = 77, .file_count = 9, .run = run};
  return &program;
}
