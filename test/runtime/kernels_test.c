/* Runs QMoE and both matmuls on one back end, against the float64 reference.
 *
 *   kernels_test BACKEND          with the kernels that dispatch picks
 *   kernels_test BACKEND table    with each row of the kernel table forced in turn */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "environment.h"
#include "half.h"
#include "kernels/table.h"
#include "synthetic.h"

enum { NO_SUCH_DEVICE = 77, NONE = RT_TYPE_NONE, PACKED = RT_TYPE_UINT8, HALF = RT_TYPE_FLOAT16 };

typedef struct qmoe_case {
  const char *name;
  layer_spec spec;
  int64_t tokens;
  bool unaligned, poisoned;
} qmoe_case;

static const qmoe_case qmoe_cases[] = {
    {"one token", {128, 192, 8, 4, 32, {NONE, NONE}, .bias = true}, .tokens = 1},
    {"k tail, odd blocks", {160, 544, 3, 2, 32, {PACKED, PACKED}, .bias = true}, .tokens = 3},
    {"packed and float16", {96, 160, 4, 2, 32, {PACKED, HALF}, .halves = true}, .tokens = 9},
    {"float16 and none", {96, 32, 5, 3, 64, {HALF, NONE}, .unnormalized = true}, .tokens = 21},
    {"per-row zero points", {64, 96, 3, 1, 0, {PACKED, PACKED}, .bias = true}, .tokens = 7},
    {"short last block", {320, 160, 2, 2, 128, {HALF, PACKED}, .bias = true}, .tokens = 2},
    {"long rows", {4640, 32, 2, 1, 32, {NONE, NONE}, .bias = false}, .tokens = 2},
    {"long inner rows", {32, 2336, 2, 2, 32, {NONE, PACKED}, .bias = false}, .tokens = 1},
    {"several tiles", {32, 32, 2, 1, 32, {NONE, PACKED}, .bias = true}, .tokens = 290},
    {"100 experts", {32, 32, 100, 3, 32, {NONE, NONE}, .unnormalized = true}, .tokens = 2},
    {"256 experts", {32, 32, 256, 8, 32, {NONE, NONE}, .bias = true}, .tokens = 2},
    {"most experts", {32, 32, 1024, 32, 32, {NONE, NONE}, .bias = true}, .tokens = 1},
    {"blocks of 16", {48, 80, 3, 2, 16, {PACKED, HALF}, .bias = true}, .tokens = 5},
    {"ragged sides", {70, 38, 3, 2, 32, {PACKED, PACKED}, .halves = true}, .tokens = 6},
    {"unaligned", {64, 64, 3, 2, 32, {NONE, NONE}, .bias = true}, .tokens = 3, .unaligned = true},
    {"NaN token", {160, 96, 3, 2, 32, {NONE, NONE}, .bias = true}, .tokens = 4, .poisoned = true},
};

typedef struct matmul_case {
  const char *name;
  fc_spec spec;
  int64_t rows;
  bool unaligned, poisoned; /* Poison here is a row in no group. */
} matmul_case;

static const matmul_case matmul_cases[] = {
    {"matmul, one row", {1, 96, 160, 32, NONE, .padded_rows = true}, .rows = 1},
    {"matmul, odd n", {1, 37, 96, 64, PACKED, .bias = true, .padded_rows = true}, .rows = 19},
    {"matmul, odd k", {1, 7, 45, 32, HALF, .bias = true, .padded_rows = true}, .rows = 3},
    {"matmul, unaligned", {1, 48, 64, 32, HALF, .padded_rows = true}, .rows = 5, .unaligned = true},
    {"grouped", {5, 40, 96, 32, PACKED, .bias = true}, .rows = 33},
    {"grouped, per row", {3, 21, 64, 0, PACKED, .bias = false}, .rows = 8},
    {"grouped, no such group", {3, 32, 32, 32, NONE, .bias = true}, .rows = 6, .poisoned = true},
};

enum { POISONED_ROW = 1 };

static int passed, failed;
static const char *forced = "auto";
static bool forced_is_portable;

/* Device tensors that start one element into their memory if they are to be unaligned. */
typedef struct tensors {
  rt_context *context;
  uint16_t *host_input, *input, *output;
  int64_t offset;
  size_t output_bytes;
} tensors;

