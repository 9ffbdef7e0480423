/* Elementwise functions and casts. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/integers.h"
#include "op_trials.h"

typedef struct map_shape {
  const char *name;
  int32_t rank;
  int64_t output[RT_MAX_RANK];
  uint8_t repeats[RT_MAP_INPUTS]; /* Each input has a size of 1 on the axes whose bits are set. */
  bool unaligned;
} map_shape;

static const map_shape shapes[] = {
    {"scalars", 0},
    {"empty", 2, {0, 5}, {0, 1, 3}},
    {"same shapes", 2, {5, 264}},
    {"same shapes", 2, {5, 264}, .unaligned = true},
    {"more than a few on an H100", 2, {33, 268}, {0, 1, 2}},
    {"odd count", 1, {1031}},
    {"row and column", 3, {2, 3, 40}, {0, 3, 4}},
    {"odd row and column", 2, {7, 37}, {2, 1, 3}},
    {"one value", 3, {3, 1, 24}, {7, 0, 7}},
    {"no axes merge", 8, {2, 3, 2, 2, 3, 2, 2, 3}, {0x55, 0xAA, 0x0F}},
};

static int64_t count_of(const int64_t *shape, int32_t rank) {
  int64_t count = 1;
  for (int32_t axis = 0; axis < rank; axis++) count *= shape[axis];
  return count;
}

static int64_t source_of(const map_shape *shape, const int64_t *own, int64_t index) {
  int64_t source = 0;
  for (int32_t axis = 0; axis < shape->rank; axis++) {
    const int64_t inside = count_of(shape->output + axis + 1, shape->rank - axis - 1);
    source = source * own[axis] + index / inside % shape->output[axis] % own[axis];
  }
  return source;
}

static double apply(int32_t function, const double *x) {
  const double results[] = {
      [RT_MAP_Cast] = x[0],
      [RT_MAP_Add] = x[0] + x[1],
      [RT_MAP_Sub] = x[0] - x[1],
      [RT_MAP_Mul] = x[0] * x[1],
      [RT_MAP_Sigmoid] = 1 / (1 + exp(-x[0])),
      [RT_MAP_GatedAdd] = x[0] + x[1] * x[2],
      [RT_MAP_Div] = x[0] / x[1],
      [RT_MAP_Neg] = -x[0],
      [RT_MAP_Abs] = fabs(x[0]),
      [RT_MAP_Reciprocal] = 1 / x[0],
      [RT_MAP_Sqrt] = sqrt(x[0]),
      [RT_MAP_Exp] = exp(x[0]),
      [RT_MAP_Log] = log(x[0]),
      [RT_MAP_Tanh] = tanh(x[0]),
      [RT_MAP_Softplus] = x[0] > 700 ? x[0] : log1p(exp(x[0])),
      [RT_MAP_Gelu] = x[0] * erfc(-x[0] / sqrt(2)) / 2,
      [RT_MAP_GeluTanh] = x[0] / (1 + exp(-sqrt(8 / M_PI) * (x[0] + 0.044715 * pow(x[0], 3)))),
      [RT_MAP_Max] = isunordered(x[0], x[1]) ? NAN : fmax(x[0], x[1]),
      [RT_MAP_Min] = isunordered(x[0], x[1]) ? NAN : fmin(x[0], x[1]),
      [RT_MAP_Equal] = x[0] == x[1],
      [RT_MAP_Greater] = x[0] > x[1],
      [RT_MAP_GreaterOrEqual] = x[0] >= x[1],
      [RT_MAP_Less] = x[0] < x[1],
      [RT_MAP_LessOrEqual] = x[0] <= x[1],
      [RT_MAP_And] = x[0] * x[1],
      [RT_MAP_Or] = x[0] + x[1] > 0,
      [RT_MAP_Not] = 1 - x[0],
      [RT_MAP_Where] = x[0] != 0 ? x[1] : x[2]};
  static_assert(COUNT(results) == COUNT(rt_map_functions), "each row needs a reference");
  return results[function];
}

static bool takes(int32_t function, int32_t type) {
  const rt_map_signature signature = rt_map_functions[function].signature;
  if (signature == RT_MAP_OF_Floats) return rt_is_float(type);
  if (signature == RT_MAP_OF_Numbers) return type != BOOL;
  return signature != RT_MAP_OF_Bools || type == BOOL;
}

static int32_t result_type(int32_t function, int32_t type) {
  return rt_map_functions[function].signature == RT_MAP_OF_Compares ? BOOL : type;
}

