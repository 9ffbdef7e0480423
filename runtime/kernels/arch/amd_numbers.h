/* Arithmetic on AMD. There is none on pairs of bfloat16, so codes always decode to float16. */
#ifndef RUNTIME_KERNELS_ARCH_AMD_NUMBERS_H
#define RUNTIME_KERNELS_ARCH_AMD_NUMBERS_H

#include "amd_wave.h"

namespace arch {

constexpr bool kPairsOfBFloat16 = false, kConvertsE4m3 = false;
/* Products may keep float16 subnormals or read them as zero. Only gfx90a's behavior is documented.
 */
constexpr bool kKeepsSubnormals = false;
constexpr bool kFlushesSubnormals =
#define TARGET(chip, family, wave, lds, registers, flushes, ...)                                   \
  ((flushes) && __builtin_strcmp(#chip, __amdgcn_processor__) == 0) ||
#include "tables/targets.def"
    false;
__device__ Pair halvesOfE4m3(uint32_t codes); /* Named only in code that is left out here. */

/* Bytes 0 to 3 are the first operand's. */
template <int k0, int k1, int k2, int k3>
RT_DEVICE uint32_t pickBytes(uint32_t a, uint32_t b) {
  return __builtin_amdgcn_perm(b, a, k0 | k1 << 8 | k2 << 16 | k3 << 24);
}
RT_DEVICE Pair lowHalves(Pair a, Pair b) { return pickBytes<0, 1, 4, 5>(a, b); }
RT_DEVICE Pair highHalves(Pair a, Pair b) { return pickBytes<2, 3, 6, 7>(a, b); }
/* In a vector register, of which the compiler knows nothing. */
template <class T>
RT_DEVICE T opaque(T value) {
#ifdef __AMDGCN__
  asm("" : "+v"(value));
#endif
  return value;
}

/* CDNA has one instruction for this, but not for two literal constants. */
RT_DEVICE uint32_t andOr(uint32_t value, uint32_t mask, uint32_t set) {
  return (value & mask) | (kLanes == 64 ? opaque(set) : set);
}
/* The bits of a where the mask has ones, and else those of b. */
RT_DEVICE uint32_t select(uint32_t mask, uint32_t a, uint32_t b) { return b ^ (mask & (a ^ b)); }

RT_DEVICE float powerOfTwo(float value) { return __builtin_exp2f(value); }
RT_DEVICE float logarithmOfTwo(float value) { return __builtin_log2f(value); }
RT_DEVICE float exponential(float value) { return powerOfTwo(value * 1.44269504F); }
RT_DEVICE float reciprocalRoot(float value) { return 1 / __builtin_sqrtf(value); }
RT_DEVICE float reciprocal(float value) { return __builtin_amdgcn_rcpf(value); }
/* A NaN gives the lower bound. */
RT_DEVICE float clamp(float value, float low, float high) {
  return __builtin_fminf(__builtin_fmaxf(value, low), high);
}

using Half2 = Vector<_Float16, 2>;

struct Float16 : Float16Fields {
  RT_DEVICE float toFloat(uint32_t bits) { return bitCast<_Float16>(static_cast<uint16_t>(bits)); }
  RT_DEVICE uint16_t from(float value) { return bitCast<uint16_t>(static_cast<_Float16>(value)); }
  RT_DEVICE Pair pair(float low, float high) { return lowHalves(from(low), from(high)); }
  RT_DEVICE Pair twice(float value) { return pair(value, value); }
  RT_DEVICE Pair add(Pair a, Pair b) {
    return bitCast<Pair, Half2>(bitCast<Half2>(a) + bitCast<Half2>(b));
  }
  RT_DEVICE Pair multiply(Pair a, Pair b) {
    return bitCast<Pair, Half2>(bitCast<Half2>(a) * bitCast<Half2>(b));
  }
  RT_DEVICE Pair multiplyAdd(Pair a, Pair b, Pair c) {
    return bitCast<Pair, Half2>(bitCast<Half2>(a) * bitCast<Half2>(b) + bitCast<Half2>(c));
  }
};

struct BFloat16 : BFloat16Fields {
  RT_DEVICE uint16_t from(float value) {
    const auto bits = bitCast<uint32_t>(value);
    return value == value ? (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 : kNan;
  }
  /* Ties round away from zero. A NaN must have no low bits, or it could carry into the sign. */
  RT_DEVICE Pair pairOfQuiet(float low, float high) {
    return highHalves(bitCast<uint32_t>(low) + 0x8000, bitCast<uint32_t>(high) + 0x8000);
  }
};

/* In each lane, the float32 dot products of two float16 weight rows with the same activations. */
template <class Activation>
struct Dot {
  float sums[2] = {};

  RT_DEVICE bool carriesActivations(int) { return true; }

  RT_METHOD void add(const Words &first, const Words &second, const Words &activations) {
    RT_UNROLL
    for (int i = 0; i < 4; i++) {
      sums[0] = addPair(first.at[i], activations.at[i], sums[0]);
      sums[1] = addPair(second.at[i], activations.at[i], sums[1]);
    }
  }

  RT_METHOD float sum(int row) const { return sums[row]; }

private:
  RT_DEVICE float addPair(Pair weights, Pair activations, float sum) {
    const auto halves = bitCast<Half2>(weights);
    const auto others = bitCast<Half2>(activations);
    if constexpr (Activation::kBias != Float16::kBias) {
      sum = __builtin_fmaf(halves.x, bitCast<float>(activations << 16), sum);
      return __builtin_fmaf(halves.y, bitCast<float>(activations & 0xFFFF0000), sum);
    } else if constexpr (kFlushesSubnormals) {
      /* Opaque, or the compiler would make a dot instruction of the two after all. */
      sum = opaque(__builtin_fmaf(halves.x, others.x, sum));
      return opaque(__builtin_fmaf(halves.y, others.y, sum));
    } else {
      return __builtin_amdgcn_fdot2(halves, others, sum, false);
    }
  }
};

} // namespace arch

#endif
