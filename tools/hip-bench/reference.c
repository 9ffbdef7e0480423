#include <math.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "synthetic.h"

static inline int code_at(const uint8_t *bytes, uint64_t index, int bits) {
  const uint64_t first = index * (uint64_t)bits, last = first + (uint64_t)bits - 1;
  return (bytes[last / 8] << 8 | bytes[first / 8]) >> first % 8 & ((1 << bits) - 1);
}

static double code_value(const rt_fc *fc, uint8_t code) {
  static const double e2m1[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  if (fc->code_type == RT_TYPE_FLOAT4E2M1) return code & 8 ? -e2m1[code % 8] : e2m1[code % 8];
  return fc->code_type ? load_number(fc->code_type, &code, 0) : code;
}

static double zero_point(const rt_fc *fc, int64_t group, int64_t n, int64_t block, int64_t blocks) {
  const uint8_t *bytes = fc->zero_points.data;
  const int64_t row = group * fc->n + n;
  if (fc->zp_type == RT_TYPE_NONE) return fc->code_type ? 0 : 1 << (fc->bits - 1);
  if (fc->zp_type != RT_TYPE_UINT8) return load_number(fc->zp_type, bytes, row * blocks + block);
  if (fc->block_size)
    return code_at(bytes + row * rt_ceil_div(blocks * fc->bits, 8), (uint64_t)block, fc->bits);
  return code_at(bytes + group * rt_ceil_div(fc->n * fc->bits, 8), (uint64_t)n, fc->bits);
}

static double scale(const rt_fc *fc, int64_t group, int64_t n, int64_t block, int64_t blocks) {
  if (!fc->scale_type) return 1;
  const int64_t row = fc->square_blocks
                          ? group * rt_ceil_div(fc->n, fc->block_size) + n / fc->block_size
                          : group * fc->n + n;
  return load_number(fc->scale_type, fc->scales.data, row * blocks + block);
}

void reference_fc(const rt_fc *fc, int64_t groups, int64_t group, const double *input,
                  double *output) {
  const int64_t size = fc->block_size ? fc->block_size : fc->k, blocks = rt_ceil_div(fc->k, size);
  const int64_t row_bytes = (int64_t)fc->weights.bytes / (groups * fc->n);
  const int32_t *block_index = fc->block_index.data;
  const int64_t run = block_index ? 1 : size; /* Columns that share a scale. */
  const double global = fc->global_scales.data ? ((const float *)fc->global_scales.data)[group] : 1;
  double values[256];
  for (int code = 0; code < 256; code++) values[code] = code_value(fc, (uint8_t)code);

  for (int64_t n = 0; n < fc->n; n++) {
    const int64_t row = group * fc->n + n;
    const uint8_t *codes = (const uint8_t *)fc->weights.data + row * row_bytes;
    output[n] = fc->bias.data ? load_number(fc->bias_type, fc->bias.data, row) : 0;
    for (int64_t i = 0; i * run < fc->k; i++) {
      const int64_t block = block_index ? block_index[i] : i, end = rt_min((i + 1) * run, fc->k);
      if (block < 0 || block >= blocks) {
        output[n] = NAN;
        break;
      }
      const double zero = zero_point(fc, group, n, block, blocks);
      double sum = 0;
      for (int64_t k = i * run; k < end; k++)
        sum += (values[code_at(codes, (uint64_t)k, fc->bits)] - zero) * input[k];
      output[n] += sum * scale(fc, group, n, block, blocks) * global;
    }
  }
}

/* Unlike fmin and fmax, these keep a NaN. */
static double at_most(double value, double limit) { return value > limit ? limit : value; }
static double at_least(double value, double limit) { return value < limit ? limit : value; }

static double activate(const rt_qmoe_args *args, double gate, double up) {
  switch (args->activation) {
  case RT_ACTIVATION_RELU:
    return at_least(gate, 0) * up;
  case RT_ACTIVATION_GELU:
    return gate / 2 * (1 + tanh(sqrt(2 / M_PI) * (gate + 0.044715 * gate * gate * gate))) * up;
  case RT_ACTIVATION_SILU:
    return gate / (1 + exp(-gate)) * up;
  case RT_ACTIVATION_IDENTITY:
    return gate * up;
  default:
    gate = at_most(gate, args->swiglu_limit);
    up = at_least(at_most(up, args->swiglu_limit), -args->swiglu_limit);
    return gate / (1 + exp(-args->activation_alpha * gate)) * (up + args->activation_beta);
  }
}

static void reference_expert(const layer *moe, int64_t expert, const double *input,
                             double *output) {
  const rt_qmoe_args args = layer_args(moe);
  const int64_t inter = moe->spec.inter;
  double *gates = allocate(3 * (size_t)inter * sizeof(double));
  double *ups = gates + inter, *hidden = ups + inter;
  for (int64_t i = 0; i < inter; i++) ups[i] = 1; /* Unless a fused FC1 or FC3 supplies them. */
  reference_fc(&moe->fc1, args.experts, expert, input, gates);
  if (args.fc3) reference_fc(args.fc3, args.experts, expert, input, ups);
  for (int64_t i = 0; i < inter; i++)
    hidden[i] = args.activation == RT_ACTIVATION_SWIGLU_INTERLEAVED
                    ? activate(&args, gates[2 * i], gates[2 * i + 1])
                    : activate(&args, gates[i], ups[i]);
  reference_fc(&moe->fc2, args.experts, expert, hidden, output);
  free(gates);
}

void reference_experts(const layer *moe, const void *input, const token_route *route,
                       double *output) {
  const int64_t hidden = moe->spec.hidden;
  double *token = allocate(2 * (size_t)hidden * sizeof(double)), *result = token + hidden;
  for (int64_t i = 0; i < hidden; i++) {
    token[i] = load_number(moe->spec.type, input, i);
    output[i] = 0;
  }
  for (int64_t slot = 0; slot < moe->spec.top_k; slot++) {
    reference_expert(moe, route->experts[slot], token, result);
    for (int64_t i = 0; i < hidden; i++) output[i] += route->weights[slot] * result[i];
  }
  free(token);
}

/* Ties go to the lower index, and NaN ranks last. */
static void choose_experts(const layer_spec *spec, const double *logits, int64_t *chosen) {
  bool taken[RT_MAX_EXPERTS] = {0};
  for (int64_t slot = 0; slot < spec->top_k; slot++) {
    int64_t best = 0;
    while (taken[best]) best++;
    for (int64_t other = best + 1; other < spec->experts; other++)
      if (!taken[other] && !isnan(logits[other]) && !(logits[other] <= logits[best])) best = other;
    chosen[slot] = best;
    taken[best] = true;
  }
}

/* Whether the softmax that weighs this slot's expert includes the other one. */
static bool is_rival(const layer_spec *spec, const double *logits, const int64_t *chosen,
                     int64_t slot, int64_t other) {
  const double own = logits[chosen[slot]];
  if (spec->sparse_mixer)
    return (slot == 0 || other != chosen[0]) &&
           own - logits[other] <= 0.02 * fmax(fabs(logits[other]), own);
  bool is_chosen = false;
  for (int64_t i = 0; i < spec->top_k; i++) is_chosen |= chosen[i] == other;
  return is_chosen || spec->unnormalized;
}

static void weigh_by_logits(const layer_spec *spec, const double *logits, token_route *route) {
  for (int64_t slot = 0; slot < spec->top_k; slot++) {
    double total = 0;
    for (int64_t other = 0; other < spec->experts; other++)
      if (is_rival(spec, logits, route->experts, slot, other))
        total += exp(logits[other] - logits[route->experts[slot]]);
    route->weights[slot] = logits[route->experts[slot]] == -INFINITY ? 0 : 1 / total;
  }
}

static void weigh_as_given(const layer_spec *spec, const void *given, token_route *route) {
  double total = 0;
  for (int64_t slot = 0; slot < spec->top_k; slot++) {
    route->weights[slot] = load_number(spec->router_weights_type, given, route->experts[slot]);
    total += route->weights[slot];
  }
  for (int64_t slot = 0; !spec->unnormalized && slot < spec->top_k; slot++)
    route->weights[slot] = total == 0 ? 0 : route->weights[slot] / total;
}

token_route reference_route(const layer *moe, const void *logits, const void *router_weights) {
  const layer_spec *spec = &moe->spec;
  double values[RT_MAX_EXPERTS] = {0};
  for (int64_t i = 0; i < spec->experts; i++) values[i] = load_number(spec->logit_type, logits, i);
  token_route route = {0};
  choose_experts(spec, values, route.experts);
  if (router_weights)
    weigh_as_given(spec, router_weights, &route);
  else
    weigh_by_logits(spec, values, &route);
  return route;
}

void reference_layer(const layer *moe, const void *input, const void *logits, double *output) {
  const token_route route = reference_route(moe, logits, NULL);
  reference_experts(moe, input, &route, output);
}