static tensor *make_operand(int32_t function, int32_t type, int64_t count) {
  const bool compares = rt_map_functions[function].signature == RT_MAP_OF_Compares;
  const bool is_steep = function == RT_MAP_Exp;
  tensor *made = noise(type, count, is_steep ? 0.5 : rt_is_float(type) || compares ? 2 : 5000);
  for (int64_t at = 0; at < count; at++) {
    if (compares) set(made, at, round(get(made, at)));
    if ((function == RT_MAP_Div || function == RT_MAP_Reciprocal) && fabs(get(made, at)) < 0.01)
      set(made, at, -7);
  }
  return made;
}

static void test_function(int32_t function, int32_t type, const map_shape *shape) {
  if (!begin_case(shape->unaligned, "map %s, %s, %s", rt_map_functions[function].name, shape->name,
                  rt_type_name(type)))
    return;
  const int64_t count = count_of(shape->output, shape->rank);
  tensor *inputs[RT_MAP_INPUTS], *output = blank(result_type(function, type), count);
  const int32_t first_type = function == RT_MAP_Where ? BOOL : type;
  int64_t sizes[RT_MAP_INPUTS][RT_MAX_RANK] = {{0}};
  rt_map_args args = {.struct_size = sizeof args,
                      .function = function,
                      .name = "node",
                      .input_type = first_type,
                      .output_type = result_type(function, type),
                      .rank = shape->rank,
                      .output = as_output(output),
                      .output_shape = shape->output};
  const int32_t input_count = rt_map_functions[function].inputs;
  for (int32_t i = 0; i < input_count; i++) {
    for (int32_t axis = 0; axis < shape->rank; axis++)
      sizes[i][axis] = shape->repeats[i] >> axis & 1 ? 1 : shape->output[axis];
    inputs[i] = make_operand(function, i ? type : first_type, count_of(sizes[i], shape->rank));
    args.inputs[i] = on_device(inputs[i]);
    args.input_shapes[i] = sizes[i];
  }
  double *expected = doubles(count);
  for (int64_t at = 0; at < count; at++) {
    double x[RT_MAP_INPUTS] = {0};
    for (int32_t i = 0; i < input_count; i++) x[i] = get(inputs[i], source_of(shape, sizes[i], at));
    expected[at] = rt_is_float(type) ? apply(function, x) : trunc(apply(function, x));
  }
  finish(rt_op_map(context, &args), NULL);
  expect_close("output", output, expected, 4e-6);
  end_case();
}

/* Every input is the same tensor. */
static tensor *map_line(int32_t function, tensor *input, int32_t from, int32_t to, int64_t count) {
  tensor *output = blank(to, count);
  const void *data = on_device(input);
  const rt_map_args args = {
      sizeof args,      function,          "node", from, to, 1, 0, {data, data},
      {&count, &count}, as_output(output), &count};
  finish(rt_op_map(context, &args), NULL);
  return output;
}

static const double hard_floats[] = {0,     -0.0,   0.999,  -0.999,   2.5,      -3.75,  1e-6,
                                     1e-40, 2049,   65504,  65520,    -1e5,     0x1p31, -0x1p31,
                                     3e9,   -3e9,   0x1p63, -0x1p63,  1e30,     -1e30,  100,
                                     -100,  1.0039, NAN,    INFINITY, -INFINITY};
static const double hard_integers[] = {0,     1,     -1,       257,       2049,
                                       -2051, 70000, 16777217, INT32_MAX, INT32_MIN};

static void test_cast(int32_t from, int32_t to) {
  if (!begin_case(false, "map cast, %s to %s", rt_type_name(from), rt_type_name(to))) return;
  const int64_t count = rt_is_float(from) ? COUNT(hard_floats) : COUNT(hard_integers);
  tensor *input = listed(from, rt_is_float(from) ? hard_floats : hard_integers, count);
  /* As a double, the largest int64 is 2^63. */
  const double least = to == I32 ? INT32_MIN : -0x1p63, most = to == I32 ? INT32_MAX : 0x1p63;
  double *expected = doubles(count);
  for (int64_t i = 0; i < count; i++) {
    const double value = get(input, i);
    if (rt_is_float(to))
      expected[i] = rounded(to, value);
    else if (to == BOOL)
      expected[i] = value != 0;
    else if (!isnan(value))
      expected[i] = fmin(fmax(trunc(value), least), most);
  }
  expect_equal("output", map_line(RT_MAP_Cast, input, from, to, count), expected);
  end_case();
}

