/* One wave picks one token's experts. */
#ifndef RUNTIME_KERNELS_ROUTING_H
#define RUNTIME_KERNELS_ROUTING_H

#include "arch/arch.h"

static_assert(RT_MAX_TOP_K <= arch::kLanes, "each slot has a lane");

/* Lane i holds slot i. */
struct Choice {
  int expert;
  float mix;
};

/* A key orders as its logit does, with NaN last and ties to the lower expert. No two are equal, so
 * the chosen experts are always distinct; none is 0, which marks an expert that does not exist. */
RT_DEVICE uint32_t keyOf(uint32_t logit, uint32_t expert) {
  const uint32_t size = logit & 0x7FFF;
  const uint32_t rank = size > 0x7C00 ? 1 : logit > 0x7FFF ? 0x8000 - size : 0x8000 + size;
  return rank << 16 | (0xFFFF - expert);
}

RT_DEVICE int expertOf(uint32_t key) { return static_cast<int>(0xFFFF - (key & 0xFFFF)); }

RT_DEVICE float logitOf(uint32_t key) {
  const uint32_t rank = key >> 16;
  return arch::toFloat(rank >= 0x8000 ? rank - 0x8000 : 0x10000 - rank);
}

template <int kKeys, bool kAwaited>
RT_DEVICE Choice chooseAmong(const rt_routing &routing, int token, int slots, bool wantsMix) {
  const uint16_t *logits = routing.logits + static_cast<size_t>(token) * routing.experts;
  const int lane = arch::lane();
  uint32_t keys[kKeys];
  RT_UNROLL
  for (int i = 0; i < kKeys; i++) {
    const int expert = i * arch::kLanes + lane;
    const uint16_t *logit = logits + (expert < routing.experts ? expert : 0);
    const uint32_t key = keyOf(kAwaited ? *logit : arch::loadBeforeAwait(logit), expert);
    keys[i] = expert < routing.experts ? key : 0;
  }

  /* Subtracting the last pick wraps around, which puts the keys just below it on top. */
  uint32_t pick = 0, own = 0;
  for (int slot = 0; slot < slots; slot++) {
    uint32_t best = 0;
    RT_UNROLL
    for (const uint32_t key : keys) best = key - pick > best ? key - pick : best;
    pick += arch::waveMax(best);
    if (lane == slot) own = pick;
  }
  if (!wantsMix) return {expertOf(own), 0};

  const float top = logitOf(arch::broadcast(own, 0));
  const float weight = lane < slots ? arch::exponential(logitOf(own) - top) : 0;
  float share = weight;
  if (!routing.normalize) {
    share = 0;
    RT_UNROLL
    for (const uint32_t key : keys) share += key ? arch::exponential(logitOf(key) - top) : 0;
  }
  return {expertOf(own), weight * arch::reciprocal(arch::waveSum(share))};
}

/* The first few slots; the mix needs them all. Without kAwaited, the previous kernel may still run.
 */
template <bool kAwaited>
RT_DEVICE Choice choose(const rt_routing &routing, int token, int slots, bool wantsMix) {
  constexpr int kLanes = arch::kLanes;
  if (routing.experts <= kLanes) return chooseAmong<1, kAwaited>(routing, token, slots, wantsMix);
  if (routing.experts <= 128)
    return chooseAmong<128 / kLanes, kAwaited>(routing, token, slots, wantsMix);
  if (routing.experts <= 256)
    return chooseAmong<256 / kLanes, kAwaited>(routing, token, slots, wantsMix);
  return chooseAmong<RT_MAX_EXPERTS / kLanes, kAwaited>(routing, token, slots, wantsMix);
}

/* Returns the expert of this lane's slot, or -1 past the last. */
RT_DEVICE int routeToken(const rt_group_job &job, int token) {
  const int slots = job.routing.top_k;
  const Choice choice = choose<true>(job.routing, token, slots, true);
  if (arch::lane() >= slots) return -1;
  job.chosen[token * slots + arch::lane()] = choice.expert;
  job.mix[token * slots + arch::lane()] = choice.mix;
  return choice.expert;
}

#endif
