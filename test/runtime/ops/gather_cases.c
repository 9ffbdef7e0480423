/* Gathers from plain and quantized tables, and tables that are decoded whole. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "op_trials.h"

typedef struct gather_case {
  const char *name;
  int64_t outer, length, inner, index_count;
  int64_t row_width, block_size; /* For a quantized table. */
  int64_t zp_pitch;              /* No zero points for 0. */
  bool is_signed, unaligned;
  int64_t bad_index;                /* If not 0, the last index is this, which is out of range. */
  int64_t code_stride, scale_width; /* Unless the last axis is the quantized one. */
} gather_case;

static const gather_case plain_cases[] = {
    {"embedding", 1, 11, 2880, 3},
    {"embedding", 1, 11, 64, 3, .unaligned = true},
    {"odd rows", 3, 5, 37, 4},
    {"single elements", 2, 9, 1, 300},
    {"wide", 1, 2, 9001, 1},
    {"no indices", 2, 9, 4, 0},
    {"index at the end", 2, 9, 8, 3, .bad_index = 9},
    {"index before the start", 1, 9, 5, 3, .bad_index = -10},
    {"empty table", 1, 0, 8, 1, .bad_index = 1},
};

static const gather_case quantized_cases[] = {
    {"embedding", 1, 11, 2880, 2, 2880, 32},
    {"zero points", 1, 7, 128, 5, 128, 32, 4},
    {"zero points", 1, 7, 128, 5, 128, 16, 8, .unaligned = true},
    {"signed", 1, 7, 64, 5, 64, 16, .is_signed = true},
    {"signed, padded zero points", 2, 5, 96, 3, 96, 32, 4, true},
    {"short last block", 1, 5, 80, 4, 80, 32, 3},
    {"rows within bytes", 2, 5, 111, 4, 37, 16, 3},
    {"one block", 1, 5, 24, 4, 24, 128, 1},
    {"index at the end", 1, 5, 64, 3, 64, 32, 2, .bad_index = 5},
    {"blocks down the gathered axis", 1, 40, 6, 5, 40, 16, 6, .code_stride = 6, .scale_width = 6},
    {"blocks down a middle axis", 1, 3, 20 * 15, 2, 20, 16, 6, .code_stride = 15, .scale_width = 5},
    {"blocks down an outer axis", 18, 4, 3, 2, 18, 16, .is_signed = true, .code_stride = 12,
     .scale_width = 3},
};

static double code_of(const tensor *packed, int32_t bits, bool is_signed, int64_t index) {
  const int per_byte = 8 / bits, levels = 1 << bits;
  const int code = ((int)get(packed, index / per_byte) >> (index % per_byte * bits)) % levels;
  return is_signed && code >= levels / 2 ? code - levels : code;
}

typedef struct gather_table {
  tensor *entries, *scales, *zero_points;
} gather_table;

static int64_t scale_width_of(const rt_gather_args *args) {
  return args->scale_width ? args->scale_width : rt_ceil_div(args->row_width, args->block_size);
}

static gather_table make_table(const rt_gather_args *args) {
  const int64_t count = args->outer * args->length * args->inner;
  if (!args->bits) return (gather_table){noise(args->type, count, 1000)};
  const int64_t scales = count / args->row_width * rt_ceil_div(args->row_width, args->block_size);
  gather_table table = {noise(BYTES, rt_ceil_div(count * args->bits, 8), 0)};
  table.scales = noise(args->type, scales, 1);
  if (args->zp_pitch)
    table.zero_points = noise(
        BYTES, rt_ceil_div(scales / scale_width_of(args) * args->zp_pitch * args->bits, 8), 0);
  return table;
}

/* For codes [outer, length, inner] with a scale for each block along their length. */
static int64_t scale_of(int64_t at, int64_t length, int64_t inner, int64_t block_size) {
  const int64_t outer = at / inner / length, block = at / inner % length / block_size;
  return (outer * rt_ceil_div(length, block_size) + block) * inner + at % inner;
}

static double look_up(const rt_gather_args *args, const gather_table *table, int64_t at) {
  if (!args->bits) return get(table->entries, at);
  const int64_t scale =
      scale_of(at, args->row_width, rt_max(args->code_stride, 1), args->block_size);
  const int64_t width = scale_width_of(args);
  const double zero = table->zero_points ? code_of(table->zero_points, args->bits, args->is_signed,
                                                   scale / width * args->zp_pitch + scale % width)
                                         : args->default_zero_point;
  return rounded(args->type, (code_of(table->entries, args->bits, args->is_signed, at) - zero) *
                                 get(table->scales, scale));
}

