/* QMoE with FCs of different formats, and with the activations and options that a layer_spec lacks.
 */
#include <inttypes.h>
#include <math.h>

#include "op_trials.h"

enum { EXPERTS = 3, TOP_K = 2, HIDDEN = 64, INTER = 32 };

typedef struct expert_case {
  const char *name;
  int32_t activation;
  int fc_count;
  weight_format formats[3];
  bool limit_after;
  float epsilon;
} expert_case;

static const expert_case expert_cases[] = {
    {"geglu interleaved", RT_ACTIVATION_GEGLU_INTERLEAVED, 2, {INT4, INT8}},
    {"geglu halves", RT_ACTIVATION_GEGLU_HALVES, 2, {INT8, INT3}},
    {"relu2", RT_ACTIVATION_RELU2, 2, {INT4, INT4}, .epsilon = 0.5f},
    {"relu2 times fc3", RT_ACTIVATION_RELU2, 3, {INT3, INT4, INT8}},
    {"limit after", RT_ACTIVATION_SWIGLU_INTERLEAVED, 2, {INT4, INT2}, .limit_after = true},
    {"limit after, with fc3", RT_ACTIVATION_SWIGLU_FC3, 3, {INT8, INT4, INT4}, .limit_after = true},
};

static double activate(const rt_qmoe_args *args, double gate, double up) {
  if (args->activation == RT_ACTIVATION_RELU2) return pow(fmax(gate, 0), 2) * up;
  if (!args->swiglu_limit_after_activation)
    return gate / 2 * (1 + tanh(sqrt(2 / M_PI) * (gate + 0.044715 * pow(gate, 3)))) * up;
  const double limit = args->swiglu_limit;
  return fmin(gate / (1 + exp(-args->activation_alpha * gate)), limit) *
         (fmax(fmin(up, limit), -limit) + args->activation_beta);
}

static void add_expert(const rt_qmoe_args *args, const rt_fc *fcs, int64_t expert, double weight,
                       const double *input, double *sums) {
  const bool interleaves = args->activation == RT_ACTIVATION_GEGLU_INTERLEAVED ||
                           args->activation == RT_ACTIVATION_SWIGLU_INTERLEAVED;
  double rows[2 * INTER], inner[INTER], output[HIDDEN];
  for (int i = 0; i < 2 * INTER; i++) rows[i] = 1;
  reference_fc(&fcs[0], EXPERTS, expert, input, rows);
  if (args->fc3) reference_fc(&fcs[2], EXPERTS, expert, input, rows + INTER);
  for (int i = 0; i < INTER; i++)
    inner[i] = interleaves ? activate(args, rows[2 * i], rows[2 * i + 1])
                           : activate(args, rows[i], rows[INTER + i]);
  reference_fc(&fcs[1], EXPERTS, expert, inner, output);
  for (int i = 0; i < HIDDEN; i++) sums[i] += weight * output[i];
}

static void test_layer(const expert_case *test, int64_t tokens, int32_t type) {
  if (!begin_case(false, "qmoe, %s, %" PRId64 " tokens, %s", test->name, tokens,
                  rt_type_name(type)))
    return;
  const bool is_fused = test->fc_count == 2 && test->activation != RT_ACTIVATION_RELU2;
  const int64_t sides[][2] = {
      {is_fused ? 2 * INTER : INTER, HIDDEN}, {HIDDEN, INTER}, {INTER, HIDDEN}};
  random_stream random = {7};
  rt_fc fcs[3] = {{0}}, uploaded[3] = {{0}};
  for (int i = 0; i < test->fc_count; i++) {
    fcs[i] = random_fc(&random, &(fc_spec){EXPERTS, sides[i][0], sides[i][1], 32, PACKED,
                                           .bias = true, .weights = test->formats[i]});
    uploaded[i] = upload_fc(context, &fcs[i]);
  }
  tensor *input = noise(type, tokens * HIDDEN, 2), *output = blank(type, tokens * HIDDEN);
  tensor *logits = blank(F32, tokens * EXPERTS);
  /* The logits are 1, 2 and 3 in turn, and are the weights too. */
  for (int64_t i = 0; i < tokens * EXPERTS; i++)
    set(logits, i, (double)((i + i / EXPERTS) % EXPERTS + 1));
  const rt_qmoe_args args = {.struct_size = sizeof args,
                             .type = type,
                             .name = "node",
                             .tokens = tokens,
                             .experts = EXPERTS,
                             .top_k = TOP_K,
                             .input = on_device(input),
                             .router_logits = on_device(logits),
                             .router_type = F32,
                             .output = as_output(output),
                             .fc1 = &uploaded[0],
                             .fc2 = &uploaded[1],
                             .fc3 = test->fc_count == 3 ? &uploaded[2] : NULL,
                             .activation = test->activation,
                             .normalize_routing_weights = 1,
                             .activation_alpha = 0.8f,
                             .activation_beta = 0.25f,
                             .swiglu_limit = 1.5f,
                             .router_weights = on_device(logits),
                             .router_weights_type = F32,
                             .swiglu_limit_after_activation = test->limit_after,
                             .router_weights_epsilon = test->epsilon};
  finish(wrap_qmoe(context, &args), NULL);

  double *expected = doubles(tokens * HIDDEN), *token = doubles(HIDDEN);
  for (int64_t i = 0; i < tokens * EXPERTS; i++) {
    for (int j = 0; j < HIDDEN; j++) token[j] = get(input, i / EXPERTS * HIDDEN + j);
    if (get(logits, i) > 1)
      add_expert(&args, fcs, i % EXPERTS, get(logits, i) / (2 + 3 + test->epsilon), token,
                 expected + i / EXPERTS * HIDDEN);
  }
  expect_rows("output", output, expected, HIDDEN);
  for (int i = 0; i < test->fc_count; i++) {
    free_fc(context, &uploaded[i]);
    free_fc(NULL, &fcs[i]);
  }
  end_case();
}

/* One token takes a GPU's GEMV, and many its matrix instruction. */
void test_experts(void) {
  for (int i = 0; i < COUNT(expert_cases); i++) {
    for (int type = 0; type < FLOAT_TYPES; type++)
      test_layer(&expert_cases[i], 1, value_types[type]);
    test_layer(&expert_cases[i], 9, i % 2 ? BF16 : F16);
  }
}
