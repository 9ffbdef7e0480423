/* Turns a word of eight codes into four pairs of 16-bit floats, exactly. Pair i holds codes i and
 * i + 4, which is how masking leaves them. The true values are kShortfall times as large,
 * and times anything below twice kMostScale they still fit float16. Times kLeastScale they still
 * keep their digits. */
#ifndef RUNTIME_KERNELS_MATMUL_CODES_H
#define RUNTIME_KERNELS_MATMUL_CODES_H

#include "code_format.h"
#include "kernels/common/staging.h"

template <class Half>
constexpr Pair powerOfTwo(int exponent) {
  return (static_cast<uint32_t>(Half::kBias + exponent) << Half::kMantissaBits) * kTwice;
}
template <class Half, int kExponent>
constexpr Pair kPower = powerOfTwo<Half>(kExponent);

/* Its last place is 1, so OR-ing in a small number adds that. */
template <class Half>
constexpr Pair kCarrier = kPower<Half, Half::kMantissaBits>;

template <class Half>
class Int4Codes {
public:
  static constexpr float kShortfall = 1, kMostScale = 0x1p11F, kLeastScale = 0x1p-8F;

  Int4Codes() = default;
  RT_METHOD explicit Int4Codes(uint32_t zero)
      : origin((kSigns | kCarrier<Half>)+zero * kTwice),
        highOrigin((kSigns | kPower<Half, 6>)+zero * (16 * kTwice)) {}

  /* In float16 a byte's high code need not be shifted down. It adds 16 times itself to the
   * carrier's 1024, and a sixteenth of that sum is 64 + code. */
  RT_METHOD Words operator()(const Words *units, int word) const {
    const uint32_t codes = units->at[word];
    Words pairs;
    RT_UNROLL
    for (int i = 0; i < 4; i++) {
      if (i % 2 && Half::kMantissaBits >= 8)
        pairs.at[i] =
            Half::multiplyAdd(arch::andOr(codes >> (4 * i - 4), 0xF0 * kTwice, kCarrier<Half>),
                              kPower<Half, -4>, highOrigin);
      else
        pairs.at[i] =
            Half::add(arch::andOr(codes >> (4 * i), 0xF * kTwice, kCarrier<Half>), origin);
    }
    return pairs;
  }

private:
  Pair origin = 0, highOrigin = 0;
};

/* The two registers that hold a word of 8-bit codes. */
struct ByteWord {
  uint32_t first, second;

  RT_METHOD ByteWord(const Words *units, int word)
      : first(units[word / 2].at[word % 2 * 2]), second(units[word / 2].at[word % 2 * 2 + 1]) {}

  /* Pair i in the halves' low bytes, and pair i + 1 in their high bytes; i is 0 or 2. */
  RT_METHOD uint32_t twoPairs(int i) const {
    return i ? arch::highHalves(first, second) : arch::lowHalves(first, second);
  }
};

template <class Half>
class Int8Codes {
public:
  static constexpr float kShortfall = 1, kMostScale = 0x1p7F, kLeastScale = 0x1p-12F;

  Int8Codes() = default;
  RT_METHOD explicit Int8Codes(uint32_t zero)
      : origin(kWide ? (kSigns | kCarrier<Half>)+zero * kTwice
                     : Half::twice(128 - static_cast<float>(zero))) {}

  RT_METHOD Words operator()(const Words *units, int word) const {
    const ByteWord codes(units, word);
    Words pairs;
    RT_UNROLL
    for (int i = 0; i < 4; i += 2) {
      const uint32_t bytes = codes.twoPairs(i);
      if constexpr (kWide) {
        pairs.at[i] = arch::andOr(bytes, 0xFF * kTwice, kCarrier<Half>);
        pairs.at[i + 1] = arch::pickBytes<1, 5, 3, 5>(bytes, kCarrier<Half>);
      } else {
        pairs.at[i] = signedValues(bytes ^ 0x80808080);
        pairs.at[i + 1] = signedValues((bytes ^ 0x80808080) >> 8);
      }
    }
    RT_UNROLL
    for (Pair &pair : pairs.at) pair = Half::add(pair, origin);
    return pairs;
  }

private:
  static constexpr bool kWide = Half::kMantissaBits >= 8;
  Pair origin = 0;

