/* The calls that only move elements. Where they can, they move up to 16 bytes as one. */
#include <inttypes.h>

#include "op_trials.h"

static void test_fill(int32_t type, int64_t count) {
  if (!begin_case(false, "fill, %" PRId64 " values, %s", count, rt_type_name(type))) return;
  int64_t values[RT_MAX_RANK];
  double *expected = doubles(RT_MAX_RANK);
  for (int64_t i = 0; i < RT_MAX_RANK; i++) {
    values[i] = (i - 3) * (type == I64 ? INT64_C(5000000001) : 1001);
    expected[i] = (double)values[i];
  }
  tensor *output = blank(type, count);
  const rt_fill_args args = {sizeof args, type, "node", count, values, as_output(output)};
  const rt_status status = rt_op_fill(context, &args);
  values[0] = 0; /* They need not outlast the call. */
  finish(status, NULL);
  expect_equal("output", output, expected);
  end_case();
}

typedef struct strided_case {
  const char *name;
  int64_t rank, shape[RT_MAX_RANK], strides[RT_MAX_RANK], offset, input_count;
  bool unaligned;
} strided_case;

static const strided_case strided_cases[] = {
    {"transpose", 3, {67, 3, 5}, {1, 335, 67}, 0, 1005},
    {"heads to the front", 3, {3, 5, 16}, {16, 48, 1}, 0, 240},
    {"heads to the front", 3, {3, 5, 16}, {16, 48, 1}, 0, 240, .unaligned = true},
    {"slice", 3, {2, 3, 16}, {96, 32, 1}, 16, 192},
    {"slice at an odd offset", 2, {3, 16}, {32, 1}, 3, 96},
    {"slice of odd rows", 2, {3, 16}, {18, 1}, 0, 54},
    {"backward", 2, {4, 7}, {-14, -2}, 55, 56},
    {"rows backward", 2, {4, 16}, {-16, 1}, 48, 64},
    {"expand", 4, {2, 3, 1, 8}, {8, 0, 5, 1}, 0, 16},
    {"one value", 2, {5, 8}, {0, 0}, 2, 3},
    {"scalar", 0, {0}, {0}, 1, 2},
    {"empty", 2, {0, 4}, {4, 1}, 0, 0},
    {"no axes merge", 8, {2, 2, 2, 2, 2, 2, 2, 2}, {1, 2, 4, 8, 16, 32, 64, 128}, 0, 256},
};

static void test_strided(const strided_case *test, int32_t type) {
  if (!begin_case(test->unaligned, "strided, %s, %s", test->name, rt_type_name(type))) return;
  int64_t count = 1;
  for (int axis = 0; axis < test->rank; axis++) count *= test->shape[axis];
  tensor *input = noise(type, test->input_count, 50), *output = blank(type, count);
  double *expected = doubles(count);
  for (int64_t i = 0; i < count; i++) {
    int64_t source = test->offset;
    for (int64_t axis = test->rank - 1, rest = i; axis >= 0; rest /= test->shape[axis--])
      source += rest % test->shape[axis] * test->strides[axis];
    expected[i] = get(input, source);
  }
  const rt_strided_args args = {sizeof args,       type,       "node",           test->rank,
                                test->shape,       test->rank, test->strides,    test->offset,
                                test->input_count, 0,          on_device(input), as_output(output)};
  finish(rt_op_strided(context, &args), NULL);
  expect_equal("output", output, expected);
  end_case();
}

typedef struct concat_case {
  int64_t rows, left, right;
  bool unaligned;
} concat_case;

static const concat_case concat_cases[] = {{3, 32, 16}, {3, 32, 16, true}, {5, 16, 6}, {70, 1, 4},
                                           {2, 0, 16},  {2, 5, 0},         {0, 4, 4}};

static void test_concat(const concat_case *test, int32_t type) {
  if (!begin_case(test->unaligned, "concat, %" PRId64 " rows of %" PRId64 " and %" PRId64 ", %s",
                  test->rows, test->left, test->right, rt_type_name(type)))
    return;
  const int64_t count = test->rows * (test->left + test->right);
  tensor *left = noise(type, test->rows * test->left, 50),
         *right = noise(type, test->rows * test->right, 50);
  tensor *output = blank(type, count);
  double *expected = doubles(count), *next = expected;
  for (int64_t row = 0; row < test->rows; row++) {
    for (int64_t i = 0; i < test->left; i++) *next++ = get(left, row * test->left + i);
    for (int64_t i = 0; i < test->right; i++) *next++ = get(right, row * test->right + i);
  }
  const rt_concat_args args = {sizeof args,      type,        "node",          test->rows,
                               test->left,       test->right, on_device(left), on_device(right),
                               as_output(output)};
  finish(rt_op_concat(context, &args), NULL);
  expect_equal("output", output, expected);
  end_case();
}

void test_copies(void) {
  for (int t = 0; t <= VALUE_TYPES; t++) {
    const int32_t type = t < VALUE_TYPES ? value_types[t] : BYTES;
    for (int i = 0; i < COUNT(strided_cases); i++) test_strided(&strided_cases[i], type);
    for (int i = 0; i < COUNT(concat_cases); i++) test_concat(&concat_cases[i], type);
  }
  for (int32_t type = I32; type <= I64; type++) {
    test_fill(type, 0);
    test_fill(type, 1);
    test_fill(type, RT_MAX_RANK);
  }
}
