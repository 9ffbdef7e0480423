/* Values at the edges of each type: every code, NaNs, subnormals and extreme ranges. */
#include <math.h>
#include <string.h>

#include "base/types.h"
#include "trials.h"

enum { N = 18, K = 160, BLOCK = 32, ROWS = 2, E4M3_NAN = 0x7F, E4M3_EXPONENT = 0x78 };

typedef void prepare_matmul(const matmul_case *test, matmul_data *data);

/* Exponents of two. The flags confine that of the scales to odd rows of weights, or odd blocks. */
typedef struct shifts {
  int input, scales, global;
  bool odd_rows, odd_blocks;
} shifts;

typedef struct value_case {
  const char *name;
  int32_t type; /* Or none, for both 16-bit types. */
  fc_spec format;
  shifts by;
  prepare_matmul *change;
} value_case;

static uint8_t *bytes_of(rt_span tensor) { return (uint8_t *)tensor.data; }

static int64_t count_of(int32_t type, rt_span tensor) {
  const size_t size = rt_type_size(type);
  return size ? (int64_t)(tensor.bytes / size) : 0;
}

static void fill(int32_t type, rt_span tensor, double value) {
  for (int64_t i = 0; i < count_of(type, tensor); i++)
    store_number(type, bytes_of(tensor), i, value);
}

/* Each output is then one weight, and they all fit the type exactly. */
static void show_every_code(const matmul_case *test, matmul_data *data) {
  const rt_fc *fc = &data->fc;
  for (uint64_t i = 0; i < fc->weights.bytes; i++) {
    const uint8_t byte = (uint8_t)(i + i / 256);
    bytes_of(fc->weights)[i] = fc->bits == 8 && fc->code_type && byte % 128 == E4M3_NAN ? 0 : byte;
  }
  fill(fc->scale_type, fc->scales, 0.5);
  fill(F32, fc->global_scales, 4);
  for (int64_t i = 0; i < test->rows * fc->k; i++)
    store_number(test->type, data->input, i, i / fc->k == i % fc->k);
}

static void test_every_code(int32_t type) {
  static const fc_spec formats[] = {
      {.weights = INT8},  {.weights = INT8, .zp_type = PACKED, .scale_type = F32},
      {.weights = MXFP4}, {.weights = NVFP4},
      {.weights = FP8},   {.weights = FP8_BLOCKS}};
  for (int i = 0; i < COUNT(formats); i++) {
    fc_spec spec = formats[i];
    spec.groups = 1;
    spec.n = 16;
    spec.k = spec.block_size = 32;
    test_matmul(&(matmul_case){"every code", spec, type, spec.k, .exact = true,
                               .prepare = show_every_code});
  }
}

static void clear_exponents(rt_span codes) {
  for (uint64_t i = 0; i < codes.bytes; i++) bytes_of(codes)[i] &= (uint8_t)~E4M3_EXPONENT;
}

static void subnormal_scales(const matmul_case *test, matmul_data *data) {
  (void)test;
  clear_exponents(data->fc.scales);
}

static void subnormal_codes(const matmul_case *test, matmul_data *data) {
  (void)test;
  clear_exponents(data->fc.weights);
}

/* At the ends of rows, where a kernel that reads too far would spread them to a neighbor. */
static void nan_codes(const matmul_case *test, matmul_data *data) {
  bytes_of(data->fc.weights)[3 * test->spec.k] = E4M3_NAN;
  bytes_of(data->fc.weights)[9 * test->spec.k - 1] = 0x80 | E4M3_NAN;
}

static void nan_scales(const matmul_case *test, matmul_data *data) {
  const rt_fc *fc = &data->fc;
  const int64_t blocks = count_of(fc->scale_type, fc->scales) / test->spec.n;
  store_number(fc->scale_type, bytes_of(fc->scales), 3 * blocks, NAN);
  store_number(fc->scale_type, bytes_of(fc->scales), 9 * blocks - 1, NAN);
}

