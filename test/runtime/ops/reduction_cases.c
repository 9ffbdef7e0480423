/* The operators that reduce a line: norms, sums, softmax, matmuls and the best index. */
#include <inttypes.h>
#include <math.h>

#include "core/context.h"
#include "op_trials.h"

typedef struct norm_case {
  const char *name;
  int64_t rows, width, skip_rows; /* No skip for 0. */
  bool bias, shift, sum, centered, other_gain_type, unaligned;
  double deviation, offset; /* Of the input. */
} norm_case;

static const norm_case norm_cases[] = {
    {"rms", 3, 64, .deviation = 1},
    {"empty", 0, 64, .deviation = 1},
    {"skip and sum", 2, 2880, 2, .sum = true, .deviation = 1},
    {"skip and sum", 2, 264, 2, .sum = true, .unaligned = true, .deviation = 1},
    {"everything", 6, 136, 3, true, true, true, true, .deviation = 1},
    {"everything, odd width", 6, 77, 1, true, true, true, true, .deviation = 1},
    {"one column", 2, 1, .deviation = 1},
    {"many rows", 70, 8, 70, .bias = true, .deviation = 1},
    {"wide", 2, 20008, 2, .sum = true, .centered = true, .deviation = 1},
    {"wide and odd", 1, 9001, 1, .bias = true, .deviation = 1},
    {"other gain type", 2, 48, .shift = true, .other_gain_type = true, .deviation = 1},
    {"squares past float16", 2, 96, 2, .deviation = 9000},
    {"epsilon dominates", 2, 96, .deviation = 1e-3},
    {"zeros", 1, 32, .centered = true},
    {"far from its mean", 2, 520, .centered = true, .deviation = 1, .offset = 60},
};

static double get_or_zero(const tensor *from, int64_t index) { return from ? get(from, index) : 0; }

static void test_norm(const norm_case *test, int32_t type) {
  if (!begin_case(test->unaligned, "norm, %s, %s", test->name, rt_type_name(type))) return;
  const int64_t width = test->width, count = test->rows * width;
  const int32_t gain_type = !test->other_gain_type ? type : type == F32 ? F16 : F32;
  tensor *input = noise(type, count, test->deviation), *gain = noise(gain_type, width, 1);
  for (int64_t i = 0; i < count; i++) set(input, i, get(input, i) + test->offset);
  tensor *skip = test->skip_rows ? noise(type, test->skip_rows * width, test->deviation) : NULL;
  tensor *bias = test->bias ? noise(type, width, 1) : NULL;
  tensor *shift = test->shift ? noise(gain_type, width, 1) : NULL;
  tensor *output = blank(type, count), *sum = test->sum ? blank(type, count) : NULL;
  const rt_norm_args args = {.struct_size = sizeof args,
                             .type = type,
                             .name = "node",
                             .rows = test->rows,
                             .width = width,
                             .skip_rows = test->skip_rows,
                             .input = on_device(input),
                             .skip = on_device(skip),
                             .bias = on_device(bias),
                             .gain = on_device(gain),
                             .shift = on_device(shift),
                             .output = as_output(output),
                             .sum = as_output(sum),
                             .gain_type = gain_type,
                             .centered = test->centered,
                             .epsilon = 1e-5f};

  double *sums = doubles(count), *expected = doubles(count);
  for (int64_t i = 0; i < count; i++)
    sums[i] = get(input, i) + (skip ? get(skip, i % (test->skip_rows * width)) : 0) +
              get_or_zero(bias, i % width);
  for (const double *row = sums; row < sums + count; row += width) {
    double mean = 0, variance = 0;
    for (int64_t i = 0; test->centered && i < width; i++) mean += row[i] / (double)width;
    for (int64_t i = 0; i < width; i++) variance += pow(row[i] - mean, 2) / (double)width;
    for (int64_t i = 0; i < width; i++)
      expected[row - sums + i] =
          (row[i] - mean) / sqrt(variance + args.epsilon) * get(gain, i) + get_or_zero(shift, i);
  }
  finish(rt_op_norm(context, &args), NULL);
  expect_close("output", output, expected, 1e-5 * (2 + test->offset / 10));
  if (sum) expect_close("sum", sum, sums, 2e-6);
  end_case();
}

typedef struct axis_case {
  int64_t outer, length, inner;
  bool unaligned;
  double offset; /* Of a softmax's input, which then also has some -infinity. */
} axis_case;

// clang-format off
static const axis_case axis_cases[] = {
    {1, 1, 1}, {3, 32, 1}, {3, 32, 1, .unaligned = true}, {2, 77, 1}, {1, 9001, 1}, {70, 3, 1},
    {2, 5, 37}, {1, 130, 8}, {2, 0, 3}, {0, 4, 3},
    {2, 300, 1, .offset = 3000}, {2, 9, 2, .offset = -3000}};
// clang-format on

