/* Every routing mode with every type of logits. */
#include <math.h>
#include <stdio.h>

#include "base/types.h"
#include "trials.h"

/* More tokens than the grouping workgroup routes by itself. */
enum { SIDE = 32, EXPERTS = 5, MANY_TOKENS = 33 };

typedef void prepare_logits(const qmoe_case *test, qmoe_data *data);

static void change_logits(const qmoe_case *test, qmoe_data *data,
                          double (*change)(double logit, int64_t token)) {
  const int32_t type = data->moe.spec.logit_type;
  for (int64_t i = 0; i < test->tokens * test->spec.experts; i++)
    store_number(type, data->logits, i,
                 change(load_number(type, data->logits, i), i / test->spec.experts));
}

static double sign_of(int64_t token) { return token % 2 ? -1 : 1; }

/* Some within the mixer's 2% of each other, and some not. */
static double close_logit(double logit, int64_t token) { return 3 * sign_of(token) + logit / 12; }
/* Both zeros are among them. */
static double tied_logit(double logit, int64_t token) { return trunc(logit) * sign_of(token); }
static double low_bits_logit(double logit, int64_t token) {
  return sign_of(token) + logit * 0x1p-21;
}
static double huge_logit(double logit, int64_t token) {
  return (4 * sign_of(token) + logit) * 1e30;
}
static double masked_logit(double logit, int64_t token) {
  return logit < 0 ? -INFINITY : logit + 200 * sign_of(token);
}

static void bring_close(const qmoe_case *test, qmoe_data *data) {
  change_logits(test, data, close_logit);
}

/* One weight of each token is negative, and the second token's sum to zero. */
static void vary_weights(const qmoe_case *test, qmoe_data *data) {
  const layer_spec *spec = &data->moe.spec;
  for (int64_t token = 0; token < test->tokens; token++) {
    const char *logits = (char *)data->logits + token * EXPERTS * rt_type_size(spec->logit_type);
    const token_route route = reference_route(&data->moe, logits, NULL);
    store_number(spec->router_weights_type, data->router_weights,
                 token * EXPERTS + route.experts[0], -0.125);
    if (token == 1)
      store_number(spec->router_weights_type, data->router_weights,
                   token * EXPERTS + route.experts[1], 0.125);
  }
}

static const struct {
  const char *name;
  bool unnormalized, sparse_mixer, router_weights;
  prepare_logits *prepare;
} modes[] = {
    {"softmax of the chosen"},
    {"softmax of all", .unnormalized = true},
    {"sparse mixer", .sparse_mixer = true, .prepare = bring_close},
    {"router weights", .unnormalized = true, .router_weights = true, .prepare = vary_weights},
    {"normalized router weights over the mixer", .sparse_mixer = true, .router_weights = true,
     .prepare = vary_weights},
};

static void test_modes(void) {
  static const int32_t types[] = {F16, BF16, F32};
  for (int mode = 0; mode < COUNT(modes); mode++)
    for (int i = 0; i < COUNT(types); i++) {
      const layer_spec spec = {.hidden = SIDE,
                               .inter = SIDE,
                               .experts = EXPERTS,
                               .top_k = 2,
                               .block_size = 32,
                               .unnormalized = modes[mode].unnormalized,
                               .sparse_mixer = modes[mode].sparse_mixer,
                               .activation = RT_ACTIVATION_IDENTITY,
                               .logit_type = types[i],
                               .router_weights_type =
                                   modes[mode].router_weights ? types[(i + mode) % 3] : NONE};
      /* Each mode and each type meets both ways to route several tokens. */
      const int tokens[] = {1, (i + mode) % 3 ? 4 : MANY_TOKENS};
      for (int j = 0; j < COUNT(tokens); j++) {
        char name[96];
        snprintf(name, sizeof name, "%s, %s logits, %d tokens", modes[mode].name,
                 rt_type_name(types[i]), tokens[j]);
        test_qmoe(&(qmoe_case){name, spec, tokens[j], .prepare = modes[mode].prepare});
      }
    }
}

static const struct logit_case {
  const char *name;
  int64_t experts, top_k, tokens;
  int32_t type;
  bool unnormalized, sparse_mixer;
  double (*change)(double logit, int64_t token);
} logit_cases[] = {
    {"100 experts", 100, 3, 2, F16, .unnormalized = true},
    {"256 experts", 256, 8, 2, BF16},
    {"most experts", 1024, 32, 1, F16},
    {"most experts, ties", 1024, 32, 1, F32, .unnormalized = true, .change = tied_logit},
    {"most experts, mixer", 1024, 2, 2, F32, .sparse_mixer = true, .change = close_logit},
    {"ties", 7, 3, 4, F16, .change = tied_logit},
    {"ties", 7, 3, 4, BF16, .change = tied_logit},
    {"ties, mixer", 7, 2, 4, F32, .sparse_mixer = true, .change = tied_logit},
    {"low bits", 70, 3, 4, F32, .change = low_bits_logit},
    {"huge logits", 70, 2, 2, BF16, .unnormalized = true, .change = huge_logit},
    {"masked experts", 70, 2, 2, F32, .unnormalized = true, .change = masked_logit},
};

static void apply_change(const qmoe_case *test, qmoe_data *data) {
  const struct logit_case *own = test->detail;
  if (own->change) change_logits(test, data, own->change);
}

static void leave_one_expert(const qmoe_case *test, qmoe_data *data) {
  for (int64_t i = 0; i < test->tokens * EXPERTS; i++)
    if (i % EXPERTS != 3) store_number(F16, data->logits, i, -INFINITY);
}

/* The first token's sum is 0, but not in float32. */
static void cancel_weights(const qmoe_case *test, qmoe_data *data) {
  static const double weights[EXPERTS] = {1, 0x1p-24, 0x1p-24, 0, -1 - 0x1p-23};
  (void)test;
  for (int i = 0; i < EXPERTS; i++) {
    store_number(F16, data->logits, i, -i);
    store_number(F32, data->router_weights, i, weights[i]);
  }
}

static void test_degenerate_weights(void) {
  const layer_spec mixer = {SIDE, SIDE, EXPERTS, 2, 32, .sparse_mixer = true};
  const layer_spec given = {SIDE, SIDE, EXPERTS, EXPERTS, 32, .router_weights_type = F32};
  test_qmoe(&(qmoe_case){"one expert left to the mixer", mixer, 2, .prepare = leave_one_expert});
  test_qmoe(&(qmoe_case){"router weights that cancel", given, 2, .prepare = cancel_weights});
}

void test_routing(void) {
  test_modes();
  test_degenerate_weights();
  for (int i = 0; i < COUNT(logit_cases); i++) {
    const struct logit_case *own = &logit_cases[i];
    const layer_spec spec = {.hidden = SIDE,
                             .inter = SIDE,
                             .experts = own->experts,
                             .top_k = own->top_k,
                             .block_size = 32,
                             .bias = true,
                             .unnormalized = own->unnormalized,
                             .sparse_mixer = own->sparse_mixer,
                             .activation = RT_ACTIVATION_IDENTITY,
                             .logit_type = own->type};
    test_qmoe(&(qmoe_case){own->name, spec, own->tokens, .prepare = apply_change, .detail = own});
  }
}
