/* What the operators around QMoE refuse. On the CPU back end, any memory is device memory. */
#include <math.h>

#include "assertions.h"
#include "core/context.h"
#include "onnx-to-hip/limits.h"

enum { HALF = RT_TYPE_FLOAT16, INT32 = RT_TYPE_INT32, ROOM = 512 };
enum { INVALID = RT_INVALID_ARGUMENT, UNSUPPORTED = RT_UNSUPPORTED };

static _Alignas(64) char zeros[ROOM], out[3][ROOM];
static const int64_t shape[] = {2, 4};

static const rt_norm_args norm = {sizeof norm, HALF,  "node", 4,     8,      2,      zeros,
                                  zeros,       zeros, zeros,  zeros, out[0], out[1], HALF};
static const rt_map_args map = {sizeof map, RT_MAP_Add,     "node",         HALF,   HALF, 2,
                                0,          {zeros, zeros}, {shape, shape}, out[0], shape};
static const rt_axis_args axis = {sizeof axis, RT_AXIS_SOFTMAX, "node", HALF, 0, 2, 3,
                                  4,           zeros,           out[0]};
static const rt_gather_args gather = {.struct_size = sizeof gather,
                                      .type = HALF,
                                      .name = "node",
                                      .outer = 1,
                                      .length = 3,
                                      .inner = 32,
                                      .index_count = 2,
                                      .table = zeros,
                                      .indices = zeros,
                                      .output = out[0],
                                      .index_type = INT32,
                                      .bits = 4,
                                      .default_zero_point = 8,
                                      .row_width = 32,
                                      .block_size = 16,
                                      .zp_pitch = 2,
                                      .scales = zeros,
                                      .zero_points = zeros};
static const rt_dense_args dense = {sizeof dense, HALF, "node", 2, 2, 3, 4, zeros, zeros, out[0]};
static const int64_t perm[] = {1, 0}, twice[] = {1, 1};
static const rt_transpose_args transpose = {
    sizeof transpose, HALF, "node", 2, shape, 2, perm, zeros, out[0]};
static const rt_fill_args fill = {sizeof fill, INT32, "node", 2, shape, out[0]};
static const int32_t last_position = 4;
static const rt_attention_args attention = {.struct_size = sizeof attention,
                                            .type = HALF,
                                            .name = "node",
                                            .batch = 1,
                                            .length = 2,
                                            .past_length = 3,
                                            .heads = 4,
                                            .kv_heads = 2,
                                            .head_size = 8,
                                            .query = zeros,
                                            .past_key = zeros,
                                            .past_value = zeros,
                                            .present_key = out[1],
                                            .present_value = out[2],
                                            .last_positions = &last_position,
                                            .cosines = zeros,
                                            .sines = zeros,
                                            .rotary_positions = 5,
                                            .rotary_width = 8,
                                            .sinks = zeros,
                                            .output = out[0],
                                            .scale = 1};

static bool wrote_output(void) {
  bool wrote = false;
  for (int i = 0; i < ROOM; i++) wrote |= out[0][i] != 1 || out[1][i] != 1 || out[2][i] != 1;
  memset(out, 1, sizeof out);
  return wrote;
}

