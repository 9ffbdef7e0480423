/* Chooses a token's experts, and weighs them. */
#include "cpu_device.h"

#include <stdbool.h>

#include "base/arithmetic.h"
#include "base/floats.h"
#include "onnx-to-hip/limits.h"

/* NaN ranks below everything. */
static bool outranks(float a, float b) { return a > b || (isnan(b) && !isnan(a)); }

/* An expert passes only those that rank strictly lower, so a tie keeps index order. */
static void choose_experts(const float *logits, int32_t experts, int32_t top_k, int32_t *chosen) {
  for (int32_t expert = 0; expert < experts; expert++) {
    int32_t slot = rt_min(expert, top_k);
    for (; slot > 0 && outranks(logits[expert], logits[chosen[slot - 1]]); slot--)
      if (slot < top_k) chosen[slot] = chosen[slot - 1];
    if (slot < top_k) chosen[slot] = expert;
  }
}

static void weigh_by_softmax(const rt_routing *routing, const float *logits, const int32_t *chosen,
                             float *mix) {
  const float best = logits[chosen[0]];
  float total = 0;
  for (int32_t i = 0; i < (routing->normalize ? routing->top_k : routing->experts); i++)
    total += expf(logits[routing->normalize ? chosen[i] : i] - best);
  for (int32_t slot = 0; slot < routing->top_k; slot++)
    mix[slot] = expf(logits[chosen[slot]] - best) / total;
}

/* Each winner then leaves the field, so this changes the logits. */
static void weigh_by_sparse_mixer(const rt_routing *routing, float *logits, const int32_t *chosen,
                                  float *mix) {
  for (int32_t slot = 0; slot < routing->top_k; slot++) {
    const double top = logits[chosen[slot]];
    double total = 0;
    for (int32_t i = 0; i < routing->experts; i++)
      if (top - logits[i] <= RT_MIXER_BAND * fmax(fabsf(logits[i]), top))
        total += exp(logits[i] - top);
    mix[slot] = top == -INFINITY ? 0 : (float)(1 / total);
    logits[chosen[slot]] = -INFINITY;
  }
}

/* Weights of both signs may cancel, hence the double. */
static void weigh_as_given(const rt_routing *routing, int64_t token, const int32_t *chosen,
                           float *mix) {
  double total = routing->epsilon;
  for (int32_t slot = 0; slot < routing->top_k; slot++) {
    mix[slot] = rt_load_float(routing->weights, routing->weight_type,
                              token * routing->experts + chosen[slot]);
    total += mix[slot];
  }
  for (int32_t slot = 0; routing->normalize && slot < routing->top_k; slot++)
    mix[slot] = total == 0 ? 0 : (float)(mix[slot] / total);
}

void rt_cpu_route(const rt_routing *routing, int64_t token, int32_t *chosen, float *mix) {
  float logits[RT_MAX_EXPERTS];
  for (int32_t i = 0; i < routing->experts; i++)
    logits[i] = rt_load_float(routing->logits, routing->logit_type, token * routing->experts + i);
  choose_experts(logits, routing->experts, routing->top_k, chosen);
  if (routing->weights)
    weigh_as_given(routing, token, chosen, mix);
  else if (routing->sparse_mixer)
    weigh_by_sparse_mixer(routing, logits, chosen, mix);
  else
    weigh_by_softmax(routing, logits, chosen, mix);
}
