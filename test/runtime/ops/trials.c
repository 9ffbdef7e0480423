#include "trials.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/types.h"

/* Huge in every float type. A NaN would pass for one that was meant to be written. */
enum { UNWRITTEN_BYTE = 0x7B };

typedef struct device_rows {
  char *memory, *data;
  size_t row_bytes, bytes;
} device_rows;

/* Without host data, the rows are an output. */
static device_rows place(rt_context *context, const void *host, int32_t type, int64_t rows,
                         int64_t width, bool unaligned) {
  const size_t lead = unaligned ? rt_type_size(type) : 0;
  device_rows placed = {.row_bytes = (size_t)width * rt_type_size(type)};
  placed.bytes = (size_t)rows * placed.row_bytes;
  char *image = memset(allocate(lead + placed.bytes), UNWRITTEN_BYTE, lead + placed.bytes);
  if (host) memcpy(image + lead, host, placed.bytes);
  placed.memory = upload(context, image, lead + placed.bytes);
  placed.data = placed.memory + lead;
  free(image);
  return placed;
}

static char *fetch(rt_context *context, const device_rows *rows) {
  char *host = allocate(rows->bytes);
  require(context, rt_copy_to_host(context, host, rows->data, rows->bytes));
  return host;
}

static const void *row_of(const void *host, const device_rows *like, int64_t row) {
  return host ? (const char *)host + (size_t)row * like->row_bytes : NULL;
}

void shift_number(int32_t type, const void *tensor, int64_t index, int exponent) {
  store_number(type, (void *)tensor, index, ldexp(load_number(type, tensor, index), exponent));
}

void shift_tensor(int32_t type, rt_span tensor, int exponent) {
  for (int64_t i = 0; (uint64_t)i * rt_type_size(type) < tensor.bytes; i++)
    shift_number(type, tensor.data, i, exponent);
}

static qmoe_data random_qmoe(const qmoe_case *test) {
  random_stream random = {3};
  qmoe_data data = {.moe = random_layer(&random, &test->spec)};
  const layer_spec *spec = &data.moe.spec;
  const int64_t choices = test->tokens * spec->experts;
  data.input = random_normal(&random, spec->type, test->tokens * spec->hidden, 2);
  data.logits = random_normal(&random, spec->logit_type, choices, 1);
  if (spec->router_weights_type)
    data.router_weights =
        (void *)random_uniform(&random, spec->router_weights_type, choices, 0.3, 1).data;
  if (test->prepare) test->prepare(test, &data);
  return data;
}

outcome try_qmoe(rt_context *context, const qmoe_case *test) {
  qmoe_data data = random_qmoe(test);
  layer device = upload_layer(context, &data.moe);
  const layer_spec *spec = &device.spec;
  const int64_t tokens = test->tokens, hidden = spec->hidden, experts = spec->experts;
  const device_rows input = place(context, data.input, spec->type, tokens, hidden, test->unaligned),
                    output = place(context, NULL, spec->type, tokens, hidden, test->unaligned),
                    logits = place(context, data.logits, spec->logit_type, tokens, experts,
                                   test->unaligned),
                    weights = place(context, data.router_weights, spec->router_weights_type, tokens,
                                    experts, test->unaligned);
  rt_qmoe_args args = layer_args(&device);
  args.tokens = tokens;
  args.input = input.data;
  args.output = output.data;
  args.router_logits = logits.data;
  args.router_weights = weights.data;
  outcome result = {wrap_qmoe(context, &args), .tolerance = tolerance_of(spec->type)};

  char *found = fetch(context, &output);
  double *expected = allocate((size_t)hidden * sizeof *expected);
  for (int64_t token = 0; token < tokens; token++) {
    const token_route route = reference_route(&data.moe, row_of(data.logits, &logits, token),
                                              row_of(data.router_weights, &weights, token));
    reference_experts(&data.moe, row_of(data.input, &input, token), &route, expected);
    result.error =
        fmax(result.error, row_error(spec->type, row_of(found, &output, token), expected, hidden));
  }

  void *on_host[] = {expected, found, data.input, data.logits, data.router_weights};
  void *on_device[] = {input.memory, output.memory, logits.memory, weights.memory};
  for (int i = 0; i < COUNT(on_host); i++) free(on_host[i]);
  for (int i = 0; i < COUNT(on_device); i++) rt_device_free(context, on_device[i]);
  free_layer(context, &device);
  free_layer(NULL, &data.moe);
  return result;
}

