/* Values on the way that float16 cannot hold, though inputs and results fit it. */
#include <math.h>

#include "base/types.h"
#include "trials.h"

enum { N = 24, K = 160, BLOCK = 32, BLOCKS = K / BLOCK };

/* Exponents of two, for the scales and the inputs of the second block, and of all others. */
typedef struct weight_case {
  const char *name;
  fc_spec format;
  int own_scales, own_input, other_scales, other_input;
} weight_case;

enum { TO_ZERO = -100 };

static const weight_case weight_cases[] = {
    {"weights past float16", {0}, 19, -14},
    {"weights past float16", {.zp_type = PACKED}, 19, -14},
    {"weights past float16", {.zp_type = F16}, 19, -14},
    {"weights past float16", {.weights = INT8}, 21, -14},
    {"weights past float16", {.weights = INT8, .zp_type = F32}, 21, -14},
    {"weights near float16's end", {.zp_type = F16}, 13, -8},
    {"a small block alone", {.scale_type = F32}, 0, 0, 40, TO_ZERO},
    {"a small block alone", {.scale_type = BF16, .zp_type = F16}, 0, 0, 24, TO_ZERO},
    {"a small block alone", {.weights = INT8, .scale_type = F32}, 0, 0, 21, TO_ZERO},
    {"a small block alone", {.weights = MXFP4}, 0, 0, 26, TO_ZERO},
    {"a small block alone", {.weights = MXFP4}, 0, 0, 110, TO_ZERO},
    {"a small block alone", {.weights = FP8_BLOCKS, .scale_type = F32}, 0, 0, 24, TO_ZERO},
    {"a small block alone", {0}, -14, 12, 14, TO_ZERO},
    {"subnormal scales", {.zp_type = F16}, -17, 12, -17, 12},
    {"subnormal scales", {.zp_type = F32}, -17, 12, -17, 12},
    {"subnormal scales", {.weights = INT8, .zp_type = F16}, -13, 12, -13, 12},
    {"subnormal inputs beside large ones", {.scale_type = F32}, 12, -16, -20, 13},
    {"subnormal inputs", {0}, 12, -16, 12, -16},
    {"subnormal inputs", {.weights = MXFP4}, 12, -14, 12, -14},
};

static void shift_blocks(const matmul_case *test, matmul_data *data) {
  const weight_case *own = test->detail;
  const rt_fc *fc = &data->fc;
  for (int64_t i = 0; (uint64_t)i * rt_type_size(fc->scale_type) < fc->scales.bytes; i++)
    shift_number(fc->scale_type, fc->scales.data, i,
                 i % BLOCKS == 1 ? own->own_scales : own->other_scales);
  for (int64_t i = 0; i < test->rows * K; i++)
    shift_number(F16, data->input, i, i % K / BLOCK == 1 ? own->own_input : own->other_input);
}

/* Exponents of two for FC1's results, and for h, which FC2 takes back. */
typedef struct hidden_case {
  const char *name;
  int32_t activation;
  bool fc3;
  int fc1, hidden;
} hidden_case;

static const hidden_case hidden_cases[] = {
    {"h around 256", RT_ACTIVATION_RELU, false, 6, 6},
    {"h around 65504", RT_ACTIVATION_RELU, false, 14, 14},
    {"h far past 65504", RT_ACTIVATION_IDENTITY, false, 60, 60},
    {"h past 65504, with an FC3", RT_ACTIVATION_SILU, true, 9, 22},
    {"h around the subnormals", RT_ACTIVATION_SWIGLU_INTERLEAVED, false, -12, -12},
    {"h in the subnormals", RT_ACTIVATION_SWIGLU_HALVES, false, -21, -21},
    {"h far below float16", RT_ACTIVATION_RELU, false, -60, -60},
};

/* Tokens differ in size, so that each row of a tile needs another gain. One is all zeros. */
static void shift_hidden(const qmoe_case *test, qmoe_data *data) {
  static const int by_token[] = {0, -5, 3, TO_ZERO, -2};
  const hidden_case *own = test->detail;
  for (int64_t i = 0; i < test->tokens * test->spec.hidden; i++)
    shift_number(F16, data->input, i, by_token[i / test->spec.hidden % COUNT(by_token)]);
  const rt_fc *before[] = {&data->moe.fc1, &data->moe.fc3};
  for (int i = 0; i < COUNT(before); i++) {
    shift_tensor(F32, before[i]->scales, own->fc1);
    shift_tensor(F32, before[i]->bias, TO_ZERO);
  }
  shift_tensor(F32, data->moe.fc2.scales, -own->hidden);
  shift_tensor(F32, data->moe.fc2.bias, -5);
}

void test_ranges(const rt_matmul_kernel *kernel) {
  const int64_t rows = !kernel || kernel->rows < 8 ? 5 : kernel->rows - 3;
  for (int i = 0; i < COUNT(weight_cases); i++) {
    fc_spec spec = weight_cases[i].format;
    spec.groups = 1;
    spec.n = N;
    spec.k = K;
    spec.block_size = BLOCK;
    test_matmul(&(matmul_case){weight_cases[i].name, spec, F16, rows, .prepare = shift_blocks,
                               .detail = &weight_cases[i]});
  }
  for (int i = 0; i < COUNT(hidden_cases); i++) {
    const hidden_case *own = &hidden_cases[i];
    /* A row of h is longer than what a wave looks at first. */
    const layer_spec spec = {32,
                             i % 2 ? 96 : 544,
                             2,
                             2,
                             BLOCK,
                             .bias = true,
                             .fc3 = own->fc3,
                             .activation = own->activation,
                             .scale_types = {F32, F32, F32},
                             .bias_type = F32};
    test_qmoe(&(qmoe_case){own->name, spec, rows, .prepare = shift_hidden, .detail = own});
  }
}
