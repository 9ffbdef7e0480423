/* What the operators that keep no state refuse. */
#include "spoiled_ops.h"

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
static const int64_t strides[] = {1, 2};
static const rt_strided_args strided = {sizeof strided, HALF, "node", 2, shape, 2,
                                        strides,        0,    8,      0, zeros, out[0]};
static const rt_fill_args fill = {sizeof fill, INT32, "node", 2, shape, out[0]};
static const rt_concat_args concat = {sizeof concat, HALF, "node", 2, 3, 4, zeros, zeros, out[0]};
static const rt_top_k_args top_k = {sizeof top_k, HALF, "node", 2, 4, 1, 3, zeros, out[0], out[1]};
static const rt_best_groups_args best_groups = {
    sizeof best_groups, HALF, "node", 2, 4, 2, 3, zeros, out[0]};
static const rt_dequantize_args dequantize = {
    sizeof dequantize, HALF, "node", 2, 8, 3, 4, zeros, zeros, zeros, out[0], HALF, 4};
static const rt_indexed_args indexed = {sizeof indexed, HALF,  "node", 2,      shape, 2, shape,
                                        zeros,          zeros, zeros,  out[0], INT32, 1};
static const rt_one_hot_args one_hot = {sizeof one_hot, HALF,  "node", 2,    3, 4,
                                        zeros,          zeros, out[0], INT32};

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
  REFUSED(norm, a.gates_by_sigmoid = 2, UNSUPPORTED, "gates_by_sigmoid is 2");
  REFUSED(norm, a.gate = out[0], INVALID, "output overlaps gate");
  REFUSED(norm, a.means = a.inverse_deviations = out[2], INVALID,
          "means overlaps inverse_deviations");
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
  REFUSED(map, a.function = RT_MAP_Less, INVALID, "output_type is float16, expected bool");
  REFUSED(map, a.function = RT_MAP_And, INVALID, "input_type, which must be bool,");
  REFUSED(map, a.input_type = a.output_type = RT_TYPE_BOOL, UNSUPPORTED, "input_type is bool");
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
  REFUSED(axis, a.function = 7, UNSUPPORTED, "function is 7");
  REFUSED(axis, (a.function = RT_AXIS_RUNNING_SUM, a.type = RT_TYPE_BOOL), UNSUPPORTED,
          "type is bool");
  REFUSED(axis, (a.function = RT_AXIS_L2_NORMALIZE, a.type = INT32), UNSUPPORTED, "type is int32");
  REFUSED(axis, a.type = INT32, UNSUPPORTED, "type is int32");
  REFUSED(axis, a.length = -2, INVALID, "length is -2");
  REFUSED(axis, a.outer = INT32_MAX, UNSUPPORTED, "outer times inner is 8589934588");
  TEST_ENTRY(dense);
  REFUSED(dense, a.type = INT32, UNSUPPORTED, "type is int32");
  REFUSED(dense, a.k = -1, INVALID, "k is -1");
  REFUSED(dense, a.batch = INT32_MAX, UNSUPPORTED, "batch times rows is");
  REFUSED(dense, a.right = NULL, INVALID, "right is NULL");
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
  REFUSED(gather, a.row_width = 20, INVALID, "the table's size is 96, expected a multiple of 20");
  REFUSED(gather, a.code_stride = 2, INVALID, "the table's size is 96, expected a multiple of 64");
  REFUSED(gather, a.scale_width = -1, INVALID, "scale_width is -1");
  REFUSED(gather, a.zp_pitch = 1, INVALID, "zp_pitch is 1, expected 2 to");
  REFUSED(gather, a.scales = NULL, INVALID, "scales is NULL");
  REFUSED(gather, a.outer = a.length = 1 << 29, UNSUPPORTED, "table has more than the limit");
}

