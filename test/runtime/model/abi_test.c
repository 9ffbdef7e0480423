/* Every struct that starts with struct_size, as callers of every age would pass it. */
#include "assertions.h"
#include "tables/calls.h"
#include "tour.h"

enum { F32 = RT_TYPE_FLOAT32, SIDE = 16, NEWER_BYTES = 16 };

static tour opened;
static uint8_t codes[SIDE * SIDE];
static float ones[SIDE], output[SIDE];

/* The fields of the first release alone make each of these valid. */
static const rt_fc fc = {.struct_size = sizeof fc,
                         .bits = 8,
                         .n = SIDE,
                         .k = SIDE,
                         .block_size = SIDE,
                         .scale_type = F32,
                         .weights = {codes, sizeof codes},
                         .scales = {ones, sizeof ones}};
static const rt_qmoe_args qmoe = {sizeof qmoe, F32,    NULL, 1,   1,   1, ones,
                                  ones,        output, &fc,  &fc, F32, 1, RT_ACTIVATION_IDENTITY};
static const rt_matmul_nbits_args matmul = {sizeof matmul, F32, NULL, 1, ones, output, &fc};

static rt_status pass_fc(rt_context *where, const rt_fc *given) {
  rt_matmul_nbits_args args = matmul;
  args.fc = given;
  return wrap_matmul_nbits(where, &args);
}

static rt_status pass_options(rt_context *where, const rt_context_options *options) {
  const rt_status status = rt_context_create(options, &where);
  rt_context_destroy(where);
  return status;
}

static rt_status pass_info(rt_context *where, rt_model_info *info) {
  const rt_program program = toy_decoder();
  const rt_status status = rt_model_describe(where, &program, info);
  if (status == RT_OK) output[0] = (float)info->input_count;
  return status;
}

static rt_status pass_room(rt_model *model, const rt_decoder_options *options) {
  rt_decoder *decoder = NULL;
  const rt_status status = rt_decoder_create(model, options, &decoder);
  if (status == RT_OK) output[0] = (float)rt_decoder_describe(decoder)->capacity;
  rt_decoder_destroy(decoder);
  return status;
}

static rt_status pass_step(rt_model *model, const rt_step_args *args) {
  rt_decoder *decoder = NULL;
  rt_status status =
      rt_decoder_create(model, &(rt_decoder_options){sizeof(rt_decoder_options), 1, 4}, &decoder);
  if (status == RT_OK) status = rt_decoder_step(decoder, args);
  rt_decoder_destroy(decoder);
  return status;
}

static rt_status pass_engine_options(rt_model *model, const rt_engine_options *options) {
  rt_engine *engine = NULL;
  const rt_status status = rt_engine_create(model, options, &engine);
  if (status == RT_OK) output[0] = (float)rt_engine_describe(engine)->max_length;
  rt_engine_destroy(engine);
  return status;
}

static rt_status pass_request(rt_model *model, const rt_request *request) {
  const rt_engine_options options = {sizeof options, .max_length = 4};
  rt_engine *engine = NULL;
  rt_status status = rt_engine_create(model, &options, &engine);
  if (status == RT_OK) status = rt_engine_add(engine, request, &(int64_t){0});
  rt_engine_destroy(engine);
  return status;
}

/* Exactly that long, so that a sanitizer sees any access past an older caller's struct. */
static uint8_t *resized(const void *whole, uint32_t own_size, uint32_t size) {
  uint8_t *copy = calloc(size, 1);
  if (!copy) abort();
  memcpy(copy, whole, size < own_size ? size : own_size);
  memcpy(copy, &size, sizeof size);
  memset(output, 0, sizeof output);
  return copy;
}

static bool has_output(const float *expected) {
  for (int i = 0; i < SIDE; i++)
    if (output[i] != expected[i]) return false;
  return true;
}

/* first_size is spelled out, since it is what programs were built with and may never change. */
#define TEST_SIZES(first_size, function, handle, ...)                                              \
  do {                                                                                             \
    const __auto_type whole = __VA_ARGS__;                                                         \
    float expected[SIDE];                                                                          \
    for (uint32_t size = sizeof whole + NEWER_BYTES; size >= sizeof size; size -= sizeof size) {   \
      uint8_t *copy = resized(&whole, sizeof whole, size);                                         \
      const rt_status status = function(handle, (void *)copy);                                     \
      if (size == sizeof whole + NEWER_BYTES) memcpy(expected, output, sizeof output);             \
      if (size >= sizeof whole || (size >= (first_size) && size % sizeof(void *) == 0))            \
        CHECK(status == RT_OK && has_output(expected));                                            \
      else                                                                                         \
        CHECK(status == RT_INVALID_ARGUMENT);                                                      \
      copy[size - 1] = 1;                                                                          \
      if (size > sizeof whole) CHECK(function(handle, (void *)copy) == RT_UNSUPPORTED);            \
      free(copy);                                                                                  \
    }                                                                                              \
  } while (0)

static void test_runtime_structs(void) {
  TEST_SIZES(16, pass_options, NULL, (rt_context_options){.backend = "cpu"});
  TEST_SIZES(112, pass_fc, context, fc);
  TEST_SIZES(104, wrap_qmoe, context, qmoe);
  TEST_SIZES(48, wrap_matmul_nbits, context, matmul);
  TEST_SIZES(64, hip_matmul_nbits, context,
             (rt_grouped_matmul_args){0, F32, NULL, 1, 1, ones, output, &fc});
}

