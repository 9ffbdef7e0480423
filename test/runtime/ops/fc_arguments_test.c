/* Which weights the three operators accept and refuse. */
#include <math.h>
#include <stddef.h>

#include "onnx-to-hip/limits.h"
#include "valid_calls.h"

static void test_fc(operation which) {
  rt_fc *fc = &call.fc;
  CHECK_REFUSED(which, fc->zp_elem_size = 2, INVALID,
                "zp_elem_size is 2, expected 1 since zp_type is uint8");
  CHECK_REFUSED(which, fc->zp_elem_size = 0, INVALID, "zp_elem_size is 0, expected 1");
  CHECK_REFUSED(which, fc->zp_type = HALF, INVALID, "zp_elem_size is 1, expected 2");
  CHECK_REFUSED(which, fc->zp_type = NONE, INVALID, "zp_elem_size is 1, expected 0");
  CHECK_REFUSED(which, fc->zp_type = fc->zp_elem_size = 0, INVALID, "zero_points is set");
  CHECK_REFUSED(which, (fc->zp_type = RT_TYPE_INT32, fc->zp_elem_size = 4), UNSUPPORTED,
                "zp_type is int32");
  CHECK_REFUSED(which, (fc->zp_type = RT_TYPE_FLOAT32, fc->zp_elem_size = 2), INVALID,
                "zp_elem_size is 2, expected 4 since zp_type is float32");
  CHECK_REFUSED(which, fc->bits = 5, UNSUPPORTED, "bits is 5, expected 4 or 2 or 3 or 8");
  CHECK_REFUSED(which, fc->bits = 0, UNSUPPORTED, "bits is 0");
  CHECK_REFUSED(which, fc->bits = 8, INVALID, "weights has");
  CHECK_REFUSED(which, fc->code_type = RT_TYPE_UINT8, UNSUPPORTED, "code_type is uint8");
  CHECK_REFUSED(which, fc->square_blocks = 1, INVALID, "square_blocks is 1, expected 0");
  CHECK_REFUSED(which, fc->global_scales = fc->bias, INVALID, "global_scales is set");
  CHECK_REFUSED(which, fc->scale_type = RT_TYPE_FLOAT8E8M0, UNSUPPORTED,
                "scale_type is float8e8m0, expected float16, bfloat16 or float32");
  CHECK_REFUSED(which, fc->scale_type = RT_TYPE_FLOAT32, INVALID, "scales has");
  CHECK_REFUSED(which, fc->bias_type = RT_TYPE_FLOAT32, INVALID, "bias has");
  CHECK_REFUSED(which, fc->scale_type = NONE, INVALID, "scale_type");
  CHECK_REFUSED(which, fc->bias_type = RT_TYPE_INT32, UNSUPPORTED, "bias_type is int32");
  CHECK_REFUSED(which, fc->bias_type = NONE, INVALID, "bias is set");

  CHECK_REFUSED(which, fc->n = 0, INVALID, "n is 0");
  CHECK_REFUSED(which, fc->k = INT64_MIN, INVALID, "k is -9223372036854775808");
  CHECK_REFUSED(which, fc->n = RT_MAX_MATRIX_SIDE + 1, UNSUPPORTED, "n is 1048577");
  CHECK_REFUSED(which, fc->k += INT64_C(1) << 32, UNSUPPORTED, "k is 4294967392");
  CHECK_REFUSED(which, fc->n = fc->k = INT64_MAX, UNSUPPORTED, "n is 9223372036854775807");
  CHECK_REFUSED(which, fc->n = fc->k = RT_MAX_MATRIX_SIDE, UNSUPPORTED, "n times k");
  CHECK_REFUSED(which, fc->block_size = 8, INVALID, "block_size is 8");
  CHECK_REFUSED(which, fc->block_size = 48, INVALID, "expected a power of two");
  CHECK_REFUSED(which, fc->block_size = INT64_C(1) << 62, UNSUPPORTED, "block_size");
  if (which == MATMUL)
    CHECK_REFUSED(which, fc->block_size = 0, INVALID, "block_size is 0");
  else
    CHECK_REFUSED(which, fc->k--, INVALID, "k is 95, expected a multiple of 2");
  if (which != MATMUL)
    CHECK_REFUSED(which, (fc->bits = 2, fc->k -= 2), INVALID, "k is 94, expected a multiple of 4");

  CHECK_REFUSED(which, fc->weights.bytes--, INVALID, "weights has");
  CHECK_REFUSED(which, fc->scales.bytes += UINT64_C(1) << 32, INVALID, "scales has");
  CHECK_REFUSED(which, fc->bias.bytes = UINT64_MAX, INVALID, "bias has");
  CHECK_REFUSED(which, fc->weights.data = NULL, INVALID, "weights is NULL");
  CHECK_REFUSED(which, fc->scales.data = NULL, INVALID, "scales is NULL");
  CHECK_REFUSED(which, fc->zero_points.data = NULL, INVALID, "zero_points is NULL");
  CHECK_REFUSED(which, fc->bias.data = NULL, INVALID, "bias is NULL");
  CHECK_REFUSED(which, fc->scales.data = (const char *)fc->scales.data + 1, INVALID,
                "expected a multiple of 2");
  CHECK_REFUSED(which, fc->struct_size--, INVALID, "has struct_size 151");
  CHECK_REFUSED(which, call.qmoe.fc1 = call.matmul.fc = call.grouped.fc = NULL, INVALID,
                which == QMOE ? "node: fc1 is NULL" : "node: fc is NULL");
}