static void highest_scales(const matmul_case *test, matmul_data *data) {
  (void)test;
  fill(data->fc.scale_type, data->fc.scales, 0x1p127);
}

static void far_zero_points(const matmul_case *test, matmul_data *data) {
  static const double values[] = {-40.25, 0.001, 300.5, -0.5, 15000, 7.4};
  const rt_fc *fc = &data->fc;
  for (int64_t i = 0; i < count_of(fc->zp_type, fc->zero_points); i++)
    store_number(fc->zp_type, bytes_of(fc->zero_points), i, values[i / (test->spec.k / 32) % 6]);
  /* So that no row's results drown the others'. */
  for (int64_t i = 0; i < count_of(fc->scale_type, fc->scales); i++) {
    const double size = fabs(load_number(fc->zp_type, fc->zero_points.data, i)) / (1 << fc->bits);
    if (size > 1) shift_number(fc->scale_type, fc->scales.data, i, -ilogb(size));
  }
}

/* The weights are then small, so a rounded zero point shows. */
static void codes_beside_zero_points(const matmul_case *test, matmul_data *data) {
  const rt_fc *fc = &data->fc;
  memset(bytes_of(fc->weights), 0x99, fc->weights.bytes);
  fill(fc->zp_type, fc->zero_points, (test->spec.weights == INT8 ? 0x99 : 9) + 0.3);
}

// clang-format off
static const value_case value_cases[] = {
    {"huge input", BF16, {.scale_type = BF16}, {66, -66}},
    {"tiny input", BF16, {.scale_type = F32, .zp_type = PACKED}, {-66, 66}},
    {"huge input", BF16, {.weights = INT8, .scale_type = F32, .zp_type = F32}, {66, -66}},
    {"tiny input", BF16, {.weights = INT8, .scale_type = BF16}, {-66, 66}},
    {"huge input", BF16, {.weights = MXFP4}, {66, -66}},
    {"tiny input", BF16, {.weights = MXFP4}, {-66, 66}},
    {"smallest normal weights", BF16, {.weights = MXFP4}, {100, -116}},
    {"huge input", BF16, {.weights = NVFP4}, {66, .global = -66}},
    {"tiny input", BF16, {.weights = FP8}, {-66, .global = 66}},
    {"huge input", BF16, {.weights = FP8_BLOCKS, .scale_type = F32}, {66, -66}},
    {"huge input and output", BF16, {.scale_type = F16}, {66}},
    {"tiny input and output", BF16, {.scale_type = F16, .zp_type = F16}, {-66}},

    {"huge rows", F16, {.scale_type = F32}, {-10, 22, .odd_rows = true}},
    {"tiny rows", F16, {.scale_type = BF16, .zp_type = PACKED}, {12, -22, .odd_rows = true}},
    {"huge rows", F16, {.weights = INT8, .scale_type = BF16}, {-10, 22, .odd_rows = true}},
    {"tiny rows", F16, {.weights = MXFP4}, {12, -22, .odd_rows = true}},
    {"huge blocks", F16, {.scale_type = BF16}, {10, 22, .odd_blocks = true}},
    {"tiny blocks", F16, {.weights = INT8, .scale_type = F32}, {-10, -22, .odd_blocks = true}},
    {"huge blocks", F16, {.weights = MXFP4}, {10, 22, .odd_blocks = true}},
    {"tiny blocks", F16, {.weights = FP8_BLOCKS, .scale_type = F32}, {-10, -22, .odd_blocks = true}},

    {"weights near the subnormals", F16, {.scale_type = F16}, {10, -9}},
    {"weights near the subnormals", F16, {.scale_type = F16, .zp_type = PACKED}, {10, -9}},

    {"lowest scales", NONE, {.weights = MXFP4}, {0, -121, 121}},
    {"scales near 2^100", NONE, {.weights = MXFP4}, {0, 104, -104}},
    {"highest scales", NONE, {.weights = MXFP4}, {.global = -126}, highest_scales},
    {"subnormal scales", NONE, {.weights = NVFP4}, {.global = 15}, subnormal_scales},
    {"subnormal codes", NONE, {.weights = FP8}, {.global = 13}, subnormal_codes},
    {"subnormal codes", NONE, {.weights = FP8_BLOCKS}, {.scales = 13}, subnormal_codes},

    {"NaN codes", NONE, {.weights = FP8}, .change = nan_codes},
    {"NaN codes", NONE, {.weights = FP8_BLOCKS, .scale_type = F32}, .change = nan_codes},
    {"NaN scales", NONE, {.weights = MXFP4}, .change = nan_scales},
    {"NaN scales", NONE, {.weights = NVFP4}, .change = nan_scales},
    {"NaN scales", NONE, {.scale_type = F16}, .change = nan_scales},
    {"NaN scales", NONE, {.weights = INT8, .scale_type = F32}, .change = nan_scales},

    {"far zero points", NONE, {.zp_type = F16}, .change = far_zero_points},
    {"far zero points", NONE, {.zp_type = BF16, .scale_type = BF16}, .change = far_zero_points},
    {"far zero points", NONE, {.weights = INT8, .zp_type = F32}, .change = far_zero_points},
    {"fractional zero points", NONE, {.zp_type = F16}, .change = codes_beside_zero_points},
    {"fractional zero points", NONE, {.weights = INT8, .zp_type = F32}, {.scales = 6},
     codes_beside_zero_points},
};
// clang-format on

