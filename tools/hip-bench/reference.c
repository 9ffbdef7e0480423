#include <math.h>
#include <stdlib.h>

#include "arithmetic.h"
#include "half.h"
#include "synthetic.h"

static int code_at(const uint8_t *bytes, int64_t index) {
  return bytes[index / 2] >> (index % 2 * 4) & 15;
}

static double half_at(rt_span tensor, int64_t index) {
  return rt_half_to_float(((const uint16_t *)tensor.data)[index]);
}

static double zero_point(const rt_fc *fc, int64_t group, int64_t n, int64_t block, int64_t blocks) {
  const uint8_t *bytes = fc->zero_points.data;
  const int64_t row = group * fc->n + n;
  if (fc->zp_type == RT_TYPE_NONE) return 8;
  if (fc->zp_type == RT_TYPE_FLOAT16) return half_at(fc->zero_points, row * blocks + block);
  if (fc->block_size) return code_at(bytes + row * rt_ceil_div(blocks, 2), block);
  return code_at(bytes + group * rt_ceil_div(fc->n, 2), n);
}

void reference_fc(const rt_fc *fc, int64_t groups, int64_t group, const double *input,
                  double *output) {
  const int64_t size = fc->block_size ? fc->block_size : fc->k, blocks = rt_ceil_div(fc->k, size);
  const int64_t row_bytes = (int64_t)fc->weights.bytes / (groups * fc->n);
  for (int64_t n = 0; n < fc->n; n++) {
    const int64_t row = group * fc->n + n;
    const uint8_t *codes = (const uint8_t *)fc->weights.data + row * row_bytes;
    output[n] = fc->bias.data ? half_at(fc->bias, row) : 0;
    for (int64_t block = 0; block < blocks; block++) {
      const double zero = zero_point(fc, group, n, block, blocks);
      const int64_t end = rt_min((block + 1) * size, fc->k);
      double sum = 0;
      for (int64_t k = block * size; k < end; k++) sum += (code_at(codes, k) - zero) * input[k];
      output[n] += sum * half_at(fc->scales, row * blocks + block);
    }
  }
}

static void reference_expert(const layer *moe, int64_t expert, const double *input,
                             double *output) {
  const rt_qmoe_args args = layer_args(moe);
  const int64_t inter = moe->spec.inter;
  double *projected = allocate(3 * (size_t)inter * sizeof(double)), *hidden = projected + 2 * inter;
  reference_fc(&moe->fc1, args.experts, expert, input, projected);
  for (int64_t i = 0; i < inter; i++) {
    const double limit = args.swiglu_limit;
    const double gate = fmin(projected[moe->spec.halves ? i : 2 * i], limit);
    const double up =
        fmax(fmin(projected[moe->spec.halves ? inter + i : 2 * i + 1], limit), -limit);
    hidden[i] = gate / (1 + exp(-args.activation_alpha * gate)) * (up + args.activation_beta);
  }
  reference_fc(&moe->fc2, args.experts, expert, hidden, output);
  free(projected);
}

bool is_chosen(const layer_spec *spec, const uint16_t *logits, int64_t expert) {
  const float own = rt_half_to_float(logits[expert]);
  int64_t better = 0;
  for (int64_t other = 0; other < spec->experts && better < spec->top_k; other++) {
    const float logit = rt_half_to_float(logits[other]);
    better += logit > own || (logit == own && other < expert);
  }
  return better < spec->top_k;
}

void reference_layer(const layer *moe, const uint16_t *input, const uint16_t *logits,
                     double *output) {
  const int64_t hidden = moe->spec.hidden;
  double *token = allocate(2 * (size_t)hidden * sizeof(double)), *result = token + hidden;
  for (int64_t i = 0; i < hidden; i++) {
    token[i] = rt_half_to_float(input[i]);
    output[i] = 0;
  }
  double total = 0;
  for (int64_t expert = 0; expert < moe->spec.experts; expert++) {
    const double weight = exp((double)rt_half_to_float(logits[expert]));
    const bool chosen = is_chosen(&moe->spec, logits, expert);
    if (chosen || moe->spec.unnormalized) total += weight;
    if (!chosen) continue;
    reference_expert(moe, expert, token, result);
    for (int64_t i = 0; i < hidden; i++) output[i] += weight * result[i];
  }
  for (int64_t i = 0; i < hidden; i++) output[i] /= total;
  free(token);
}

double row_error(const uint16_t *found, const double *expected, int64_t n) {
  double squared_error = 0, squared_norm = 0;
  for (int64_t i = 0; i < n; i++) {
    const double difference = rt_half_to_float(found[i]) - expected[i];
    squared_error += difference * difference;
    squared_norm += expected[i] * expected[i];
  }
  return isnan(squared_error) ? INFINITY : sqrt(squared_error / squared_norm);
}
