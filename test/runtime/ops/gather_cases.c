/* Gathers from plain and quantized tables. */
#include <inttypes.h>
#include <stdio.h>

#include "op_trials.h"

typedef struct gather_case {
  const char *name;
  int64_t outer, length, inner, index_count;
  int64_t row_width, block_size; /* For a quantized table. */
  int64_t zp_pitch;              /* No zero points for 0. */
  bool is_signed, unaligned;
  int64_t bad_index; /* If not 0, the last index is this, which is out of range. */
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
};

static double code_of(const tensor *packed, int32_t bits, bool is_signed, int64_t index) {
  const int per_byte = 8 / bits, levels = 1 << bits;
  const int code = ((int)get(packed, index / per_byte) >> (index % per_byte * bits)) % levels;
  return is_signed && code >= levels / 2 ? code - levels : code;
}

typedef struct gather_table {
  tensor *entries, *scales, *zero_points;
} gather_table;

static gather_table make_table(const rt_gather_args *args) {
  const int64_t count = args->outer * args->length * args->inner;
  if (!args->bits) return (gather_table){noise(args->type, count, 1000)};
  const int64_t rows = count / args->row_width, per_byte = 8 / args->bits;
  gather_table table = {noise(BYTES, rt_ceil_div(count, per_byte), 0)};
  table.scales = noise(args->type, rows * rt_ceil_div(args->row_width, args->block_size), 1);
  if (args->zp_pitch)
    table.zero_points = noise(BYTES, rt_ceil_div(rows * args->zp_pitch, per_byte), 0);
  return table;
}

static double look_up(const rt_gather_args *args, const gather_table *table, int64_t at) {
  if (!args->bits) return get(table->entries, at);
  const int64_t row = at / args->row_width, block = at % args->row_width / args->block_size;
  const double zero = table->zero_points ? code_of(table->zero_points, args->bits, args->is_signed,
                                                   row * args->zp_pitch + block)
                                         : args->default_zero_point;
  const double scale =
      get(table->scales, row * rt_ceil_div(args->row_width, args->block_size) + block);
  return rounded(args->type,
                 (code_of(table->entries, args->bits, args->is_signed, at) - zero) * scale);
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
                         .zp_pitch = test->zp_pitch};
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

static void test_transpose(int32_t type) {
  if (!begin_case(false, "transpose, %s", rt_type_name(type))) return;
  enum { A = 3, B = 5, C = 67, ALL = A * B * C };
  tensor *input = noise(type, ALL, 50), *output = blank(type, ALL);
  const int64_t shape[] = {A, B, C}, perm[] = {2, 0, 1};
  double *expected = doubles(ALL);
  for (int i = 0; i < ALL; i++) expected[i % C * A * B + i / C] = get(input, i);
  const rt_transpose_args args = {
      sizeof args, type, "node", 3, shape, 3, perm, on_device(input), as_output(output)};
  finish(rt_op_transpose(context, &args), NULL);
  expect_equal("output", output, expected);
  end_case();
}

void test_gathers(void) {
  for (int type = 0; type < NUMBER_TYPES; type++) test_transpose(number_types[type]);
  test_transpose(BYTES);
  static const int32_t types[] = {BYTES, F16, BF16, F32, I32, I64};
  for (int t = 0; t < COUNT(types); t++)
    for (int i = 0; i < COUNT(plain_cases); i++)
      test_gather(&plain_cases[i], types[t], 0, (i + t) % 2 ? I32 : I64);
  test_gather(&(gather_case){"index past 32 bits", 1, 9, 8, 2, .bad_index = INT64_C(1) << 32}, F16,
              0, I64);
  for (int t = 0; t < FLOAT_TYPES; t++)
    for (int32_t bits = 2; bits <= 8; bits *= 2)
      for (int i = 0; i < COUNT(quantized_cases); i++)
        test_gather(&quantized_cases[i], number_types[t], bits, (i + t) % 2 ? I32 : I64);
}
