/* Single elements of a type that is known only at run time. */
#ifndef RUNTIME_KERNELS_COMMON_ELEMENTS_H
#define RUNTIME_KERNELS_COMMON_ELEMENTS_H

#include "kernels/arch/arch.h"

using arch::BFloat16;
using arch::Float16;
using arch::Pair;
using arch::Words;

constexpr Pair kTwice = 0x00010001, kSigns = 0x8000 * kTwice;

template <class T>
RT_DEVICE T least(T a, T b) {
  return a < b ? a : b;
}

template <class T>
RT_DEVICE T most(T a, T b) {
  return a > b ? a : b;
}

RT_DEVICE float magnitude(float value) { return __builtin_fabsf(value); }
RT_DEVICE float notANumber() { return arch::bitCast<float>(0x7FC00000); }

/* ---- float16, bfloat16 and float32. Loading is apart from converting, which has to wait. ---- */

RT_DEVICE uint32_t loadBits(const void *array, uint32_t index, int32_t type) {
  return type == RT_TYPE_FLOAT32 ? static_cast<const uint32_t *>(array)[index]
                                 : static_cast<const uint16_t *>(array)[index];
}

/* Ignores the bits above the element. */
RT_DEVICE float floatOf(uint32_t bits, int32_t type) {
  const float wide = arch::bitCast<float>(bits << (type == RT_TYPE_BFLOAT16 ? 16 : 0));
  return type == RT_TYPE_FLOAT16 ? Float16::toFloat(bits) : wide;
}

RT_DEVICE float loadFloat(const void *array, uint32_t index, int32_t type) {
  return floatOf(loadBits(array, index, type), type);
}

RT_DEVICE uint16_t sixteenBitsOf(float value, int32_t type) {
  return type == RT_TYPE_FLOAT16 ? Float16::from(value) : BFloat16::from(value);
}

RT_DEVICE void storeFloat(void *array, uint32_t index, int32_t type, float value) {
  if (type == RT_TYPE_FLOAT32)
    static_cast<float *>(array)[index] = value;
  else
    static_cast<uint16_t *>(array)[index] = sixteenBitsOf(value, type);
}

/* A rank orders as its float does, with NaN last. None is 0. */
RT_DEVICE uint32_t rankOf(uint32_t bits, uint32_t sign, uint32_t infinity) {
  const uint32_t size = bits & (sign - 1);
  return size > infinity ? 1 : bits >= sign ? sign - size : sign + size;
}

/* ---- The small floats ---- */

/* Code 0 is the subnormal 2^-127. Code 255 lands on infinity, which times zero is NaN. */
RT_DEVICE float fromE8m0(uint32_t code) {
  const float power = arch::bitCast<float>(most(code << 23, 1U << 22));
  return power * 0 + power;
}

/* Takes the low byte. In float16's fields, a code is 2^8 too small. */
RT_DEVICE float fromE4m3(uint32_t code) {
  if constexpr (arch::kConvertsE4m3) return Float16::toFloat(arch::halvesOfE4m3(code));
  const float value = Float16::toFloat((code & 0x80) << 8 | (code & 0x7F) << 7) * 0x1p8F;
  return (code & 0x7F) == 0x7F ? notANumber() : value;
}

RT_DEVICE float fromE2m1(uint32_t code) {
  return Float16::toFloat((code & 8) << 12 | (code & 7) << 9) * 0x1p14F;
}

#endif
