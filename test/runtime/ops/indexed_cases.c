/* The calls that take an index for each element. */
#include <math.h>

#include "op_trials.h"

enum { RANK = 3 };

typedef struct indexed_case {
  const char *name;
  int64_t shape[RANK], index_shape[RANK];
  int32_t axis;
  int64_t bad_index; /* If not 0, the last index is this. */
  const char *fault;
} indexed_case;

static const indexed_case indexed_cases[] = {
    {"a router's choice", {1, 5, 64}, {1, 5, 8}, 2},
    {"middle axis", {3, 4, 5}, {2, 9, 3}, 1},
    {"first axis", {2, 3, 70}, {3, 3, 70}, 0},
    {"no indices", {2, 3, 4}, {2, 0, 4}, 1},
    {"index at the end", {2, 3, 4}, {2, 2, 4}, 1, 3, "node: an index is 3, expected -3 to 2"},
    {"index before the start",
     {2, 3, 4},
     {1, 2, 2},
     2,
     -5,
     "node: an index is -5, expected -4 to 3"},
};

typedef struct indexed_use {
  const char *name;
  bool scatters;
  int32_t function;
  bool averages;
} indexed_use;

static const indexed_use uses[] = {{"gather"},
                                   {"scatter", true},
                                   {"add", true, RT_MAP_Add},
                                   {"multiply", true, RT_MAP_Mul},
                                   {"max", true, RT_MAP_Max},
                                   {"min", true, RT_MAP_Min},
                                   {"mean", true, RT_MAP_Add, true}};

static int64_t count_of(const int64_t *shape) { return shape[0] * shape[1] * shape[2]; }

/* The input's element that one of the indices names, or -1. */
static int64_t target_of(const indexed_case *test, const tensor *indices, int64_t at) {
  const int64_t *sizes = test->index_shape, length = test->shape[test->axis];
  const int64_t index = (int64_t)get(indices, at);
  if (index < -length || index >= length) return -1;
  int64_t place[] = {at / sizes[2] / sizes[1], at / sizes[2] % sizes[1], at % sizes[2]};
  place[test->axis] = (index + length) % length;
  return (place[0] * test->shape[1] + place[1]) * test->shape[2] + place[2];
}

static double joined(int32_t function, double old, double update) {
  if (function == RT_MAP_Add) return old + update;
  if (function == RT_MAP_Mul) return old * update;
  if (function == RT_MAP_Max) return fmax(old, update);
  return function == RT_MAP_Min ? fmin(old, update) : update;
}

static void test_elements(const indexed_case *test, const indexed_use *use, int32_t type,
                          int32_t index_type) {
  if (!begin_case(false, "indexed %s, %s, %s", use->name, test->name, rt_type_name(type))) return;
  const int64_t count = count_of(test->shape), picks = count_of(test->index_shape);
  const int64_t results = use->scatters ? count : picks;
  const double deviation = rt_is_float(type) ? 0.7 : 4;
  tensor *input = noise(type, count, deviation), *output = blank(type, results);
  tensor *updates = use->scatters ? noise(type, picks, deviation) : NULL;
  tensor *indices = noise(index_type, picks, 1000);
  for (int64_t i = 0; i < picks; i++)
    set(indices, i, fmod(get(indices, i), (double)test->shape[test->axis]));
  if (test->bad_index) set(indices, picks - 1, (double)test->bad_index);

  double *expected = doubles(results), *hits = doubles(results);
  for (int64_t i = 0; updates && i < count; i++) expected[i] = get(input, i);
  for (int64_t i = 0; i < picks; i++) {
    const int64_t target = target_of(test, indices, i);
    if (target < 0) continue;
    if (updates) hits[target]++;
    expected[updates ? target : i] =
        updates ? joined(use->function, expected[target], get(updates, i)) : get(input, target);
  }
  for (int64_t i = 0; use->averages && i < count; i++)
    expected[i] =
        rt_is_float(type) ? expected[i] / (hits[i] + 1) : floor(expected[i] / (hits[i] + 1));
  const rt_indexed_args args = {sizeof args,
                                type,
                                "node",
                                RANK,
                                test->shape,
                                RANK,
                                test->index_shape,
                                on_device(input),
                                on_device(indices),
                                as_present(updates),
                                as_output(output),
                                index_type,
                                test->axis,
                                use->function,
                                use->averages};
  finish(rt_op_indexed(context, &args), test->fault);
  expect_close("output", output, expected, use->function ? 1e-6 : 0);
  end_case();
}

/* An index out of range is no error: it leaves its line cold. */
static void test_one_hot(int32_t type, int32_t index_type) {
  enum { OUTER = 4, DEPTH = 5, INNER = 2, ALL = OUTER * DEPTH * INNER };
  static const double given[OUTER * INNER] = {0, 4, -1, -5, 5, -6, 2.75, 1};
  static const int hot[OUTER * INNER] = {0, 4, 4, 0, -1, -1, 2, 1};
  if (!begin_case(false, "one_hot, %s by %s", rt_type_name(type), rt_type_name(index_type))) return;
  tensor *values = listed(type, (const double[]){-3, 0}, 2), *output = blank(type, ALL);
  double *expected = doubles(ALL);
  for (int i = 0; i < ALL; i++)
    expected[i] = get(values, hot[i / INNER / DEPTH * INNER + i % INNER] == i / INNER % DEPTH);
  const rt_one_hot_args args = {sizeof args,
                                type,
                                "node",
                                OUTER,
                                DEPTH,
                                INNER,
                                on_device(listed(index_type, given, COUNT(given))),
                                on_device(values),
                                as_output(output),
                                index_type};
  finish(rt_op_one_hot(context, &args), NULL);
  expect_equal("output", output, expected);
  end_case();
}

void test_indexed(void) {
  for (int t = 0; t < VALUE_TYPES; t++) {
    test_one_hot(value_types[t], value_types[(t + 2) % NUMBER_TYPES]);
    for (int use = 0; use < COUNT(uses); use++)
      for (int i = 0; i < COUNT(indexed_cases); i++)
        if (!uses[use].function || (i == 1 && t < NUMBER_TYPES))
          test_elements(&indexed_cases[i], &uses[use], value_types[t], (i + t) % 2 ? I32 : I64);
  }
}