static matmul_data random_matmul(const matmul_case *test) {
  random_stream random = {4};
  matmul_data data = {.fc = random_fc(&random, &test->spec)};
  data.input = random_normal(&random, test->type, test->rows * test->spec.k, 1);
  data.row_groups = allocate((size_t)test->rows * sizeof *data.row_groups);
  for (int64_t row = 0; row < test->rows; row++)
    data.row_groups[row] = (int32_t)(random_bits(&random) % (uint64_t)test->spec.groups);
  if (test->prepare) test->prepare(test, &data);
  return data;
}

static rt_status call_matmul(rt_context *context, const matmul_case *test, const void *input,
                             void *output, const rt_fc *fc, const int32_t *row_groups) {
  const rt_matmul_nbits_args plain = {sizeof plain, test->type, NULL, test->rows,
                                      input,        output,     fc};
  const rt_grouped_matmul_args grouped = {sizeof grouped,    test->type, NULL,   test->rows,
                                          test->spec.groups, input,      output, fc,
                                          row_groups};
  return test->spec.padded_rows ? wrap_matmul_nbits(context, &plain)
                                : hip_matmul_nbits(context, &grouped);
}

static double matmul_row_error(const matmul_case *test, const matmul_data *data, int64_t row,
                               const void *found) {
  const int64_t n = test->spec.n, k = test->spec.k, group = data->row_groups[row];
  double *input = allocate((size_t)(k + n) * sizeof *input), *expected = input + k;
  float *evened = allocate((size_t)n * sizeof *evened);
  for (int64_t i = 0; i < k; i++) input[i] = load_number(test->type, data->input, row * k + i);
  for (int64_t i = 0; i < n; i++) expected[i] = NAN;
  if (group < test->spec.groups) reference_fc(&data->fc, test->spec.groups, group, input, expected);
  for (int64_t i = 0; i < n; i++) {
    const int exponent = i % 2 ? -test->odd_column_exponent : 0;
    evened[i] = (float)ldexp(load_number(test->type, found, row * n + i), exponent);
    expected[i] = ldexp(expected[i], exponent);
  }
  const double error = row_error(F32, evened, expected, n);
  free(evened);
  free(input);
  return error;
}

outcome try_matmul(rt_context *context, const matmul_case *test) {
  matmul_data data = random_matmul(test);
  rt_fc device = upload_fc(context, &data.fc);
  const device_rows input = place(context, data.input, test->type, test->rows, device.k,
                                  test->unaligned),
                    output =
                        place(context, NULL, test->type, test->rows, device.n, test->unaligned);
  int32_t *row_groups = upload(context, data.row_groups, (size_t)test->rows * sizeof *row_groups);
  const device_rows weights = place(context, data.fc.weights.data, RT_TYPE_UINT8, 1,
                                    (int64_t)device.weights.bytes, test->unaligned_weights);
  rt_fc fc = device;
  fc.weights.data = weights.data;
  outcome result = {call_matmul(context, test, input.data, output.data, &fc, row_groups),
                    .tolerance = test->exact ? 0 : tolerance_of(test->type)};
  if (test->faults && rt_context_synchronize(context) != RT_INVALID_ARGUMENT)
    result.error = INFINITY;

  char *found = fetch(context, &output);
  for (int64_t row = 0; row < test->rows; row++)
    result.error = fmax(result.error, matmul_row_error(test, &data, row, found));

  free(found);
  free(data.input);
  free(data.row_groups);
  rt_device_free(context, row_groups);
  rt_device_free(context, weights.memory);
  rt_device_free(context, input.memory);
  rt_device_free(context, output.memory);
  free_fc(context, &device);
  free_fc(NULL, &data.fc);
  return result;
}
