/* Matmuls of unquantized tensors. */
#include <inttypes.h>

#include "op_trials.h"

typedef struct dense_case {
  int64_t batch, rows, k, n;
  bool unaligned;
  bool invariant; /* Then few outputs take tiles too, however large the device is. */
} dense_case;

enum { ONE_FOR_EACH_UNIT = -1 };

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
    {ONE_FOR_EACH_UNIT, 7, 1032, 24},
    {2, 531, 19, 200},
    /* A tied head, whose rows end within a wave's deepest step. */
    {2, 2, 2184, 3},
    /* The matrix instruction takes squares of 64, or of 128 if they fill the device, and 64 of k
     * at a time. */
    {1, 1, 64, 16, .invariant = true},
    {1, 1, 8, 16, .invariant = true},
    {2, 33, 64, 40, .invariant = true},
    {1, 130, 72, 136, .invariant = true},
    {ONE_FOR_EACH_UNIT, 70, 72, 24, .invariant = true},
    {1, 17, 200, 37, .invariant = true},
    {1, 9, 0, 16, .invariant = true},
    {1, 9, 24, 72, .unaligned = true, .invariant = true}};

static void test_product(const dense_case *test, bool is_transposed, int32_t type) {
  const int64_t rows = test->batch * test->rows, k = test->k, n = test->n;
  if (!begin_case(test->unaligned,
                  "dense, %" PRId64 " of %" PRId64 "x%" PRId64 "x%" PRId64 "%s, %s", test->batch,
                  test->rows, k, n, is_transposed ? ", transposed" : "", rt_type_name(type)))
    return;
  if (test->invariant) be_batch_invariant();
  tensor *left = noise(type, rows * k, 1), *right = noise(type, test->batch * k * n, 1);
  tensor *output = blank(type, rows * n);
  double *expected = doubles(rows * n);
  double *factors = doubles(test->batch * k * n);
  for (int64_t i = 0; i < test->batch * k * n; i++)
    factors[is_transposed ? i / (k * n) * k * n + i % k * n + i / k % n : i] = get(right, i);
  for (int64_t i = 0; i < rows * k; i++) {
    const double value = get(left, i), *line = factors + (i / k / test->rows * k + i % k) * n;
    for (int64_t column = 0; column < n; column++)
      expected[i / k * n + column] += value * line[column];
  }
  const rt_dense_args args = {sizeof args,
                              type,
                              "node",
                              test->batch,
                              test->rows,
                              k,
                              n,
                              on_device(left),
                              on_device(right),
                              as_output(output),
                              is_transposed};
  finish(rt_op_dense(context, &args), NULL);
  expect_close("output", output, expected, 1e-6 * (double)k);
  end_case();
}

void test_dense(void) {
  for (int type = 0; type < FLOAT_TYPES; type++)
    for (int i = 0; i < 2 * COUNT(dense_cases); i++) {
      dense_case test = dense_cases[i / 2];
      if (test.batch == ONE_FOR_EACH_UNIT) test.batch = compute_units();
      if (!test.invariant || is_turn_of(i, value_types[type]))
        test_product(&test, i % 2, value_types[type]);
    }
}