static rt_fc fc_of_format(operation which, weight_format weights) {
  const fc_spec spec = {.groups = which == MATMUL ? 1 : EXPERTS,
                        .n = 2 * INTER,
                        .k = HIDDEN,
                        .block_size = weights == FP8 ? 0 : 32,
                        .padded_rows = which == MATMUL,
                        .weights = weights};
  return random_fc(&(random_stream){1}, &spec);
}

/* Spoils a valid FC of another format. */
#define CHECK_FC_REFUSED(valid, change, words)                                                     \
  CHECK_REFUSED(which, (call.fc = (valid), (change)), INVALID, words)

static void test_float_codes(operation which, weight_format weights) {
  rt_fc valid = fc_of_format(which, weights), *fc = &call.fc;
  const bool fp4 = weights == MXFP4 || weights == NVFP4;
  const bool built[] = {RT_WITH_FP8, RT_WITH_FP4};
  if (!built[fp4]) {
    CHECK_REFUSED(which, *fc = valid, UNSUPPORTED,
                  fp4 ? "ONNX_TO_HIP_FP4=OFF" : "ONNX_TO_HIP_FP8=OFF");
    free_fc(NULL, &valid);
    return;
  }
  CHECK((set_up(which), *fc = valid, run(which) == RT_OK));
  CHECK_FC_REFUSED(valid, fc->bits = 2, fp4 ? "bits is 2, expected 4" : "bits is 2, expected 8");
  CHECK_FC_REFUSED(valid, fc->zp_type = PACKED, "zp_type is uint8, expected none");
  CHECK_FC_REFUSED(valid, fc->zp_elem_size = 1, "zp_elem_size is 1, expected 0");
  CHECK_FC_REFUSED(valid, fc->zero_points = fc->weights, "zero_points is set");
  CHECK_FC_REFUSED(valid, fc->block_index = fc->weights, "block_index is set");
  /* FP8 has scales for either shape of block, so there only their size is wrong. */
  CHECK_FC_REFUSED(valid, fc->square_blocks ^= 1,
                   fp4 || weights == FP8 ? "square_blocks is" : "scales has");
  CHECK_FC_REFUSED(valid, fc->scales.bytes++, "scales has");
  CHECK_FC_REFUSED(valid, fc->global_scales = fc->weights, "global_scales has");
  if (valid.global_scales.data) {
    CHECK_FC_REFUSED(valid, fc->global_scales.bytes = 0, "global_scales has 0 bytes");
    CHECK_FC_REFUSED(valid, fc->global_scales.data = NULL, "global_scales is NULL");
    CHECK_FC_REFUSED(valid, fc->global_scales.data = input + 1, "expected a multiple of 4");
  }
  if (fp4) {
    CHECK_FC_REFUSED(valid, fc->scale_type = HALF, "scale_type is float16, expected float8e8m0 or");
    CHECK_FC_REFUSED(valid, fc->block_size = 64,
                     weights == MXFP4 ? "block_size is 64, expected 32"
                                      : "block_size is 64, expected 16");
    CHECK_FC_REFUSED(valid, fc->k -= 8, "k is 88, expected a multiple of");
  } else if (weights == FP8) {
    CHECK_FC_REFUSED(valid, fc->scale_type = HALF, "scales has 0 bytes");
    CHECK_FC_REFUSED(valid, (fc->scale_type = HALF, fc->square_blocks = 1),
                     "block_size is 0, expected a power of two since square_blocks is set");
    CHECK_FC_REFUSED(valid, fc->scales = fc->weights, "scales is set");
  } else {
    CHECK_FC_REFUSED(valid, fc->scale_type = NONE,
                     "block_size is 32, expected 0 since scale_type is none");
    CHECK_FC_REFUSED(valid, fc->block_size = 24, "expected a power of two");
  }
  free_fc(NULL, &valid);
}

static bool gave_only_nans(void) {
  for (int i = 0; i < TOKENS * 2 * INTER; i++)
    if (!isnan(load_number(HALF, call.output, i))) return false;
  return true;
}

