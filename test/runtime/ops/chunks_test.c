/* Inputs too long for one chunk, with every row against the reference: chunks_test BACKEND */
#include <math.h>

#include "mirrors.h"

enum { SIDE = 32, HALF = RT_TYPE_FLOAT16, PACKED = RT_TYPE_UINT8 };

static void test_qmoe(int64_t tokens, layer_spec spec) {
  spec.hidden = spec.inter = spec.block_size = SIDE;
  layer host = random_layer(&stream, &spec), device = upload_layer(context, &host);
  const int32_t type = host.spec.type;
  const int64_t experts = spec.experts;
  const mirror input = random_rows(type, tokens, SIDE), output = random_rows(type, tokens, SIDE),
               logits = random_rows(host.spec.logit_type, tokens, experts),
               weights = random_rows(spec.router_weights_type, tokens, experts);
  rt_qmoe_args args = layer_args(&device);
  args.tokens = tokens;
  args.input = input.device;
  args.router_logits = logits.device;
  args.router_weights = weights.device;
  args.output = output.device;
  CHECK(wrap_qmoe(context, &args) == RT_OK);
  pull(&output);

  double expected[SIDE], worst = 0;
  for (int64_t row = 0; row < tokens; row++) {
    const token_route route =
        reference_route(&host, row_of(&logits, row, experts), row_of(&weights, row, experts));
    reference_experts(&host, row_of(&input, row, SIDE), &route, expected);
    worst = fmax(worst, row_error(type, row_of(&output, row, SIDE), expected, SIDE));
  }
  CHECK(worst <= tolerance_of(type));
  release(&input), release(&logits), release(&weights), release(&output);
  free_layer(context, &device);
  free_layer(NULL, &host);
}

/* One group goes through MatMulNBits, and more through the grouped matmul. */
static void test_matmul(int64_t rows, int64_t groups, int32_t type) {
  enum { N = SIDE - 8 };
  rt_fc host = random_fc(&stream, &(fc_spec){groups, N, SIDE, 32, PACKED, .bias = true});
  rt_fc device = upload_fc(context, &host);
  int32_t *group_of = allocate((size_t)rows * sizeof *group_of);
  for (int64_t row = 0; row < rows; row++)
    group_of[row] = (int32_t)(random_bits(&stream) % (uint64_t)groups);
  const mirror input = random_rows(type, rows, SIDE), output = random_rows(type, rows, N),
               list = mirror_of(group_of, RT_TYPE_INT32, rows);
  const rt_matmul_nbits_args plain = {sizeof plain, type,          NULL,   rows,
                                      input.device, output.device, &device};
  const rt_grouped_matmul_args grouped = {
      sizeof grouped, type, NULL, rows, groups, input.device, output.device, &device, list.device};
  CHECK((groups == 1 ? wrap_matmul_nbits(context, &plain) : hip_matmul_nbits(context, &grouped)) ==
        RT_OK);
  pull(&output);

  double values[SIDE], expected[N], worst = 0;
  for (int64_t row = 0; row < rows; row++) {
    for (int i = 0; i < SIDE; i++) values[i] = load_number(type, input.host, row * SIDE + i);
    reference_fc(&host, groups, group_of[row], values, expected);
    worst = fmax(worst, row_error(type, row_of(&output, row, N), expected, N));
  }
  CHECK(worst <= tolerance_of(type));
  release(&input), release(&output), release(&list);
  free_fc(context, &device);
  free_fc(NULL, &host);
}

int main(int argc, char **argv) {
  if (argc != 2) return EXIT_FAILURE;
  open_or_skip(argv[1], false);
  /* A chunk has at most 8192 tokens, and 65536 pairs of a token and an expert. */
  test_qmoe(8193, (layer_spec){.experts = 3, .top_k = 2, .zp_types = {PACKED, HALF}, .bias = true});
  test_qmoe(2051,
            (layer_spec){.experts = 33, .top_k = 32, .zp_types = {PACKED, HALF}, .bias = true});
  /* Each tensor moves on from chunk to chunk by the size of its own elements. */
  test_qmoe(8193, (layer_spec){.experts = 3,
                               .top_k = 2,
                               .unnormalized = true,
                               .activation = RT_ACTIVATION_SWIGLU_FC3,
                               .type = RT_TYPE_FLOAT32,
                               .logit_type = HALF,
                               .router_weights_type = RT_TYPE_BFLOAT16});
  test_qmoe(8193, (layer_spec){.experts = 3,
                               .top_k = 1,
                               .unnormalized = true,
                               .fc3 = true,
                               .activation = RT_ACTIVATION_GELU,
                               .type = RT_TYPE_BFLOAT16,
                               .logit_type = RT_TYPE_FLOAT32,
                               .router_weights_type = RT_TYPE_FLOAT32});
  test_matmul(8192, 1, HALF);
  test_matmul(8193, 1, HALF);
  test_matmul(16387, 5, HALF);
  test_matmul(8193, 5, RT_TYPE_FLOAT32);
  rt_context_destroy(context);
  return report_checks();
}