/* Each pair of hard floats, or each alone. */
static void test_far_values(int32_t function, int32_t type) {
  if (!begin_case(false, "map %s, far from 0, %s", rt_map_functions[function].name,
                  rt_type_name(type)))
    return;
  const int64_t side = COUNT(hard_floats), column[] = {side, 1}, row[] = {1, side},
                square[] = {side, side};
  tensor *input = listed(type, hard_floats, side),
         *output = blank(result_type(function, type), side * side);
  /* A GPU may take a subnormal for 0, where these two are steepest. */
  for (int64_t i = 0; (function == RT_MAP_Log || function == RT_MAP_Sqrt) && i < side; i++)
    if (fabs(get(input, i)) < FLT_MIN) set(input, i, 0);
  double *expected = doubles(side * side);
  for (int64_t i = 0; i < side * side; i++)
    expected[i] = rounded(
        F32, apply(function, (double[RT_MAP_INPUTS]){get(input, i / side), get(input, i % side)}));
  const rt_map_args args = {sizeof args,
                            function,
                            "node",
                            type,
                            result_type(function, type),
                            2,
                            0,
                            {on_device(input), on_device(input)},
                            {column, row},
                            as_output(output),
                            square};
  finish(rt_op_map(context, &args), NULL);
  /* Where the result is large, it is the ratio that must be close. */
  for (int64_t i = 0; i < side * side; i++)
    if (get(output, i) == rounded(type, expected[i]) ||
        fabs(get(output, i) / expected[i] - 1) < 1e-6)
      expected[i] = get(output, i);
  expect_close("output", output, expected, 1e-6);
  end_case();
}

/* In float32 and for each value's own size, so that tails and small results count too. An
 * exponential's argument is rounded, which costs digits as that grows. */
static void test_accuracy(int32_t function, double widest) {
  enum { STEPS = 1000 };
  if (!begin_case(false, "map %s, accuracy", rt_map_functions[function].name)) return;
  tensor *input = blank(F32, 2 * STEPS);
  for (int i = 0; i < 2 * STEPS; i++)
    set(input, i, (i < STEPS ? widest : -widest) * pow((i % STEPS + 1.0) / STEPS, 4));
  const tensor *output = map_line(function, input, F32, F32, 2 * STEPS);
  for (int i = 0; i < 2 * STEPS; i++) {
    const double x = get(input, i), expected = apply(function, (double[RT_MAP_INPUTS]){x});
    const double error = fabs(get(output, i) / expected - 1);
    expect(error <= 2e-6 + 3e-7 * fabs(log(fabs(expected))), "at %.9g it is off by %.1e of itself",
           x, error);
  }
  end_case();
}

static void test_division_by_zero(int32_t type) {
  if (!begin_case(false, "map Div, by 0, %s", rt_type_name(type))) return;
  const int64_t count = 3;
  tensor *input = listed(type, (const double[]){5, 0, -1}, count);
  const rt_map_args args = {sizeof args,
                            RT_MAP_Div,
                            "node",
                            type,
                            type,
                            1,
                            0,
                            {on_device(input), on_device(input)},
                            {&count, &count},
                            as_output(blank(type, count)),
                            &count};
  finish(rt_op_map(context, &args), "node: an integer has no result, as in a division by 0");
  end_case();
}

/* where(x < y, kept, -1), in which the result before is the condition. */
static void test_selecting_chain(int32_t type) {
  if (!begin_case(false, "map chain, a condition of %s", rt_type_name(type))) return;
  const int64_t count = 77, one = 1;
  tensor *x = noise(F32, count, 9), *y = noise(F32, count, 9), *kept = noise(type, count, 9);
  tensor *output = blank(type, count);
  const rt_map_step choice = {
      RT_MAP_Where,
      type,
      {NULL, on_device(kept), on_device(listed(type, (const double[]){-1}, 1))},
      {NULL, &count, &one},
      .previous = 1};
  const rt_map_args args = {sizeof args,
                            RT_MAP_Less,
                            "node",
                            F32,
                            BOOL,
                            1,
                            0,
                            {on_device(x), on_device(y)},
                            {&count, &count},
                            as_output(output),
                            &count,
                            &choice,
                            1};
  double *expected = doubles(count);
  for (int64_t i = 0; i < count; i++) expected[i] = get(x, i) < get(y, i) ? get(kept, i) : -1;
  finish(rt_op_map(context, &args), NULL);
  expect_equal("output", output, expected);
  end_case();
}