static uint16_t *place(rt_context *context, const void *host, size_t bytes, int64_t offset) {
  void *memory = NULL;
  require(context, rt_device_alloc(context, bytes + (size_t)offset * sizeof(uint16_t), &memory));
  require(context, rt_copy_to_device(context, (uint16_t *)memory + offset, host, bytes));
  return (uint16_t *)memory + offset;
}

static tensors make_tensors(rt_context *context, uint16_t *input, int64_t rows, const rt_fc *first,
                            const rt_fc *last, bool unaligned) {
  tensors made = {context, input, .offset = unaligned,
                  .output_bytes = (size_t)(rows * last->n) * sizeof(uint16_t)};
  void *nans = memset(allocate(made.output_bytes), 0xFF, made.output_bytes);
  made.input = place(context, input, (size_t)(rows * first->k) * sizeof(uint16_t), unaligned);
  made.output = place(context, nans, made.output_bytes, unaligned);
  free(nans);
  return made;
}

static uint16_t *fetch_output(const tensors *used) {
  uint16_t *output = allocate(used->output_bytes);
  require(used->context, rt_copy_to_host(used->context, output, used->output, used->output_bytes));
  return output;
}

static void free_tensors(const tensors *used) {
  rt_device_free(used->context, used->input - used->offset);
  rt_device_free(used->context, used->output - used->offset);
  free(used->host_input);
}

static double error_unless_all_nan(const uint16_t *row, int64_t n) {
  for (int64_t i = 0; i < n; i++)
    if (!isnan(rt_half_to_float(row[i]))) return INFINITY;
  return 0;
}

static void report(const char *name, double error) {
  if (error <= FLOAT16_TOLERANCE) {
    passed++;
    return;
  }
  failed++;
  printf("FAIL %s, kernel %s: off by %.1e\n", name, forced, error);
}

static void test_qmoe(rt_context *context, const qmoe_case *test) {
  random_stream random = {3};
  const int64_t hidden = test->spec.hidden, experts = test->spec.experts;
  layer host = random_layer(&random, &test->spec), device = upload_layer(context, &host);
  uint16_t *input = random_normal_halves(&random, test->tokens * hidden, 2);
  uint16_t *logits = random_normal_halves(&random, test->tokens * experts, 1);
  if (test->poisoned) {
    input[POISONED_ROW * hidden] = RT_HALF_NAN;
    for (int64_t i = 1; i < experts; i++) logits[POISONED_ROW * experts + i] = RT_HALF_NAN;
  }
  const tensors used =
      make_tensors(context, input, test->tokens, &host.fc1, &host.fc2, test->unaligned);
  rt_qmoe_args args = layer_args(&device);
  args.tokens = test->tokens;
  args.input = used.input;
  args.output = used.output;
  args.router_logits = upload(context, logits, (size_t)(test->tokens * experts) * sizeof *logits);
  require(context, wrap_qmoe(context, &args));

  uint16_t *output = fetch_output(&used);
  double *expected = allocate((size_t)hidden * sizeof *expected), worst = 0;
  for (int64_t token = 0; token < test->tokens; token++) {
    const uint16_t *row = output + token * hidden;
    reference_layer(&host, input + token * hidden, logits + token * experts, expected);
    worst = fmax(worst, test->poisoned && token == POISONED_ROW ? error_unless_all_nan(row, hidden)
                                                                : row_error(row, expected, hidden));
  }
  report(test->name, worst);

  free(expected);
  free(output);
  free(logits);
  rt_device_free(context, (void *)args.router_logits);
  free_tensors(&used);
  free_layer(context, &device);
  free_layer(NULL, &host);
}

static rt_status run_matmul(const matmul_case *test, const tensors *used, const rt_fc *fc,
                            const int32_t *row_groups) {
  if (test->spec.padded_rows) {
    const rt_matmul_nbits_args args = {sizeof args, HALF,         test->name, test->rows,
                                       used->input, used->output, fc};
    return wrap_matmul_nbits(used->context, &args);
  }
  const rt_grouped_matmul_args args = {sizeof args,       HALF,        test->name,   test->rows,
                                       test->spec.groups, used->input, used->output, fc,
                                       row_groups};
  return hip_matmul_nbits(used->context, &args);
}