  /* bfloat16's carrier, 128, takes seven bits. The eighth doubles the -128 that undoes it. */
  RT_DEVICE Pair signedValues(uint32_t bytes) {
    return Half::add(arch::andOr(bytes, 0x7F * kTwice, kCarrier<Half>),
                     arch::andOr(bytes, 0x80 * kTwice, kSigns | kCarrier<Half>));
  }
};

/* A small float's fields, moved into a Half's, give a value that is too small by the difference of
 * their biases. Subnormals stay subnormal, unless kRestored makes up the difference. */
template <class Half, int kCodeBias, bool kRestored>
struct Rebiased {
  static constexpr int kGap = Half::kBias - kCodeBias;
  static constexpr float kShortfall = 1 << (kRestored ? 0 : kGap);

  RT_DEVICE Words finish(Words pairs) {
    RT_UNROLL
    for (Pair &pair : pairs.at) pair = kRestored ? Half::multiply(pair, kPower<Half, kGap>) : pair;
    return pairs;
  }
};

template <class Half, bool kRestored>
struct E2m1Codes : Rebiased<Half, 1, kRestored> {
  static constexpr float kMostScale = 0x1p12F, kLeastScale = 0x1p-9F;

  E2m1Codes() = default;
  RT_METHOD explicit E2m1Codes(uint32_t) {}

  RT_METHOD Words operator()(const Words *units, int word) const {
    constexpr int kShift = Half::kMantissaBits - 1;
    constexpr Pair kFields = kSigns | (7U << kShift) * kTwice;
    const uint32_t codes = units->at[word];
    Words pairs;
    if constexpr (kShift > 8) {
      /* All fields lie in a half's high byte, so one selection serves four codes. */
      const uint32_t even = arch::select(0x80808080, codes << 4, codes << 1);
      const uint32_t odd = arch::select(0x80808080, codes, codes >> 3);
      pairs = {even << 8, odd << 8, even, odd};
    } else {
      /* A product makes two copies of a code: one for its sign and one for the rest. */
      constexpr uint32_t kCopies = 1 << 12 | 1 << kShift;
      RT_UNROLL
      for (int i = 0; i < 4; i++)
        pairs.at[i] =
            (codes >> (i / 2 * 8) & (0xF * kTwice) << (i % 2 * 4)) * (kCopies >> (i % 2 * 4));
    }
    RT_UNROLL
    for (Pair &pair : pairs.at) pair &= kFields;
    return this->finish(pairs);
  }
};

/* Where the hardware converts. With kInOrder, pair i holds codes 2i and 2i + 1. */
template <class Half, bool kInOrder>
struct ConvertedE2m1Codes {
  static constexpr float kShortfall = 1, kMostScale = 0x1p12F, kLeastScale = 0x1p-9F;

  ConvertedE2m1Codes() = default;
  RT_METHOD explicit ConvertedE2m1Codes(uint32_t) {}

  RT_METHOD Words operator()(const Words *units, int word) const {
    const uint32_t codes = units->at[word];
    const Words pairs = {arch::pairOfE2m1<Half, 0>(codes), arch::pairOfE2m1<Half, 1>(codes),
                         arch::pairOfE2m1<Half, 2>(codes), arch::pairOfE2m1<Half, 3>(codes)};
    return kInOrder ? pairs : pairedAsCodes(pairs);
  }
};

/* For dot products of bfloat16 without other arithmetic on it. Both bytes of a size are looked up.
 */
template <class Half>
struct LookedUpE2m1Codes {
  static constexpr float kShortfall = 1;

  RT_METHOD explicit LookedUpE2m1Codes(uint32_t) {}

  RT_METHOD Words operator()(const Words *units, int word) const {
    static_assert(Half::kBias == BFloat16::kBias, "the tables hold bfloat16");
    constexpr uint64_t kHighBytes = 0x404040403F3F3F00, kLowBytes = 0xC0804000C0800000;
    const uint32_t codes = units->at[word];
    Words pairs;
    RT_UNROLL
    for (int odd = 0; odd < 2; odd++) {
      const uint32_t sizes = codes >> (4 * odd) & 0x07070707;
      const uint32_t low = arch::lookUpBytes(kLowBytes, sizes);
      const uint32_t high =
          arch::andOr(codes << (4 - 4 * odd), 0x80808080, arch::lookUpBytes(kHighBytes, sizes));
      pairs.at[odd] = arch::pickBytes<0, 4, 2, 6>(low, high);
      pairs.at[odd + 2] = arch::pickBytes<1, 5, 3, 7>(low, high);
    }
    return pairs;
  }
};

