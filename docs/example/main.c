/* Runs the linked model on one token of made-up values, and prints the start of each output. */
#include <onnx-to-hip/model.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_TENSORS = 8, SHOWN = 4 };
__extension__ typedef _Float16 half;

static rt_context *context;

static void require(int condition, const char *message) {
  if (condition) return;
  fprintf(stderr, "example: %s\n", message ? message : rt_context_error(context));
  exit(EXIT_FAILURE);
}

static void check(rt_status status) { require(status == RT_OK, NULL); }

static rt_tensor make_input(const rt_tensor_info *info) {
  rt_tensor input = {.type = RT_TYPE_FLOAT16, .rank = info->rank};
  size_t count = 1;
  for (int i = 0; i < info->rank; i++) {
    input.shape[i] = info->shape[i] == RT_DYNAMIC ? 1 : info->shape[i];
    count *= input.shape[i];
  }
  half *values = input.data = calloc(count, sizeof *values);
  require(values != NULL, "out of memory");
  input.bytes = count * sizeof *values;
  for (size_t i = 0; i < count; i++) values[i] = (half)((int)(i % 7) - 3);
  return input;
}

int main(void) {
  rt_model *model = NULL;
  rt_model_info info = {.struct_size = sizeof info};
  check(rt_context_create(NULL, &context));
  check(rt_model_describe(context, onnx_to_hip_program(), &info));
  check(rt_model_create(context, onnx_to_hip_program(), &model));
  require(info.input_count <= MOST_TENSORS && info.output_count <= MOST_TENSORS,
          "too many tensors");

  rt_tensor inputs[MOST_TENSORS] = {0}, outputs[MOST_TENSORS] = {0};
  for (int i = 0; i < info.input_count; i++) inputs[i] = make_input(&info.inputs[i]);
  const rt_run_args args = {.struct_size = sizeof args,
                            .input_count = info.input_count,
                            .output_count = info.output_count,
                            .inputs = inputs,
                            .outputs = outputs};
  check(rt_model_prepare(model, &args)); /* Sets each output's shape and bytes. */
  for (int i = 0; i < info.output_count; i++) {
    require(outputs[i].type == RT_TYPE_FLOAT16, "an output is not float16");
    outputs[i].data = malloc(outputs[i].bytes);
    require(outputs[i].data != NULL, "out of memory");
  }
  check(rt_model_run(model, &args));

  for (int i = 0; i < info.output_count; i++) {
    const half *values = outputs[i].data;
    printf("%s:", info.outputs[i].name);
    for (size_t at = 0; at < SHOWN && at < outputs[i].bytes / sizeof *values; at++)
      printf(" %g", (double)values[at]);
    printf("\n");
    free(outputs[i].data);
  }
  for (int i = 0; i < info.input_count; i++) free(inputs[i].data);
  rt_model_destroy(model);
  rt_context_destroy(context);
  return EXIT_SUCCESS;
}