static void apply_case(const matmul_case *test, matmul_data *data) {
  const value_case *own = test->detail;
  const rt_fc *fc = &data->fc;
  const int64_t blocks = fc->block_size ? K / fc->block_size : 1;
  if (own->change) own->change(test, data);
  shift_tensor(F32, fc->global_scales, own->by.global);
  for (int64_t i = 0; own->by.scales && i < count_of(fc->scale_type, fc->scales); i++)
    if (own->by.odd_rows ? i / blocks % 2 : !own->by.odd_blocks || i % blocks % 2)
      shift_number(fc->scale_type, fc->scales.data, i, own->by.scales);
  /* The inputs of shifted blocks move the other way, so that all blocks count alike. */
  for (int64_t i = 0; i < test->rows * K; i++) {
    const bool compensates = own->by.odd_blocks && i % K / BLOCK % 2;
    shift_number(test->type, data->input, i, own->by.input - (compensates ? own->by.scales : 0));
  }
}

static void test_value_case(const value_case *own, int32_t type) {
  fc_spec spec = own->format;
  spec.groups = 1;
  spec.n = N;
  spec.k = K;
  spec.block_size = BLOCK;
  test_matmul(&(matmul_case){own->name, spec, type, ROWS,
                             .odd_column_exponent = own->by.odd_rows ? own->by.scales : 0,
                             .prepare = apply_case, .detail = own});
}

/* FC2 makes up for the input's size, so the values between the FCs are as far out. */
static void shift_layer(const qmoe_case *test, qmoe_data *data) {
  const int exponent = *(const int *)test->detail;
  for (int64_t i = 0; i < test->tokens * test->spec.hidden; i++)
    shift_number(test->spec.type, data->input, i, exponent);
  shift_tensor(data->moe.fc2.scale_type, data->moe.fc2.scales, -exponent);
}

static void test_layer_ranges(int32_t type) {
  static const int up = 66, down = -66;
  const layer_spec spec = {32, 32, 3, 2, 32, .activation = RT_ACTIVATION_RELU, .type = type};
  test_qmoe(&(qmoe_case){"huge activations", spec, ROWS, .prepare = shift_layer, .detail = &up});
  test_qmoe(&(qmoe_case){"tiny activations", spec, ROWS, .prepare = shift_layer, .detail = &down});
}

void test_values(void) {
  for (int i = 0; i < COUNT(value_cases); i++) {
    const value_case *own = &value_cases[i];
    if (own->type != BF16) test_value_case(own, F16);
    if (own->type != F16) test_value_case(own, BF16);
  }
  test_every_code(F16);
  test_every_code(BF16);
  test_layer_ranges(BF16);
  test_layer_ranges(F32);
}
