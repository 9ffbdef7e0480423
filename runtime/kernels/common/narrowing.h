/* Bringing activations of any size into float16: they are divided by a power of two, their gain,
 * by which the float32 sums are multiplied afterwards. */
#ifndef RUNTIME_KERNELS_COMMON_NARROWING_H
#define RUNTIME_KERNELS_COMMON_NARROWING_H

#include "elements.h"

constexpr float kMostFloat16 = 65504;
/* h, and any other leveled row, holds this times its values over its gain. That centers the usual
 * sizes of h in float16, so that few rows need a gain other than 1. */
constexpr float kLevelLift = 0x1p8F;
/* In a row that reaches this, float16's subnormals are fine enough for all other values. */
constexpr float kAmple = 0x1p-5F;
/* In place of a row's gain: FC1 has stored an infinity. Stale memory that looks so costs only time.
 */
constexpr uint32_t kOverflowMark = 0x7FC0F16F;

RT_DEVICE bool isSubnormalFloat16(float value) { return value != 0 && magnitude(value) < 0x1p-14F; }

struct Gain {
  float value, inverse;

  /* Puts the wave's largest magnitude at 2^14 or above, where rounding cannot reach infinity. */
  RT_DEVICE Gain within(float ownLargest) {
    const uint32_t exponent = arch::waveMax(arch::bitCast<uint32_t>(ownLargest)) >> 23;
    const uint32_t gain = most(exponent, 15U) - 14;
    return {arch::bitCast<float>(gain << 23), arch::bitCast<float>((254 - gain) << 23)};
  }
};

struct alignas(16) EightFloats {
  float at[8];

  /* Leaves out NaNs. */
  RT_METHOD float largest() const {
    float size = 0;
    RT_UNROLL
    for (const float value : at) size = __builtin_fmaxf(size, magnitude(value));
    return size;
  }

  RT_METHOD Pair narrowed(int low, int high, Gain gain) const {
    return Float16::pair(at[low] * gain.inverse, at[high] * gain.inverse);
  }
};

#endif
