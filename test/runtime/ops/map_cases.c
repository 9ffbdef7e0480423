/* Elementwise functions, casts and fills. */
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
  const double results[] = {[RT_MAP_Cast] = x[0],
                            [RT_MAP_Add] = x[0] + x[1],
                            [RT_MAP_Sub] = x[0] - x[1],
                            [RT_MAP_Mul] = x[0] * x[1],
                            [RT_MAP_Sigmoid] = 0.5 + 0.5 * tanh(x[0] / 2),
                            [RT_MAP_GatedAdd] = x[0] + x[1] * x[2],
                            [RT_MAP_Div] = x[0] / x[1]};
  static_assert(COUNT(results) == COUNT(rt_map_functions), "each row needs a reference");
  return results[function];
}

static void test_function(int32_t function, int32_t type, const map_shape *shape) {
  if (!begin_case(shape->unaligned, "map %s, %s, %s", rt_map_functions[function].name, shape->name,
                  rt_type_name(type)))
    return;
  const int64_t count = count_of(shape->output, shape->rank);
  tensor *inputs[RT_MAP_INPUTS], *output = blank(type, count);
  int64_t sizes[RT_MAP_INPUTS][RT_MAX_RANK] = {{0}};
  rt_map_args args = {.struct_size = sizeof args,
                      .function = function,
                      .name = "node",
                      .input_type = type,
                      .output_type = type,
                      .rank = shape->rank,
                      .output = as_output(output),
                      .output_shape = shape->output};
  const int32_t input_count = rt_map_functions[function].inputs;
  for (int32_t i = 0; i < input_count; i++) {
    for (int32_t axis = 0; axis < shape->rank; axis++)
      sizes[i][axis] = shape->repeats[i] >> axis & 1 ? 1 : shape->output[axis];
    inputs[i] = noise(type, count_of(sizes[i], shape->rank), rt_is_float(type) ? 2 : 5000);
    for (int64_t at = 0; function == RT_MAP_Div && at < count_of(sizes[i], shape->rank); at++)
      if (fabs(get(inputs[i], at)) < 0.01) set(inputs[i], at, -7);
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

static tensor *listed(int32_t type, const double *values, int64_t count) {
  tensor *made = blank(type, count);
  for (int64_t i = 0; i < count; i++) set(made, i, values[i]);
  return made;
}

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
    else if (!isnan(value))
      expected[i] = fmin(fmax(trunc(value), least), most);
  }
  expect_equal("output", map_line(RT_MAP_Cast, input, from, to, count), expected);
  end_case();
}

static void test_far_sigmoids(int32_t type) {
  if (!begin_case(false, "map sigmoid, far from 0, %s", rt_type_name(type))) return;
  const int64_t count = COUNT(hard_floats);
  tensor *input = listed(type, hard_floats, count);
  double *expected = doubles(count);
  for (int64_t i = 0; i < count; i++)
    expected[i] = apply(RT_MAP_Sigmoid, (double[RT_MAP_INPUTS]){get(input, i)});
  expect_close("output", map_line(RT_MAP_Sigmoid, input, type, type, count), expected, 1e-6);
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

void test_maps(void) {
  for (int32_t function = RT_MAP_Cast; function < COUNT(rt_map_functions); function++)
    for (int type = 0; type < (rt_map_functions[function].only_floats ? FLOAT_TYPES : NUMBER_TYPES);
         type++)
      for (int shape = 0; shape < COUNT(shapes); shape++)
        test_function(function, number_types[type], &shapes[shape]);
  for (int from = 0; from < NUMBER_TYPES; from++)
    for (int to = 0; to < NUMBER_TYPES; to++) test_cast(number_types[from], number_types[to]);
  for (int from = 0; from < FLOAT_TYPES; from++)
    for (int to = 0; to < NUMBER_TYPES; to++)
      test_chain(number_types[from], number_types[to], 1031);
  for (int type = 0; type < FLOAT_TYPES; type++) test_far_sigmoids(number_types[type]);
  test_long_integer(RT_MAP_Cast, I64, INT64_MAX - 1, INT64_MAX - 1);
  test_long_integer(RT_MAP_Cast, I32, (INT64_C(1) << 40) - 5, -5);
  test_long_integer(RT_MAP_Add, I64, (INT64_C(1) << 60) + 1, (INT64_C(1) << 61) + 2);
  test_long_integer(RT_MAP_Mul, I64, (INT64_C(1) << 32) + 1, (INT64_C(1) << 33) + 1);
  for (int32_t type = I32; type <= I64; type++) {
    test_fill(type, 0);
    test_fill(type, 1);
    test_fill(type, RT_MAX_RANK);
  }
}