static void test_gather(const gather_case *test, int32_t type, int32_t bits, int32_t index_type) {
  if (!begin_case(test->unaligned, "gather, %s, %d bits, %s by %s", test->name, bits,
                  rt_type_name(type), rt_type_name(index_type)))
    return;
  const int64_t length = test->length, inner = test->inner, picks = test->index_count;
  rt_gather_args args = {.struct_size = sizeof args,
                         .type = type,
                         .name = "node",
                         .outer = test->outer,
                         .length = length,
                         .inner = inner,
                         .index_count = picks,
                         .index_type = index_type,
                         .bits = bits,
                         .is_signed = test->is_signed,
                         .default_zero_point = bits && !test->is_signed ? 1 << (bits - 1) : 0,
                         .row_width = test->row_width,
                         .block_size = test->block_size,
                         .zp_pitch = test->zp_pitch,
                         .code_stride = test->code_stride,
                         .scale_width = test->scale_width};
  const gather_table table = make_table(&args);
  tensor *indices = blank(index_type, picks), *output = blank(type, test->outer * picks * inner);
  /* The last entry comes first, and then the first by its negative index. */
  for (int64_t i = 0; length && i < picks; i++)
    set(indices, i, (double)(i ? (i - 1) * 7 % (2 * length) - length : length - 1));
  if (test->bad_index) set(indices, picks - 1, (double)test->bad_index);

  double *expected = doubles(test->outer * picks * inner);
  for (int64_t line = 0; line < test->outer * picks; line++) {
    if (test->bad_index && line % picks == picks - 1) continue;
    const int64_t index = (int64_t)get(indices, line % picks);
    const int64_t entry = line / picks * length + index + (index < 0 ? length : 0);
    for (int64_t i = 0; i < inner; i++)
      expected[line * inner + i] = look_up(&args, &table, entry * inner + i);
  }
  args.table = on_device(table.entries);
  args.scales = on_device(table.scales);
  args.zero_points = on_device(table.zero_points);
  args.indices = on_device(indices);
  args.output = as_output(output);
  char fault[128];
  snprintf(fault, sizeof fault, "node: an index is %" PRId64 ", expected %" PRId64 " to %" PRId64,
           test->bad_index, -length, length - 1);
  finish(rt_op_gather(context, &args), test->bad_index ? fault : NULL);
  expect_equal("output", output, expected);
  end_case();
}

typedef struct dequantize_case {
  const char *name;
  int64_t outer, length, inner, block_size;
  int32_t bits;
  bool is_signed, has_zero_points, is_fp8;
} dequantize_case;

static const dequantize_case dequantize_cases[] = {
    {"one scale", 1, 1, 77, 0, 8, .has_zero_points = true},
    {"a scale for each line", 3, 5, 7, 0, 8, .is_signed = true},
    {"a scale for each line", 3, 5, 7, 0, 4, .is_signed = true, .has_zero_points = true},
    {"blocks", 3, 37, 1, 16, 4, .has_zero_points = true},
    {"blocks down a middle axis", 2, 7, 5, 3, 2, .is_signed = true, .has_zero_points = true},
    {"FP8", 2, 40, 9, 32, 8, .is_fp8 = true},
    {"empty", 0, 4, 3, 2, 4},
};

static double value_of(const dequantize_case *test, const tensor *codes, int64_t at) {
  if (!codes) return 0;
  if (!test->is_fp8) return code_of(codes, test->bits, test->is_signed, at);
  const int byte = (int)get(codes, at), exponent = byte / 8 % 16;
  const double size = exponent ? ldexp(8 + byte % 8, exponent - 10) : ldexp(byte % 8, -9);
  return byte % 128 == 127 ? NAN : byte < 128 ? size : -size;
}

static void test_dequantize(const dequantize_case *test, int32_t type, int32_t scale_type) {
  if (!begin_case(false, "dequantize, %s, %d bits, %s", test->name, test->bits, rt_type_name(type)))
    return;
  const int64_t length = test->length, inner = test->inner, count = test->outer * length * inner;
  const int64_t scale_count =
      test->block_size ? test->outer * rt_ceil_div(length, test->block_size) * inner : length;
  tensor *codes = noise(BYTES, rt_ceil_div(count * test->bits, 8), 0),
         *scales = noise(scale_type, scale_count, 1);
  tensor *zero_points =
      test->has_zero_points ? noise(BYTES, rt_ceil_div(scale_count * test->bits, 8), 0) : NULL;
  tensor *output = blank(type, count);
  double *expected = doubles(count);
  for (int64_t i = 0; i < count; i++) {
    const int64_t scale =
        test->block_size ? scale_of(i, length, inner, test->block_size) : i / inner % length;
    expected[i] =
        (value_of(test, codes, i) - value_of(test, zero_points, scale)) * get(scales, scale);
  }
  const rt_dequantize_args args = {sizeof args,
                                   type,
                                   "node",
                                   test->outer,
                                   length,
                                   inner,
                                   test->block_size,
                                   on_device(codes),
                                   on_device(scales),
                                   on_device(zero_points),
                                   as_output(output),
                                   scale_type,
                                   test->bits,
                                   test->is_signed,
                                   test->is_fp8};
  finish(rt_op_dequantize(context, &args), NULL);
  expect_close("output", output, expected, 1e-7);
  end_case();
}

void test_gathers(void) {
  for (int t = 0; t < FLOAT_TYPES; t++)
    for (int i = 0; i < COUNT(dequantize_cases); i++)
      test_dequantize(&dequantize_cases[i], value_types[t], value_types[(t + i) % FLOAT_TYPES]);
  static const int32_t types[] = {BYTES, F16, BF16, F32, I32, I64, BOOL};
  for (int t = 0; t < COUNT(types); t++)
    for (int i = 0; i < COUNT(plain_cases); i++)
      test_gather(&plain_cases[i], types[t], 0, (i + t) % 2 ? I32 : I64);
  test_gather(&(gather_case){"index past 32 bits", 1, 9, 8, 2, .bad_index = INT64_C(1) << 32}, F16,
              0, I64);
  for (int t = 0; t < FLOAT_TYPES; t++)
    for (int32_t bits = 2; bits <= 8; bits *= 2)
      for (int i = 0; i < COUNT(quantized_cases); i++)
        test_gather(&quantized_cases[i], value_types[t], bits, (i + t) % 2 ? I32 : I64);
}
