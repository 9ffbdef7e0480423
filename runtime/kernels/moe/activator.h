/* The functions of an rt_activator. Comparisons let a NaN through, where fmin and fmax hide it. */
#ifndef RUNTIME_KERNELS_MOE_ACTIVATOR_H
#define RUNTIME_KERNELS_MOE_ACTIVATOR_H

#include "kernels/arch/arch.h"

RT_DEVICE float atMost(float value, float limit) { return value > limit ? limit : value; }
RT_DEVICE float atLeast(float value, float limit) { return value < limit ? limit : value; }

RT_DEVICE float timesSigmoid(float value, float slope) {
  return value * arch::reciprocal(1 + arch::powerOfTwo(-slope * 1.44269504F * value));
}

RT_DEVICE float gateOf(const rt_activator &constants, float sum) {
  const float value = atMost(sum, constants.limit);
  const float smooth = timesSigmoid(value, constants.alpha + constants.cubic * value * value);
  return constants.smooth ? smooth : atLeast(value, constants.floor);
}

RT_DEVICE float upOf(const rt_activator &constants, float sum) {
  return atLeast(atMost(sum, constants.limit), -constants.limit) + constants.beta;
}

RT_DEVICE float swiglu(const rt_activator &constants, float gate, float up) {
  return timesSigmoid(atMost(gate, constants.limit), constants.alpha) * upOf(constants, up);
}

#endif