static void test_long_integer(int32_t function, int32_t to, int64_t value, int64_t expected) {
  if (!begin_case(false, "map %s, %" PRId64 " to %s", rt_map_functions[function].name, value,
                  rt_type_name(to)))
    return;
  tensor *input = blank(I64, 1);
  *(int64_t *)host_data(input) = value;
  const int64_t found = rt_load_integer(host_data(map_line(function, input, I64, to, 1)), to, 0);
  expect(found == expected, "it gave %" PRId64 ", expected %" PRId64, found, expected);
  end_case();
}

/* sigmoid(x) * x as another type, doubled: one call must give the bits of four. */
static void test_chain(int32_t from, int32_t to, int64_t count) {
  if (!begin_case(false, "map chain, %s to %s", rt_type_name(from), rt_type_name(to))) return;
  tensor *x = noise(from, count, 9), *gate = blank(from, count), *product = blank(from, count);
  tensor *output = blank(to, count);
  const void *input = on_device(x);
  rt_map_args args = {sizeof args, RT_MAP_Sigmoid,   "node",          from,  from, 1, 0,
                      {input},     {&count, &count}, as_output(gate), &count};
  finish(rt_op_map(context, &args), NULL);
  rt_map_args times = args;
  times.function = RT_MAP_Mul;
  times.inputs[1] = on_device(gate);
  times.output = as_output(product);
  finish(rt_op_map(context, &times), NULL);
  const tensor *apart =
      map_line(RT_MAP_Add, map_line(RT_MAP_Cast, product, from, to, count), to, to, count);
  double *expected = doubles(count);
  for (int64_t i = 0; i < count; i++) expected[i] = get(apart, i);

  const rt_map_step steps[] = {{RT_MAP_Mul, from, {input}, {&count}, .previous = 2},
                               {RT_MAP_Cast, to, .previous = 1},
                               {RT_MAP_Add, to, .previous = 3}};
  args.output = as_output(output);
  args.more_steps = steps;
  args.more_step_count = COUNT(steps);
  finish(rt_op_map(context, &args), NULL);
  expect_equal("output", output, expected);
  end_case();
}

/* Broadcasting is the same for all, so past the first few each takes a third of the shapes. */
static void test_functions(void) {
  for (int32_t function = RT_MAP_Cast; function < COUNT(rt_map_functions); function++)
    for (int type = 0; type < VALUE_TYPES; type++)
      for (int shape = 0; shape < COUNT(shapes) && takes(function, value_types[type]); shape++)
        if (function <= RT_MAP_Div || (function + type + shape) % 3 == 0)
          test_function(function, value_types[type], &shapes[shape]);
}

void test_maps(void) {
  test_functions();
  for (int from = 0; from < VALUE_TYPES; from++)
    for (int to = 0; to < VALUE_TYPES; to++) test_cast(value_types[from], value_types[to]);
  for (int to = 0; to < NUMBER_TYPES; to++) {
    for (int from = 0; from < FLOAT_TYPES; from++)
      test_chain(value_types[from], value_types[to], 1031);
    test_selecting_chain(value_types[to]);
  }
  for (int type = 0; type < FLOAT_TYPES; type++) {
    test_far_values(RT_MAP_Sigmoid, value_types[type]);
    for (int32_t function = RT_MAP_Sqrt; function <= RT_MAP_LessOrEqual; function++)
      test_far_values(function, value_types[type]);
  }
  test_accuracy(RT_MAP_Sigmoid, 80);
  test_accuracy(RT_MAP_Exp, 80);
  test_accuracy(RT_MAP_Tanh, 20);
  test_accuracy(RT_MAP_Softplus, 80);
  test_accuracy(RT_MAP_Gelu, 12);
  test_accuracy(RT_MAP_GeluTanh, 9);
  test_division_by_zero(I32);
  test_division_by_zero(I64);
  test_long_integer(RT_MAP_Cast, I64, INT64_MAX - 1, INT64_MAX - 1);
  test_long_integer(RT_MAP_Cast, I32, (INT64_C(1) << 40) - 5, -5);
  test_long_integer(RT_MAP_Add, I64, (INT64_C(1) << 60) + 1, (INT64_C(1) << 61) + 2);
  test_long_integer(RT_MAP_Mul, I64, (INT64_C(1) << 32) + 1, (INT64_C(1) << 33) + 1);
  test_long_integer(RT_MAP_Neg, I64, INT64_MIN, INT64_MIN);
  test_long_integer(RT_MAP_Abs, I64, -INT64_MAX, INT64_MAX);
}
