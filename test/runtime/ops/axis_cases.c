/* The functions of a line along one axis. */
#include <inttypes.h>
#include <math.h>

#include "op_trials.h"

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

typedef struct axis_function {
  const char *name;
  int32_t function, type_count;
  bool reduces, exclusive, reverse;
} axis_function;

static const axis_function functions[] = {
    {"sum", RT_AXIS_SUM, NUMBER_TYPES, .reduces = true},
    {"softmax", RT_AXIS_SOFTMAX, FLOAT_TYPES},
    {"max", RT_AXIS_MAX, VALUE_TYPES, .reduces = true},
    {"L1", RT_AXIS_L1_NORMALIZE, FLOAT_TYPES},
    {"L2", RT_AXIS_L2_NORMALIZE, FLOAT_TYPES},
    {"running sum", RT_AXIS_RUNNING_SUM, NUMBER_TYPES},
    {"exclusive sum", RT_AXIS_RUNNING_SUM, NUMBER_TYPES, .exclusive = true},
    {"reverse sum", RT_AXIS_RUNNING_SUM, NUMBER_TYPES, .reverse = true},
    {"exclusive reverse sum", RT_AXIS_RUNNING_SUM, NUMBER_TYPES, .exclusive = true,
     .reverse = true},
};

static double term_of(const axis_case *test, int32_t function, double value) {
  if (function == RT_AXIS_SOFTMAX) return exp(value - test->offset);
  if (function == RT_AXIS_L1_NORMALIZE) return fabs(value);
  return function == RT_AXIS_L2_NORMALIZE ? value * value : value;
}

static double lowest_of(int32_t type) {
  return type == BOOL ? 0 : type == I32 ? INT32_MIN : type == I64 ? -0x1p63 : -INFINITY;
}

static void work_out_line(const axis_case *test, const rt_axis_args *args, const tensor *input,
                          int64_t line, double *expected) {
  const int32_t function = args->function;
  const int64_t inner = test->inner, first = line / inner * test->length * inner + line % inner;
  double total = 0, largest = lowest_of(args->type);
  for (int64_t i = 0; i < test->length; i++) {
    const int64_t at = first + (args->reverse ? test->length - 1 - i : i) * inner;
    const double value = get(input, at);
    if (function == RT_AXIS_RUNNING_SUM) expected[at] = total + (args->exclusive ? 0 : value);
    if (value > largest || isnan(value)) largest = value;
    total += term_of(test, function, value);
  }
  if (function == RT_AXIS_SUM) expected[line] = total;
  if (function == RT_AXIS_MAX) expected[line] = largest;
  for (int64_t at = first; total != 0 && at < first + test->length * inner; at += inner) {
    if (function == RT_AXIS_SOFTMAX) expected[at] = term_of(test, function, get(input, at)) / total;
    if (function == RT_AXIS_L1_NORMALIZE) expected[at] = get(input, at) / total;
    if (function == RT_AXIS_L2_NORMALIZE) expected[at] = get(input, at) / sqrt(total);
  }
}

static tensor *make_input(const axis_case *test, int32_t function, int32_t type) {
  const int64_t count = test->outer * test->length * test->inner;
  tensor *input = noise(type, count, type == I64 ? 1e10 : type == I32 ? 1e6 : 3);
  for (int64_t i = 0; function == RT_AXIS_SOFTMAX && test->offset != 0 && i < count; i++)
    set(input, i, i % 7 ? get(input, i) + test->offset : -INFINITY);
  /* The second of several lines is zeros, or for a maximum has nothing above them. */
  if (test->outer < 3 || !count || function == RT_AXIS_SUM || function == RT_AXIS_SOFTMAX)
    return input;
  for (int64_t i = test->length; i < 2 * test->length; i++)
    set(input, i, function == RT_AXIS_MAX && type != BOOL ? -fabs(get(input, i)) - 1 : 0);
  if (function == RT_AXIS_MAX && rt_is_float(type)) set(input, count - 2, NAN);
  return input;
}

static void test_axis(const axis_case *test, const axis_function *used, int32_t type) {
  const int64_t length = test->length, lines = test->outer * test->inner;
  if (!begin_case(test->unaligned, "axis %s, %" PRId64 "x%" PRId64 "x%" PRId64 ", %s", used->name,
                  test->outer, length, test->inner, rt_type_name(type)))
    return;
  const int64_t count = used->reduces ? lines : lines * length;
  tensor *input = make_input(test, used->function, type), *output = blank(type, count);
  const rt_axis_args args = {sizeof args,
                             used->function,
                             "node",
                             type,
                             0,
                             test->outer,
                             length,
                             test->inner,
                             on_device(input),
                             as_output(output),
                             used->exclusive,
                             used->reverse};
  double *expected = doubles(count);
  for (int64_t line = 0; line < lines; line++) work_out_line(test, &args, input, line, expected);
  finish(rt_op_axis(context, &args), NULL);
  const bool sums = used->function == RT_AXIS_SUM || used->function == RT_AXIS_RUNNING_SUM;
  expect_close("output", output, expected, sums ? 1e-6 * (double)length : 2e-6);
  end_case();
}

/* The kinds of running sum share their code, so they share out the shapes too. */
void test_axes(void) {
  for (int f = 0; f < COUNT(functions); f++)
    for (int type = 0; type < functions[f].type_count; type++)
      for (int i = 0; i < COUNT(axis_cases); i++)
        if (functions[f].function != RT_AXIS_RUNNING_SUM || (f + type + i) % 4 == 0)
          test_axis(&axis_cases[i], &functions[f], value_types[type]);
}