static void test_copies(void) {
  static const int64_t far[] = {1, 3}, backward[] = {-1, 2}, endless[] = {1, INT64_MIN},
                       negative[] = {2, -4};
  TEST_ENTRY(strided);
  REFUSED(strided, a.type = RT_TYPE_FLOAT4E2M1, INVALID, "the size of type is 0");
  REFUSED(strided, a.rank = 9, UNSUPPORTED, "rank is 9, expected 0 to 8");
  REFUSED(strided, a.shape = NULL, INVALID, "there is no array for a size");
  REFUSED(strided, a.shape = negative, INVALID, "a size is -4");
  REFUSED(strided, a.stride_count = 1, INVALID, "stride_count is 1, expected 2");
  REFUSED(strided, a.strides = NULL, INVALID, "stride_count is 0, expected 2");
  REFUSED(strided, a.strides = far, INVALID, "a stride is 3, expected -2 to 2");
  REFUSED(strided, a.strides = endless, INVALID, "a stride is -9223372036854775808");
  REFUSED(strided, a.strides = backward, INVALID, "an element's place is -1, expected 0 to 7");
  REFUSED(strided, a.offset = 1, INVALID, "an element's place is 8, expected 0 to 7");
  REFUSED(strided, (a.offset = 1, a.is_skipped = 1), INVALID, "an element's place is 8");
  REFUSED(strided, a.offset = INT64_MAX, INVALID, "offset is 9223372036854775807");
  REFUSED(strided, a.input = out[0], INVALID, "output overlaps input");
  rt_strided_args skipped = strided;
  skipped.is_skipped = 1;
  CHECK(rt_op_strided(context, &skipped) == RT_OK && !wrote_output());
  TEST_ENTRY(concat);
  REFUSED(concat, a.type = 0, INVALID, "the size of type is 0");
  REFUSED(concat, a.left_width = -1, INVALID, "left_width is -1");
  REFUSED(concat, a.right_width = INT64_MAX, UNSUPPORTED, "right_width is 9223372036854775807");
  REFUSED(concat, a.rows = INT64_C(1) << 39, UNSUPPORTED, "output has more than the limit");
  REFUSED(concat, a.right = NULL, INVALID, "right is NULL");
}

static void test_ranking(void) {
  TEST_ENTRY(top_k);
  REFUSED(top_k, a.type = RT_TYPE_BOOL, UNSUPPORTED, "type is bool");
  REFUSED(top_k, a.inner = -1, INVALID, "outer, length or inner is -1");
  REFUSED(top_k, a.k = 5, INVALID, "k is 5, expected 0 to 4");
  REFUSED(top_k, a.indices = out[0], INVALID, "output overlaps indices");
  REFUSED(top_k, a.reserved = 1, UNSUPPORTED, "reserved is 1");
  TEST_ENTRY(best_groups);
  REFUSED(best_groups, a.type = INT32, UNSUPPORTED, "type is int32");
  REFUSED(best_groups, a.groups = 0, INVALID, "groups is 0");
  REFUSED(best_groups, a.group_size = 1, INVALID, "group_size is 1, expected 2 to");
  REFUSED(best_groups, a.kept = 5, INVALID, "kept is 5, expected 0 to 4");
}

static void test_indexed(void) {
  static const int64_t taller[] = {3, 4};
  TEST_ENTRY(indexed);
  REFUSED(indexed, a.type = RT_TYPE_UINT8, UNSUPPORTED, "type is uint8");
  REFUSED(indexed, a.index_type = HALF, UNSUPPORTED, "index_type is float16");
  REFUSED(indexed, a.index_rank = 1, INVALID, "index_rank is 1, expected 2");
  REFUSED(indexed, a.index_shape = taller, INVALID, "a size of the indices is 3, expected 0 to 2");
  REFUSED(indexed, a.axis = 2, INVALID, "axis is 2, expected 0 to 1");
  REFUSED(indexed, a.function = 1000, UNSUPPORTED, "function is 1000");
  REFUSED(indexed, a.updates = out[0], INVALID, "output overlaps updates");
  TEST_ENTRY(one_hot);
  REFUSED(one_hot, a.index_type = RT_TYPE_BOOL, UNSUPPORTED, "index_type is bool");
  REFUSED(one_hot, a.depth = -1, INVALID, "outer, depth or inner is -1");
  REFUSED(one_hot, a.values = NULL, INVALID, "values is NULL");
}

static void test_dequantize(void) {
  TEST_ENTRY(dequantize);
  REFUSED(dequantize, a.scale_type = 0, INVALID, "scale_type is none");
  REFUSED(dequantize, a.bits = 9, UNSUPPORTED, "bits is 9, expected 2 to 8");
  REFUSED(dequantize, a.is_fp8 = 1, INVALID, "bits is 4, expected 8");
  REFUSED(dequantize, a.is_signed = -1, INVALID, "is_signed is -1");
  REFUSED(dequantize, a.block_size = -1, INVALID, "a size is -1");
  REFUSED(dequantize, a.scales = NULL, INVALID, "scales is NULL");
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
  open_cpu();
  test_norm();
  test_map();
  test_axis_dense_and_fill();
  test_gather();
  test_dequantize();
  test_copies();
  test_ranking();
  test_indexed();
  test_first_fault_is_reported_once();
  rt_context_destroy(context);
  return report_checks();
}
