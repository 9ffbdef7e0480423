/* Inputs too long for one chunk, with every row against the reference: chunks_test BACKEND */
#include <math.h>

#include "../assertions.h"
#include "half.h"
#include "synthetic.h"

enum { NO_SUCH_DEVICE = 77, SIDE = 32, HALF = RT_TYPE_FLOAT16, PACKED = RT_TYPE_UINT8 };

/* A tensor on the host, and its copy on the device. */
typedef struct mirror {
  void *host, *device;
  size_t bytes;
} mirror;

static random_stream stream = {6};

static mirror mirror_of(void *host, int64_t count, size_t size) {
  const size_t bytes = (size_t)count * size;
  return (mirror){host, upload(context, host, bytes), bytes};
}

static mirror random_rows(int64_t rows, int64_t width) {
  return mirror_of(random_normal_halves(&stream, rows * width, 1), rows * width, sizeof(uint16_t));
}

static const uint16_t *row_of(const mirror *tensor, int64_t row, int64_t width) {
  return (const uint16_t *)tensor->host + row * width;
}

static void release(const mirror *tensor) {
  rt_device_free(context, tensor->device);
  free(tensor->host);
}

static void test_qmoe(int64_t tokens, int64_t experts, int64_t top_k) {
  const layer_spec spec = {SIDE, SIDE, experts, top_k, 32, {PACKED, HALF}, .bias = true};
  layer host = random_layer(&stream, &spec), device = upload_layer(context, &host);
  const mirror input = random_rows(tokens, SIDE), logits = random_rows(tokens, experts),
               output = random_rows(tokens, SIDE);
  rt_qmoe_args args = layer_args(&device);
  args.tokens = tokens;
  args.input = input.device;
  args.router_logits = logits.device;
  args.output = output.device;
  CHECK(wrap_qmoe(context, &args) == RT_OK);
  require(context, rt_copy_to_host(context, output.host, output.device, output.bytes));

  double expected[SIDE], worst = 0;
  for (int64_t row = 0; row < tokens; row++) {
    reference_layer(&host, row_of(&input, row, SIDE), row_of(&logits, row, experts), expected);
    worst = fmax(worst, row_error(row_of(&output, row, SIDE), expected, SIDE));
  }
  CHECK(worst <= FLOAT16_TOLERANCE);
  release(&input), release(&logits), release(&output);
  free_layer(context, &device);
  free_layer(NULL, &host);
}

/* One group goes through MatMulNBits, and more through the grouped matmul. */
static void test_matmul(int64_t rows, int64_t groups) {
  enum { N = SIDE - 8 };
  rt_fc host = random_fc(&stream, &(fc_spec){groups, N, SIDE, 32, PACKED, .bias = true});
  rt_fc device = upload_fc(context, &host);
  int32_t *group_of = allocate((size_t)rows * sizeof *group_of);
  for (int64_t row = 0; row < rows; row++)
    group_of[row] = (int32_t)(random_bits(&stream) % (uint64_t)groups);
  const mirror input = random_rows(rows, SIDE), output = random_rows(rows, N),
               list = mirror_of(group_of, rows, sizeof *group_of);
  const rt_matmul_nbits_args plain = {sizeof plain, HALF,          NULL,   rows,
                                      input.device, output.device, &device};
  const rt_grouped_matmul_args grouped = {
      sizeof grouped, HALF, NULL, rows, groups, input.device, output.device, &device, list.device};
  CHECK((groups == 1 ? wrap_matmul_nbits(context, &plain) : hip_matmul_nbits(context, &grouped)) ==
        RT_OK);
  require(context, rt_copy_to_host(context, output.host, output.device, output.bytes));

  double values[SIDE], expected[N], worst = 0;
  for (int64_t row = 0; row < rows; row++) {
    for (int i = 0; i < SIDE; i++) values[i] = rt_half_to_float(row_of(&input, row, SIDE)[i]);
    reference_fc(&host, groups, group_of[row], values, expected);
    worst = fmax(worst, row_error(row_of(&output, row, N), expected, N));
  }
  CHECK(worst <= FLOAT16_TOLERANCE);
  release(&input), release(&output), release(&list);
  free_fc(context, &device);
  free_fc(NULL, &host);
}

int main(int argc, char **argv) {
  if (argc != 2) return EXIT_FAILURE;
  const rt_context_options options = {.struct_size = sizeof options, .backend = argv[1]};
  const rt_status created = rt_context_create(&options, &context);
  if (created == RT_UNAVAILABLE) {
    printf("skipped: %s\n", rt_context_error(context));
    rt_context_destroy(context);
    return NO_SUCH_DEVICE;
  }
  require(context, created);
  /* A chunk has at most 8192 tokens, and 65536 pairs of a token and an expert. */
  test_qmoe(8193, 3, 2);
  test_qmoe(2051, 33, 32);
  test_matmul(8192, 1);
  test_matmul(8193, 1);
  test_matmul(16387, 5);
  rt_context_destroy(context);
  return report_checks();
}