static void test_matmul(rt_context *context, const matmul_case *test) {
  random_stream random = {4};
  const int64_t n = test->spec.n, k = test->spec.k, groups = test->spec.groups;
  rt_fc host = random_fc(&random, &test->spec), device = upload_fc(context, &host);
  uint16_t *input = random_normal_halves(&random, test->rows * k, 1);
  int32_t *row_groups = allocate((size_t)test->rows * sizeof *row_groups);
  for (int64_t row = 0; row < test->rows; row++)
    row_groups[row] = (int32_t)(random_bits(&random) % (uint64_t)groups);
  if (test->poisoned) row_groups[POISONED_ROW] = (int32_t)groups;
  int32_t *device_groups = upload(context, row_groups, (size_t)test->rows * sizeof *row_groups);
  const tensors used = make_tensors(context, input, test->rows, &host, &host, test->unaligned);
  if (test->poisoned) /* So that a NaN there was written, and not left over. */
    require(context, rt_copy_to_device(context, used.output + POISONED_ROW * n, input,
                                       (size_t)n * sizeof *input));
  require(context, run_matmul(test, &used, &device, device_groups));

  uint16_t *output = fetch_output(&used);
  double *values = allocate((size_t)(k + n) * sizeof *values), *expected = values + k, worst = 0;
  for (int64_t row = 0; row < test->rows; row++) {
    if (row_groups[row] == groups) {
      worst = fmax(worst, error_unless_all_nan(output + row * n, n));
      continue;
    }
    for (int64_t i = 0; i < k; i++) values[i] = rt_half_to_float(input[row * k + i]);
    reference_fc(&host, groups, row_groups[row], values, expected);
    worst = fmax(worst, row_error(output + row * n, expected, n));
  }
  report(test->name, worst);

  free(values);
  free(output);
  free(row_groups);
  rt_device_free(context, device_groups);
  free_tensors(&used);
  free_fc(context, &device);
  free_fc(NULL, &host);
}

/* Each case gets a new context, so that its scratch memory is fresh and exactly as large as asked.
 */
static rt_context *open_context(const char *backend) {
  const rt_context_options options = {.struct_size = sizeof options, .backend = backend};
  rt_context *context = NULL;
  const rt_status status = rt_context_create(&options, &context);
  if (status == RT_OK) return context;
  const bool no_such_kernel =
      !forced_is_portable && strstr(rt_context_error(context), "cannot run");
  if (status != RT_UNAVAILABLE && !no_such_kernel) require(context, status);
  printf("skipped kernel %s: %s\n", forced, rt_context_error(context));
  rt_context_destroy(context);
  if (status == RT_UNAVAILABLE) exit(NO_SUCH_DEVICE);
  return NULL;
}

/* One tile of each size that has a loop of its own. */
static void test_tile_sizes(rt_context *context, const rt_matmul_kernel *kernel) {
  for (int64_t rows = 15; kernel->family == RT_WMMA && rows < kernel->rows; rows += 16)
    for (int zp_type = NONE; zp_type <= PACKED; zp_type += PACKED)
      test_matmul(
          context,
          &(matmul_case){"part of a tile", {1, 24, 3232, 32, zp_type, .bias = true}, .rows = rows});
}

static void test_all(const char *backend, const rt_matmul_kernel *kernel) {
  rt_context *context = open_context(backend);
  if (!context) return;
  if (kernel) test_tile_sizes(context, kernel);
  for (size_t i = 0; i < sizeof qmoe_cases / sizeof *qmoe_cases; i++) {
    rt_context_destroy(context);
    context = open_context(backend);
    test_qmoe(context, &qmoe_cases[i]);
  }
  for (size_t i = 0; i < sizeof matmul_cases / sizeof *matmul_cases; i++) {
    rt_context_destroy(context);
    context = open_context(backend);
    test_matmul(context, &matmul_cases[i]);
  }
  rt_context_destroy(context);
}

int main(int argc, char **argv) {
  if (argc < 2) return 1;
  if (argc == 2) test_all(argv[1], NULL);
  for (int row = 0; argc > 2 && row < RT_MATMUL_KERNEL_COUNT; row++) {
    forced = rt_matmul_kernels[row].name;
    forced_is_portable = row < RT_PORTABLE_KERNEL_COUNT;
    setenv(RT_KERNEL_VARIABLE, forced, 1);
    test_all(argv[1], &rt_matmul_kernels[row]);
  }
  printf("%d passed, %d failed\n", passed, failed);
  return failed || !passed;
}
