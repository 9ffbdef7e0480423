#include "toy_layer.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

enum { F32 = RT_TYPE_FLOAT32, ROWS = LAYER_EXPERTS * LAYER_WIDTH, PATH_ROOM = 4096 };
enum { FC1_CODES, FC2_CODES, SCALES, CONSTANTS };

static uint8_t codes[ROWS * LAYER_WIDTH / 2];
static float scales[ROWS];

static rt_fc matrix(const rt_frame *frame, int32_t which) {
  return (rt_fc){.struct_size = sizeof(rt_fc),
                 .bits = 4,
                 .n = LAYER_WIDTH,
                 .k = LAYER_WIDTH,
                 .block_size = LAYER_WIDTH,
                 .scale_type = F32,
                 .weights = {frame->constants[which], sizeof codes},
                 .scales = {frame->constants[SCALES], sizeof scales}};
}

static rt_status run(rt_frame *frame) {
  const rt_fc fc1 = matrix(frame, FC1_CODES), fc2 = matrix(frame, FC2_CODES);
  rt_qmoe_args args = {.struct_size = sizeof args,
                       .type = F32,
                       .tokens = frame->inputs[0].shape[0],
                       .experts = LAYER_EXPERTS,
                       .top_k = 2,
                       .input = frame->inputs[0].data,
                       .router_logits = frame->inputs[1].data,
                       .fc1 = &fc1,
                       .fc2 = &fc2,
                       .router_type = F32,
                       .activation = RT_ACTIVATION_SILU};
  RT_TRY(rt_frame_output(frame, 0, frame->inputs[0].shape, &args.output));
  return wrap_qmoe(frame->context, &args);
}

static bool write_codes(const char *name) {
  char path[2 * PATH_ROOM] = "";
  if (readlink("/proc/self/exe", path, PATH_ROOM) < 0) return false;
  snprintf(strrchr(path, '/'), PATH_ROOM, "/%s", name);
  FILE *file = fopen(path, "wb");
  if (!file) return false;
  const bool written = fwrite(codes, sizeof codes, 1, file) == 1;
  return fclose(file) == 0 && written;
}

const rt_program *toy_layer(const char *data_file_name) {
  static const rt_tensor_info inputs[] = {{"x", F32, 2, {RT_DYNAMIC, LAYER_WIDTH}},
                                          {"logits", F32, 2, {RT_DYNAMIC, LAYER_EXPERTS}}};
  static const rt_tensor_info output = {"y", F32, 2, {RT_DYNAMIC, LAYER_WIDTH}};
  static const rt_program_load prepacked = {RT_LOAD_SM80, 4, LAYER_WIDTH, LAYER_WIDTH, LAYER_WIDTH};
  static const rt_program_constant constants[] = {
      {"fc1", NULL, 0, 0, sizeof codes, &prepacked},
      {"fc2", codes, RT_EMBEDDED, 0, sizeof codes},
      {"scales", scales, RT_EMBEDDED, 0, sizeof scales}};
  static rt_program_file file = {.bytes = sizeof codes};
  static const rt_program program = {RT_ABI_VERSION, 2,       1,         CONSTANTS, 1,  0,
                                     inputs,         &output, constants, &file,     run};
  for (size_t i = 0; i < sizeof codes; i++) codes[i] = (uint8_t)(i * i / 7);
  for (int i = 0; i < ROWS; i++) scales[i] = 1.0f / (float)(16 + i % 9);
  file.path = data_file_name;
  return write_codes(data_file_name) ? &program : NULL;
}