static void test_axis(const axis_case *test, int32_t function, int32_t type) {
  const bool sums = function == RT_AXIS_SUM;
  const int64_t length = test->length, inner = test->inner, lines = test->outer * inner;
  if (!begin_case(test->unaligned, "%s, %" PRId64 "x%" PRId64 "x%" PRId64 ", %s",
                  sums ? "sum" : "softmax", test->outer, length, inner, rt_type_name(type)))
    return;
  tensor *input = noise(type, lines * length, type == I64 ? 1e10 : type == I32 ? 1e6 : 3);
  for (int64_t i = 0; !sums && test->offset != 0 && i < lines * length; i++)
    set(input, i, i % 7 ? get(input, i) + test->offset : -INFINITY);
  const int64_t count = sums ? lines : lines * length;
  double *expected = doubles(count);
  for (int64_t line = 0; line < lines; line++) {
    const int64_t first = line / inner * length * inner + line % inner,
                  end = first + length * inner;
    double total = 0;
    for (int64_t i = first; i < end; i += inner)
      total += sums ? get(input, i) : exp(get(input, i) - test->offset);
    if (sums) expected[line] = total;
    for (int64_t i = first; !sums && i < end; i += inner)
      expected[i] = exp(get(input, i) - test->offset) / total;
  }
  tensor *output = blank(type, count);
  const rt_axis_args args = {
      sizeof args, function,         "node",           type, 0, test->outer, length,
      inner,       on_device(input), as_output(output)};
  finish(rt_op_axis(context, &args), NULL);
  expect_close("output", output, expected, sums ? 1e-6 * (double)length : 2e-6);
  end_case();
}

typedef struct dense_case {
  int64_t batch, rows, k, n;
  bool unaligned;
} dense_case;

static const dense_case dense_cases[] = {
    {1, 1, 1, 1},
    {1, 1, 2048, 1},
    {1, 1, 520, 64},
    {1, 5, 64, 16, true},
    {1, 17, 33, 35},
    {3, 4, 24, 136},
    {1, 70, 16, 8},
    {1, 65, 40, 72},
    {2, 3, 0, 5},
    {1, 0, 8, 8},
    /* A router, and too many outputs for the thin kernel on any device. */
    {1, 2, 2880, 32},
    {2, 531, 19, 200}};

static void test_dense(const dense_case *test, int32_t type) {
  const int64_t rows = test->batch * test->rows, k = test->k, n = test->n;
  if (!begin_case(test->unaligned, "dense, %" PRId64 " of %" PRId64 "x%" PRId64 "x%" PRId64 ", %s",
                  test->batch, test->rows, k, n, rt_type_name(type)))
    return;
  tensor *left = noise(type, rows * k, 1), *right = noise(type, test->batch * k * n, 1);
  tensor *output = blank(type, rows * n);
  double *expected = doubles(rows * n);
  for (int64_t row = 0; row < rows; row++)
    for (int64_t i = 0; i < k * n; i++)
      expected[row * n + i % n] +=
          get(left, row * k + i / n) * get(right, row / test->rows * k * n + i);
  const rt_dense_args args = {
      sizeof args, type, "node",          test->batch,      test->rows,
      k,           n,    on_device(left), on_device(right), as_output(output)};
  finish(rt_op_dense(context, &args), NULL);
  expect_close("output", output, expected, 1e-6 * (double)k);
  end_case();
}

enum { AT_THE_END, TIED, AMONG_NANS, ONLY_NANS, NAN_THEN_LOWEST, NEGATIVE, BOTH_ZEROS, BEST_ROWS };

static double best_candidate(int kind, int64_t column, int64_t width, double random) {
  const int64_t winner = width * 2 / 3;
  const double values[] = {[AT_THE_END] = column == width - 1 ? 50 : random,
                           [TIED] = column >= winner && column % 3 != 1 ? INFINITY : random,
                           [AMONG_NANS] = column % 2 ? random : copysign(NAN, random),
                           [ONLY_NANS] = NAN,
                           [NAN_THEN_LOWEST] = column < winner ? NAN : -INFINITY,
                           [NEGATIVE] = -1 - fabs(random),
                           [BOTH_ZEROS] = column < winner    ? -1
                                          : column == winner ? -0.0
                                                             : 0.0};
  return values[kind];
}

/* Only the decoder makes this job, so here it goes straight to the back end. */
static void test_best(int32_t width, bool unaligned, int32_t type) {
  if (!begin_case(unaligned, "best, %d wide, %s", width, rt_type_name(type))) return;
  tensor *values = noise(type, BEST_ROWS * width, 1), *indices = blank(I64, BEST_ROWS);
  double *expected = doubles(BEST_ROWS);
  for (int row = 0; row < BEST_ROWS; row++) {
    const int64_t first = row * width;
    double largest = NAN;
    for (int64_t i = 0; i < width; i++) {
      set(values, first + i, best_candidate(row, i, width, get(values, first + i)));
      largest = fmax(largest, get(values, first + i));
    }
    expected[row] = -1;
    for (int64_t i = width - 1; i >= 0; i--)
      if (get(values, first + i) == largest) expected[row] = (double)i;
  }
  const rt_best_job job = {on_device(values), as_output(indices), type, BEST_ROWS, width};
  finish(context->backend->best(context->device, &job), NULL);
  expect_equal("indices", indices, expected);
  end_case();
}

void test_reductions(void) {
  static const int32_t widths[] = {1, 7, 256, 1001, 20008};
  for (int t = 0; t < NUMBER_TYPES; t++) {
    const int32_t type = number_types[t];
    for (int i = 0; i < COUNT(axis_cases); i++) test_axis(&axis_cases[i], RT_AXIS_SUM, type);
    if (t >= FLOAT_TYPES) continue;
    for (int i = 0; i < COUNT(axis_cases); i++) test_axis(&axis_cases[i], RT_AXIS_SOFTMAX, type);
    for (int i = 0; i < COUNT(norm_cases); i++) test_norm(&norm_cases[i], type);
    for (int i = 0; i < COUNT(dense_cases); i++) test_dense(&dense_cases[i], type);
    for (int i = 0; i < COUNT(widths); i++) test_best(widths[i], false, type);
    test_best(256, true, type);
  }
}
