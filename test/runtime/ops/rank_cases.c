/* The best k, and the best groups. */
#include <inttypes.h>
#include <math.h>

#include "op_trials.h"

/* The first best of so many values that is not yet taken, which it then is. */
static int64_t take_best(const double *values, int64_t count, double *taken) {
  int64_t best = -1;
  for (int64_t i = 0; i < count; i++)
    if (taken[i] == 0 &&
        (best < 0 || values[i] > values[best] || isnan(values[best]) > isnan(values[i])))
      best = i;
  taken[best] = 1;
  return best;
}

/* Few distinct values, so that many tie. */
static tensor *make_candidates(int32_t type, int64_t count) {
  static const double oddities[] = {NAN, -0.0, INFINITY, 0, -INFINITY};
  tensor *made = noise(type, count, 4);
  for (int64_t i = 0; rt_is_float(type) && i < count; i++)
    set(made, i, i % 11 == 3 ? oddities[i / 11 % COUNT(oddities)] : round(get(made, i) * 2) / 2);
  return made;
}

typedef struct top_k_case {
  int64_t outer, length, inner, k;
} top_k_case;

static const top_k_case top_k_cases[] = {
    {3, 128, 1, 8}, {2, 37, 3, 37}, {2, 1, 1, 1}, {2, 5, 2, 0}, {0, 5, 1, 2}};

static void test_top_k(const top_k_case *test, bool takes_smallest, int32_t type) {
  const int64_t length = test->length, inner = test->inner, lines = test->outer * inner,
                k = test->k;
  if (!begin_case(false, "top_k, the %s %" PRId64 " of %" PRId64 ", %s",
                  takes_smallest ? "smallest" : "largest", k, length, rt_type_name(type)))
    return;
  tensor *input = make_candidates(type, lines * length);
  tensor *output = blank(type, lines * k), *indices = blank(I64, lines * k);
  double *values = doubles(lines * k), *places = doubles(lines * k);
  double *keys = doubles(length), *taken = doubles(lines * length);
  for (int64_t line = 0; line < lines; line++) {
    const int64_t first = line / inner * length * inner + line % inner;
    for (int64_t i = 0; i < length; i++)
      keys[i] = get(input, first + i * inner) * (takes_smallest ? -1 : 1);
    for (int64_t rank = 0; rank < k; rank++) {
      const int64_t to = (line / inner * k + rank) * inner + line % inner;
      const int64_t best = take_best(keys, length, taken + line * length);
      places[to] = (double)best;
      values[to] = get(input, first + best * inner);
    }
  }
  const rt_top_k_args args = {
      sizeof args,   type, "node",           test->outer,       length,
      inner,         k,    on_device(input), as_output(output), as_output(indices),
      takes_smallest};
  finish(rt_op_top_k(context, &args), NULL);
  expect_equal("indices", indices, places);
  expect_equal("output", output, values);
  end_case();
}

static void test_best_groups(int64_t groups, int64_t size, int64_t kept, int32_t type) {
  enum { ROWS = 5 };
  if (!begin_case(false, "best_groups, %" PRId64 " of %" PRId64 " groups of %" PRId64 ", %s", kept,
                  groups, size, rt_type_name(type)))
    return;
  const int64_t count = ROWS * groups * size;
  tensor *input = make_candidates(type, count), *output = blank(type, count);
  double *expected = doubles(count), *taken = doubles(count);
  double *sums = doubles(ROWS * groups), *is_kept = doubles(ROWS * groups);
  for (int64_t i = 0; i < count; i++) expected[i] = get(input, i);
  for (int64_t i = 0; i < 2 * ROWS * groups; i++) {
    const int64_t first = i / 2 * size;
    sums[i / 2] += expected[first + take_best(expected + first, size, taken + first)];
  }
  for (int64_t i = 0; i < ROWS * kept; i++)
    take_best(sums + i / kept * groups, groups, is_kept + i / kept * groups);
  for (int64_t i = 0; i < count; i++)
    if (is_kept[i / size] == 0) expected[i] = -INFINITY;
  const rt_best_groups_args args = {
      sizeof args, type, "node", ROWS, groups, size, kept, on_device(input), as_output(output)};
  finish(rt_op_best_groups(context, &args), NULL);
  expect_equal("output", output, expected);
  end_case();
}

void test_ranking(void) {
  for (int t = 0; t < NUMBER_TYPES; t++) {
    const int32_t type = value_types[t];
    for (int i = 0; i < 2 * COUNT(top_k_cases); i++) test_top_k(&top_k_cases[i / 2], i % 2, type);
    if (t >= FLOAT_TYPES) continue;
    test_best_groups(8, 32, 4, type);
    test_best_groups(13, 2, 5, type);
    test_best_groups(3, 5, 0, type);
  }
}