static void test_block_index(operation which) {
  int32_t blocks[HIDDEN] = {0};
  set_up(which);
  rt_fc valid = call.fc, *fc = &call.fc;
  valid.block_index = (rt_span){blocks, sizeof blocks};
  CHECK_FC_REFUSED(valid, fc->block_index.bytes -= 4,
                   "block_index has 380 bytes, expected 96 times 4");
  CHECK_FC_REFUSED(valid, fc->block_index.data = NULL, "block_index is NULL");
  CHECK_FC_REFUSED(valid, fc->block_index.data = input + 1, "expected a multiple of 4");
  CHECK_FC_REFUSED(valid, fc->block_size = 0, "since block_index is set");
  if (which == QMOE) {
    CHECK_REFUSED(which, *fc = valid, UNSUPPORTED, "fc1: block_index is set");
    return;
  }
  *fc = valid;
  CHECK(run(which) == RT_OK && !gave_only_nans());
  const int32_t strays[] = {which == MATMUL ? 2 : 3, -1, INT32_MAX, INT32_MIN};
  for (size_t i = 0; i < sizeof strays / sizeof *strays; i++) {
    blocks[HIDDEN - 1] = strays[i];
    memset(call.output, 0, sizeof call.output);
    CHECK(run(which) == RT_OK && gave_only_nans());
    char message[64];
    snprintf(message, sizeof message, "node: g_idx holds %d, expected 0 to %d", strays[i],
             strays[0] - 1);
    CHECK(rt_context_synchronize(context) == RT_INVALID_ARGUMENT &&
          strcmp(rt_context_error(context), message) == 0);
  }
}

/* The sizes are worked out by hand, for matrices of 5 rows with 96 weights each. */
static void test_zero_point_sizes(void) {
  static const struct {
    operation which;
    int32_t type;
    int64_t block_size;
    uint64_t bytes;
    weight_format weights;
  } layouts[] = {
      {GROUPED, PACKED, 16, 45},       /* Six blocks make three bytes a row. */
      {GROUPED, PACKED, 32, 30},       /* Three blocks are padded to two bytes. */
      {GROUPED, PACKED, 0, 9},         /* Five rows are padded to three bytes. */
      {GROUPED, PACKED, 16, 30, INT2}, /* Six blocks are padded to two bytes. */
      {GROUPED, PACKED, 0, 6, INT2},   /* So are five rows. */
      {GROUPED, PACKED, 32, 45, INT8},
      {GROUPED, PACKED, 0, 15, INT8},
      {GROUPED, PACKED, 128, 15},
      {GROUPED, HALF, 32, 90},
      {GROUPED, HALF, 64, 60},
      {GROUPED, HALF, 0, 30},
      {GROUPED, RT_TYPE_BFLOAT16, 32, 90},
      {GROUPED, RT_TYPE_FLOAT32, 32, 180},
      {MATMUL, PACKED, 32, 10},
      {MATMUL, PACKED, 64, 5},
      {MATMUL, HALF, 32, 30},
      {MATMUL, PACKED, 32, 5, INT2},
      {MATMUL, RT_TYPE_FLOAT32, 64, 40, INT8},
  };
  for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++) {
    const operation which = layouts[i].which;
    const fc_spec spec = {.groups = which == MATMUL ? 1 : EXPERTS,
                          .n = 5,
                          .k = HIDDEN,
                          .block_size = layouts[i].block_size,
                          .zp_type = layouts[i].type,
                          .padded_rows = which == MATMUL,
                          .weights = layouts[i].weights};
    set_up(which);
    call.fc = random_fc(&(random_stream){1}, &spec);
    bool only_that_size = true;
    for (uint64_t bytes = 0; bytes <= 4 * layouts[i].bytes; bytes++) {
      call.fc.zero_points.bytes = bytes;
      const rt_status status = run(which);
      only_that_size &= bytes == layouts[i].bytes
                            ? status == RT_OK
                            : status == RT_INVALID_ARGUMENT &&
                                  strstr(rt_context_error(context), "fc: zero_points has");
    }
    CHECK(only_that_size);
    free_fc(NULL, &call.fc);
  }
  /* Each FC is held to its own type: 3 x 64 rows of 2 bytes, and 3 x 96 of one float16. */
  CHECK(moe.fc1.zero_points.bytes == 384 && moe.fc2.zero_points.bytes == 576);
  CHECK_REFUSED(QMOE, call.fc.zero_points.bytes = 288, INVALID, "fc1: zero_points has 288");
  CHECK_REFUSED(QMOE, call.fc2.zero_points.bytes = 288, INVALID, "fc2: zero_points has 288");
  CHECK_REFUSED(QMOE, call.fc2.zp_elem_size = 1, INVALID, "fc2: zp_elem_size is 1, expected 2");
}

int main(void) {
  start_calls();
  for (operation which = 0; which < OPERATIONS; which++) {
    test_fc(which);
    test_float_codes(which, MXFP4);
    test_float_codes(which, NVFP4);
    test_float_codes(which, FP8_BLOCKS);
    if (which != MATMUL) test_float_codes(which, FP8); /* MatMulNBits needs a block size. */
    test_block_index(which);
  }
  test_zero_point_sizes();
  return finish_calls();
}