/* Spoils a valid call, whose arguments are a. */
#define REFUSED(op, change, status, words)                                                         \
  do {                                                                                             \
    rt_##op##_args a = op;                                                                         \
    (change);                                                                                      \
    CHECK_FAILS(rt_op_##op(context, &a), (rt_status)(status), words);                              \
    CHECK(!wrote_output());                                                                        \
  } while (0)

#define TEST_ENTRY(op)                                                                             \
  do {                                                                                             \
    CHECK(rt_op_##op(context, &(op)) == RT_OK && wrote_output());                                  \
    context->dry_run = true;                                                                       \
    CHECK(rt_op_##op(context, &(op)) == RT_OK && !wrote_output());                                 \
    context->dry_run = false;                                                                      \
    CHECK(rt_op_##op(NULL, &(op)) == RT_INVALID_ARGUMENT);                                         \
    CHECK_FAILS(rt_op_##op(context, NULL), RT_INVALID_ARGUMENT, "rt_" #op "_args is NULL");        \
    REFUSED(op, a.struct_size = 16, INVALID, "rt_" #op "_args has struct_size");                   \
    REFUSED(op, a.output = NULL, INVALID, "node: output is NULL");                                 \
    REFUSED(op, a.output = out[0] + 1, INVALID, "expected a multiple of");                         \
  } while (0)

static void test_norm(void) {
  TEST_ENTRY(norm);
  REFUSED(norm, a.type = INT32, UNSUPPORTED, "node: type is int32, expected float16");
  REFUSED(norm, a.gain_type = 0, INVALID, "gain_type is none");
  REFUSED(norm, a.rows = -1, INVALID, "rows is -1, expected 0 to 2147483647");
  REFUSED(norm, a.width = INT64_MAX, UNSUPPORTED, "width is 9223372036854775807");
  REFUSED(norm, (a.rows = a.width = 1 << 30), UNSUPPORTED, "output has more than the limit");
  REFUSED(norm, a.skip_rows = 0, INVALID, "skip_rows is 0");
  REFUSED(norm, a.skip_rows = 3, INVALID, "rows is 4, expected a multiple of 3");
  REFUSED(norm, a.epsilon = NAN, INVALID, "epsilon is nan");
  REFUSED(norm, a.gain = NULL, INVALID, "gain is NULL");
  REFUSED(norm, a.skip = out[1] + 62, INVALID, "sum overlaps skip");
  REFUSED(norm, a.sum = out[0], INVALID, "output overlaps sum");
}

static void test_map(void) {
  static const int64_t narrow[] = {2, 3}, negative[] = {2, -4}, huge[] = {INT32_MAX, INT32_MAX};
  TEST_ENTRY(map);
  REFUSED(map, a.function = 0, INVALID, "function is 0, expected 1 to");
  REFUSED(map, a.function = sizeof rt_map_functions / sizeof *rt_map_functions, UNSUPPORTED,
          "function is");
  REFUSED(map, a.input_type = RT_TYPE_UINT8, UNSUPPORTED, "input_type is uint8");
  REFUSED(map, a.output_type = INT32, INVALID,
          "output_type is int32, expected the inputs' float16");
  REFUSED(map, (a.function = RT_MAP_Sigmoid, a.input_type = INT32), UNSUPPORTED,
          "input_type is int32");
  REFUSED(map, (a.function = RT_MAP_Cast, a.output_type = 0), INVALID, "output_type is none");
  REFUSED(map, a.function = RT_MAP_GatedAdd, INVALID, "the shape of input 2 is NULL");
  REFUSED(map, a.rank = RT_MAX_RANK + 1, UNSUPPORTED, "rank is 9");
  REFUSED(map, a.input_shapes[1] = narrow, INVALID,
          "axis 1 of input 1 has size 3, expected 1 or the output's 4");
  REFUSED(map, a.output_shape = negative, INVALID, "a size of the output is -4");
  REFUSED(map, a.output_shape = NULL, INVALID, "output_shape is NULL");
  REFUSED(map, a.output_shape = a.input_shapes[0] = a.input_shapes[1] = huge, UNSUPPORTED,
          "more than the limit");
  REFUSED(map, a.inputs[1] = out[0], INVALID, "output overlaps input 1");
}

static void test_axis_dense_and_fill(void) {
  TEST_ENTRY(axis);
  REFUSED(axis, a.function = 3, UNSUPPORTED, "function is 3");
  REFUSED(axis, a.type = INT32, UNSUPPORTED, "type is int32");
  REFUSED(axis, a.length = -2, INVALID, "length is -2");
  REFUSED(axis, a.outer = INT32_MAX, UNSUPPORTED, "outer times inner is 8589934588");
  TEST_ENTRY(dense);
  REFUSED(dense, a.type = INT32, UNSUPPORTED, "type is int32");
  REFUSED(dense, a.k = -1, INVALID, "k is -1");
  REFUSED(dense, a.batch = INT32_MAX, UNSUPPORTED, "batch times rows is");
  REFUSED(dense, a.right = NULL, INVALID, "right is NULL");
  TEST_ENTRY(transpose);
  REFUSED(transpose, a.rank = 9, UNSUPPORTED, "rank is 9, expected 0 to 8");
  REFUSED(transpose, a.perm_count = 1, INVALID, "perm_count is 1, expected 2");
  REFUSED(transpose, a.perm = shape, INVALID, "an axis of perm is 2, expected 0 to 1");
  REFUSED(transpose, a.perm = twice, INVALID, "perm has 1 twice");
  REFUSED(transpose, a.input = out[0], INVALID, "output overlaps input");
  TEST_ENTRY(fill);
  REFUSED(fill, a.type = HALF, UNSUPPORTED, "type is float16, expected int32 or int64");
  REFUSED(fill, a.count = 9, UNSUPPORTED, "count is 9, expected 0 to 8");
  REFUSED(fill, a.values = NULL, INVALID, "values is NULL");
}

static void test_gather(void) {
  TEST_ENTRY(gather);
  REFUSED(gather, a.index_type = HALF, UNSUPPORTED, "index_type is float16");
  REFUSED(gather, a.bits = 3, UNSUPPORTED, "bits is 3, expected 0, 2, 4 or 8");
  REFUSED(gather, a.type = INT32, UNSUPPORTED, "type is int32");
  REFUSED(gather, (a.bits = 0, a.type = RT_TYPE_FLOAT4E2M1), INVALID, "one of whole bytes");
  REFUSED(gather, a.is_signed = 1, INVALID, "default_zero_point is 8, expected -8 to 7");
  REFUSED(gather, a.block_size = 0, INVALID, "block_size is 0");
  REFUSED(gather, a.row_width = 0, INVALID, "row_width is 0");
  REFUSED(gather, a.row_width = 24, INVALID, "inner is 32, expected a multiple of 24");
  REFUSED(gather, a.zp_pitch = 1, INVALID, "zp_pitch is 1, expected 2 to");
  REFUSED(gather, a.scales = NULL, INVALID, "scales is NULL");
  REFUSED(gather, a.outer = a.length = 1 << 29, UNSUPPORTED, "table has more than the limit");
}

static void test_attention(void) {
  TEST_ENTRY(attention);
  REFUSED(attention, a.struct_size = offsetof(rt_attention_args, mask) - 8, INVALID, "struct_size");
  REFUSED(attention, a.mask = zeros, INVALID, "mask_type is none");
  REFUSED(attention, a.type = INT32, UNSUPPORTED, "type is int32");
  REFUSED(attention, a.batch = 65536, UNSUPPORTED, "batch is 65536");
  REFUSED(attention, a.past_length = RT_MAX_SEQUENCE - 1, UNSUPPORTED, "past_length is 16777215");
  REFUSED(attention, a.kv_heads = 0, INVALID, "kv_heads is 0");
  REFUSED(attention, a.kv_heads = 3, INVALID, "heads is 4, expected a multiple of 3");
  REFUSED(attention, a.head_size = 513, UNSUPPORTED, "head_size is 513, expected 1 to 512");
  REFUSED(attention, a.key = zeros, INVALID, "one of key and value is NULL");
  REFUSED(attention, a.sines = NULL, INVALID, "one of cosines and sines is NULL");
  REFUSED(attention, a.rotary_width = 10, INVALID, "rotary_width is 10, expected 2 to 8");
  REFUSED(attention, a.rotary_width = 3, INVALID, "rotary_width is 3, expected a multiple of 2");
  REFUSED(attention, a.rotary_positions = 0, INVALID, "rotary_positions is 0");
  REFUSED(attention, a.window = -1, INVALID, "window is -1");
  REFUSED(attention, a.softcap = -1, INVALID, "softcap is -1");
  REFUSED(attention, a.scale = INFINITY, INVALID, "scale is inf");
  REFUSED(attention, a.past_key = a.present_key, INVALID, "expected both or neither");
  REFUSED(attention, a.past_key = out[1] + 16, INVALID, "present_key overlaps past_key");
  REFUSED(attention, a.past_value = NULL, INVALID, "past_value is NULL");
  REFUSED(attention, a.last_positions = NULL, INVALID, "last_positions is NULL");
}

static void test_first_fault_is_reported_once(void) {
  rt_gather_args bad = gather;
  const int32_t indices[] = {0, 3, 4};
  bad.indices = indices;
  CHECK(rt_op_gather(context, &bad) == RT_OK);
  bad.indices = indices + 1;
  bad.name = "later";
  CHECK(rt_op_gather(context, &bad) == RT_OK && rt_op_gather(context, &gather) == RT_OK);
  CHECK_FAILS(rt_copy_to_host(context, out[1], out[0], 1), RT_INVALID_ARGUMENT,
              "node: an index is 3, expected -3 to 2");
  CHECK(rt_context_synchronize(context) == RT_OK);
}

int main(void) {
  const rt_context_options options = {.struct_size = sizeof options, .backend = "cpu"};
  if (rt_context_create(&options, &context) != RT_OK) return EXIT_FAILURE;
  wrote_output();
  test_norm();
  test_map();
  test_axis_dense_and_fill();
  test_gather();
  test_attention();
  test_first_fault_is_reported_once();
  rt_context_destroy(context);
  return report_checks();
}