template <class Half, bool kRestored>
struct E4m3Codes : Rebiased<Half, 7, kRestored> {
  static constexpr float kMostScale = 0x1p6F;
  static constexpr float kLeastScale = 0x1p-5F * Rebiased<Half, 7, kRestored>::kShortfall;

  E4m3Codes() = default;
  RT_METHOD explicit E4m3Codes(uint32_t) {}

  RT_METHOD Words operator()(const Words *units, int word) const {
    constexpr int kShift = 11 - Half::kMantissaBits;
    const ByteWord codes(units, word);
    Words pairs;
    RT_UNROLL
    for (int i = 0; i < 4; i++) {
      const uint32_t high = codes.twoPairs(i / 2 * 2) << (i % 2 ? 0 : 8);
      pairs.at[i] = arch::andOr(high >> kShift, (0x7F00 >> kShift) * kTwice, high & kSigns);
    }
    /* Only NaN's code carries out of its seven bits. Any one NaN spoils the sum as well as it. */
    constexpr uint32_t kSizes = 0x7F7F7F7F, kOnes = 0x01010101;
    if ((((codes.first & kSizes) + kOnes) | ((codes.second & kSizes) + kOnes)) & ~kSizes)
      pairs.at[0] = Half::kNan;
    return this->finish(pairs);
  }
};

/* Where the hardware converts to float16. */
struct ConvertedE4m3Codes {
  static constexpr float kShortfall = 1, kMostScale = 0x1p6F, kLeastScale = 0x1p-5F;

  ConvertedE4m3Codes() = default;
  RT_METHOD explicit ConvertedE4m3Codes(uint32_t) {}

  RT_METHOD Words operator()(const Words *units, int word) const {
    const ByteWord codes(units, word);
    const uint32_t low = arch::pickBytes<0, 4, 1, 5>(codes.first, codes.second);
    const uint32_t high = arch::pickBytes<2, 6, 3, 7>(codes.first, codes.second);
    return {arch::halvesOfE4m3(low), arch::halvesOfE4m3(low >> 16), arch::halvesOfE4m3(high),
            arch::halvesOfE4m3(high >> 16)};
  }
};

/* kNoSubnormals is for values that go to a product which may read those as zero. */
template <class Format, bool kNoSubnormals>
struct CodesFor {
  using Half = typename Format::Exact;
  static constexpr bool kFloat16 = Half::kBias == Float16::kBias;
  static constexpr bool kRestored = kNoSubnormals || !kFloat16;
  using Integer = arch::Either<Format::kBits == 4, Int4Codes<Half>, Int8Codes<Half>>;
  using Float8 =
      arch::Either<kFloat16 && arch::kConvertsE4m3, ConvertedE4m3Codes, E4m3Codes<Half, kRestored>>;
  using Float4 = arch::Either<arch::kConvertsE2m1, ConvertedE2m1Codes<Half, false>,
                              E2m1Codes<Half, kRestored>>;
  using Float = arch::Either<Format::kBits == 4, Float4, Float8>;
  using Type = arch::Either<Format::kIntegers, Integer, Float>;
};

/* Dot products take codes unscaled, and activations in whichever order suits. */
template <class Format>
struct DotCodesFor {
  static constexpr bool kFloat4 = Format::kCodeType == RT_TYPE_FLOAT4E2M1;
  static constexpr bool kInOrder = kFloat4 && arch::kConvertsE2m1;
  static constexpr bool kBFloat16 = kFloat4 && Format::kBFloat16 && arch::kDotsBFloat16;
  using Half = arch::Either<kBFloat16, BFloat16, typename Format::Exact>;
  using Masked = typename CodesFor<Format, !arch::kKeepsSubnormals>::Type;
  using Type = arch::Either<kInOrder, ConvertedE2m1Codes<Half, true>,
                            arch::Either<kBFloat16, LookedUpE2m1Codes<Half>, Masked>>;
};

#endif
