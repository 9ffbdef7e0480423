/* Awkward shapes, and every epilogue. Most are int4: format_cases.c varies the rest. */
#include <math.h>

#include "trials.h"

enum { POISONED_ROW = 1 };
enum {
  HALVES = RT_ACTIVATION_SWIGLU_HALVES,
  SWIGLU_FC3 = RT_ACTIVATION_SWIGLU_FC3,
  RELU = RT_ACTIVATION_RELU,
  GELU = RT_ACTIVATION_GELU,
  SILU = RT_ACTIVATION_SILU,
};

static void poison_token(const qmoe_case *test, qmoe_data *data) {
  const layer_spec *spec = &data->moe.spec;
  store_number(spec->type, data->input, POISONED_ROW * test->spec.hidden, NAN);
  for (int64_t i = 1; i < spec->experts; i++)
    store_number(spec->logit_type, data->logits, POISONED_ROW * spec->experts + i, NAN);
}

static void leave_row_in_no_group(const matmul_case *test, matmul_data *data) {
  data->row_groups[POISONED_ROW] = (int32_t)test->spec.groups;
}

// clang-format off
static const qmoe_case qmoe_cases[] = {
    {"one token", {128, 192, 8, 4, 32, .bias = true}, 1},
    {"k tail, odd blocks", {160, 544, 3, 2, 32, {PACKED, PACKED}, .bias = true}, 3},
    {"packed and float16", {96, 160, 4, 2, 32, {PACKED, F16}, .activation = HALVES}, 9},
    {"float16 and none", {96, 32, 5, 3, 64, {F16, NONE}, .unnormalized = true}, 21},
    {"three kinds of FC", {96, 32, 2, 2, 32, {F32, NONE, PACKED}, .bias = true,
     .activation = SWIGLU_FC3, .scale_types = {BF16, F32, F16}, .bias_type = F32}, 2},
    {"three kinds of FC", {32, 160, 2, 1, 32, {PACKED, BF16, F16}, .bias = true, .fc3 = true,
     .activation = SILU, .type = BF16, .scale_types = {F16, BF16, F32}, .bias_type = F16}, 3},
    {"per-row zero points", {64, 96, 3, 1, 0, {PACKED, PACKED}, .bias = true}, 7},
    {"short last block", {320, 160, 2, 2, 128, {F16, PACKED}, .bias = true}, 2},
    {"long inner rows", {32, 2336, 2, 2, 32, {NONE, PACKED}, .activation = RELU}, 1},
    {"long inner rows", {32, 1184, 3, 3, 64, {NONE, F32}, .weights = INT8, .type = BF16}, 1},
    {"long inner rows", {32, 1184, 2, 2, .weights = NVFP4}, 1},
    {"several tiles", {32, 32, 2, 1, 32, {NONE, PACKED}, .bias = true}, 290},
    {"unaligned", {64, 64, 3, 2, 32, .bias = true}, 3, .unaligned = true},
    {"unaligned", {32, 32, 2, 1, .weights = MXFP4, .type = BF16}, 2, .unaligned = true},
    {"NaN token", {160, 96, 3, 2, 32, .bias = true}, 4, .prepare = poison_token},
    {"NaN token, relu", {32, 32, 2, 1, 32, .activation = RELU, .type = BF16}, 3,
     .prepare = poison_token},
    {"NaN token, gelu", {32, 32, 2, 1, 32, .activation = GELU, .fc3 = true}, 3,
     .prepare = poison_token},
};

static const matmul_case matmul_cases[] = {
    {"matmul, one row", {1, 96, 160, 32, .padded_rows = true}, F16, 1},
    {"matmul, odd n", {1, 37, 96, 64, PACKED, .bias = true, .padded_rows = true}, F16, 19},
    {"matmul, unaligned", {1, 48, 64, 32, F16, .padded_rows = true}, F16, 5, .unaligned = true},
    {"matmul, unaligned", {1, 32, 96, 64, PACKED, .padded_rows = true, .weights = INT8}, BF16, 2,
     .unaligned = true},
    {"matmul, unaligned weights", {1, 16, 64, 32, .padded_rows = true}, F16, 2,
     .unaligned_weights = true},
    {"long rows", {2, 13, 2400, 64, F32, .scale_type = F32}, F16, 3},
    {"grouped", {5, 40, 96, 32, PACKED, .bias = true}, F16, 33},
    {"grouped, per row", {3, 21, 64, 0, PACKED}, F16, 8},
    {"grouped, per row", {2, 21, 160, 0, PACKED, .weights = INT8, .scale_type = F32}, F16, 3},
    {"grouped, per row", {2, 21, 96, 0, F32, .scale_type = BF16}, BF16, 3},
    {"grouped, no global scales", {2, 21, 96, .weights = MXFP4, .no_global_scales = true}, F16, 3},
    {"grouped, no global scales", {2, 21, 96, .weights = NVFP4, .no_global_scales = true}, BF16, 3},
    {"grouped, short blocks", {2, 150, 160, 128, .weights = FP8_BLOCKS, .scale_type = F32}, F16, 2},
    {"grouped, no such group", {3, 32, 32, 32, .bias = true}, F16, 6,
     .prepare = leave_row_in_no_group},
    {"grouped, no such group", {2, 16, 32, 32}, BF16, 3, .prepare = leave_row_in_no_group},
};
// clang-format on

void test_shapes(void) {
  for (int i = 0; i < COUNT(qmoe_cases); i++) test_qmoe(&qmoe_cases[i]);
  for (int i = 0; i < COUNT(matmul_cases); i++) test_matmul(&matmul_cases[i]);
}
