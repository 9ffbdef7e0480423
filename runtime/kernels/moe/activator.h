/* The functions of an rt_activator. Comparisons let a NaN through, where fmin and fmax hide it. */
#ifndef RUNTIME_KERNELS_MOE_ACTIVATOR_H
#define RUNTIME_KERNELS_MOE_ACTIVATOR_H

#include "kernels/arch/arch.h"

RT_DEVICE float atMost(float value, float limit) { return value > limit ? limit : value; }
RT_DEVICE float atLeast(float value, float limit) { return value < limit ? limit : value; }

RT_DEVICE float smoothGateOf(const rt_activator &constants, float sum) {
  const float value = atMost(sum, constants.before);
  const float slope = constants.alpha + constants.cubic * value * value;
  return atMost(value * arch::reciprocal(1 + arch::powerOfTwo(-slope * 1.44269504F * value)),
                constants.after);
}

RT_DEVICE float gateOf(const rt_activator &constants, float sum) {
  const float smooth = smoothGateOf(constants, sum), floored = atLeast(sum, constants.floor);
  return constants.smooth ? smooth : floored * (constants.squares ? floored : 1);
}

RT_DEVICE float upOf(const rt_activator &constants, float sum) {
  return atLeast(atMost(sum, constants.limit), -constants.limit) + constants.beta;
}

RT_DEVICE float swiglu(const rt_activator &constants, float gate, float up) {
  return smoothGateOf(constants, gate) * upOf(constants, up);
}

#endif