static void test_model_structs(void) {
  const rt_tensor inputs[] = {{NULL, 0, RT_MEMORY_HOST, F32, 2, 0, {0, LAYER_WIDTH}},
                              {NULL, 0, RT_MEMORY_HOST, F32, 2, 0, {0, LAYER_EXPERTS}}};
  rt_tensor y = {0};
  const int64_t id = 3;
  TEST_SIZES(40, pass_info, context, (rt_model_info){0});
  TEST_SIZES(32, rt_model_prepare, opened.layer, (rt_run_args){0, 0, 2, 1, inputs, &y});
  TEST_SIZES(32, rt_model_run, opened.layer, (rt_run_args){0, 0, 2, 1, inputs, &y});
  TEST_SIZES(16, pass_room, opened.language_model, (rt_decoder_options){.capacity = 9});
  TEST_SIZES(48, pass_step, opened.language_model, (rt_step_args){0, 0, 1, &id, NULL, output});
  TEST_SIZES(48, pass_engine_options, opened.language_model, (rt_engine_options){.max_length = 9});
  TEST_SIZES(112, pass_request, opened.language_model, (rt_request){0, 0, &id, 1});
}

static void test_op_structs(void) {
  const int64_t zero = 0, seven = 7;
  const int32_t first_position = 0;
  TEST_SIZES(112, rt_op_norm, context,
             (rt_norm_args){0, F32, NULL, 1, SIDE, .input = ones, .gain = ones, .output = output,
                            .gain_type = F32});
  TEST_SIZES(96, rt_op_map, context,
             (rt_map_args){0, RT_MAP_Sigmoid, NULL, F32, F32, .inputs = {ones}, .output = output});
  TEST_SIZES(64, rt_op_axis, context,
             (rt_axis_args){0, RT_AXIS_SUM, NULL, F32, 0, 1, SIDE, 1, ones, output});
  TEST_SIZES(128, rt_op_gather, context,
             (rt_gather_args){0, F32, NULL, 1, 1, SIDE, 1, ones, &zero, output, RT_TYPE_INT64});
  TEST_SIZES(72, rt_op_dense, context,
             (rt_dense_args){0, F32, NULL, 1, 1, SIDE, 1, ones, ones, output});
  TEST_SIZES(40, rt_op_fill, context, (rt_fill_args){0, RT_TYPE_INT32, NULL, 1, &seven, output});
  TEST_SIZES(208, rt_op_attention, context,
             (rt_attention_args){0, F32, NULL, 1, 1, 0, 1, 1, 4, ones, .present_key = output + 4,
                                 .present_value = output + 8, .last_positions = &first_position,
                                 .output = output, .scale = 1});
}

static void test_structs_of_format_3(void) {
  const int64_t zeros[2] = {0}, two = 2, one = 1;
  int64_t indices[1];
  TEST_SIZES(80, rt_op_top_k, context,
             (rt_top_k_args){0, F32, NULL, 1, SIDE, 1, 1, ones, output, indices});
  TEST_SIZES(64, rt_op_best_groups, context,
             (rt_best_groups_args){0, F32, NULL, 1, 2, 2, 1, ones, output});
  TEST_SIZES(96, rt_op_dequantize, context,
             (rt_dequantize_args){0, F32, NULL, 1, 1, 4, 0, ones, ones, NULL, output, F32, 8});
  TEST_SIZES(
      96, rt_op_indexed, context,
      (rt_indexed_args){0, F32, NULL, 1, &two, 1, &two, ones, zeros, NULL, output, RT_TYPE_INT64});
  TEST_SIZES(72, rt_op_one_hot, context,
             (rt_one_hot_args){0, F32, NULL, 1, 4, 1, zeros, ones, output, RT_TYPE_INT64});
  TEST_SIZES(144, rt_op_rotary, context,
             (rt_rotary_args){0, F32, NULL, 1, 1, 1, 4, 2, 1, ones, ones, ones, output});
  TEST_SIZES(120, rt_op_convolution, context,
             (rt_convolution_args){0, F32, NULL, 1, 1, 2, 2, 1, ones, ones, NULL, NULL, output,
                                   output + 2});
  TEST_SIZES(192, rt_op_recurrence, context,
             (rt_recurrence_args){0, F32, NULL, 1, 1, 1, 1, 1, 2, 2, ones, .output = output,
                                  .present = output + 2, .state_type = F32, .scale = 1});
  TEST_SIZES(88, rt_op_strided, context,
             (rt_strided_args){0, F32, NULL, 1, &two, 1, &one, 0, 2, 0, ones, output});
  TEST_SIZES(64, rt_op_concat, context,
             (rt_concat_args){0, F32, NULL, 1, 1, 2, ones, ones, output});
}

int main(void) {
  for (int i = 0; i < SIDE; i++) ones[i] = 1;
  if (!plan_tours("abi", "cpu")) return EXIT_FAILURE;
  for (int step = 0; !opened.language_model; step++)
    if (take_step(&opened, step) != RT_OK) return EXIT_FAILURE;
  context = opened.context;
  test_runtime_structs();
  test_model_structs();
  test_op_structs();
  test_structs_of_format_3();
  const int status = report_checks();
  end_tour(&opened);
  return status;
}
