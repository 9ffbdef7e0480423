/* The AMD builtins that the kernels use, for the host. Lane layouts are written as AMD's ISA
 * documents give them, and share nothing with runtime/arch/. */
#ifndef SIM_BUILTINS_H
#define SIM_BUILTINS_H

#include <string.h>

#include "machine.h"

namespace sim {

#ifdef __GFX9__
constexpr int kLanes = 64;
#else
constexpr int kLanes = 32;
#endif

#ifdef __gfx90a__
constexpr bool kFlushes = true;
#else
constexpr bool kFlushes = false;
#endif

template <class Element, int kCount>
using Vector = Element __attribute__((ext_vector_type(kCount)));

inline int lane() { return static_cast<int>(sim_thread() % kLanes); }

/* One value from every lane of the wave. */
template <class T>
class Gathered {
public:
  Gathered(const char *instruction, const T &own)
      : slots(static_cast<const char *>(sim_exchange(instruction, &own, sizeof own))) {
    static_assert(sizeof own <= SIM_SLOT_BYTES);
  }
  const T &operator[](int lane) const {
    if (lane < 0 || lane >= kLanes) sim_fault("no such lane");
    return *reinterpret_cast<const T *>(slots + static_cast<ptrdiff_t>(lane) * SIM_SLOT_BYTES);
  }

private:
  const char *slots;
};

inline int readFirstLane(int value) { return Gathered("v_readfirstlane", value)[0]; }

inline int readLane(int value, int source) {
  const Gathered all("v_readlane", Vector<int, 2>{value, source});
  if (all[0].y != source) sim_fault("v_readlane needs the same source in every lane");
  return all[source].x;
}

inline int bpermute(int address, int value) {
  return Gathered("ds_bpermute", value)[address / 4 % kLanes];
}

inline uint64_t ballot(bool holds) {
  const Gathered all("ballot", holds);
  uint64_t mask = 0;
  for (int i = 0; i < kLanes; i++) mask |= uint64_t{all[i]} << i;
  return mask;
}

/* RDNA2 takes one register from each of eight lanes in turn, for which one exchange is enough. */
inline int rowShare(int value, int source) {
  static constexpr char kName[] = "row_share";
  const void *slots = source ? sim_repeat_exchange(kName, value) : nullptr;
  if (!slots) slots = sim_exchange(kName, &value, sizeof value);
  const ptrdiff_t from = lane() / 16 * 16 + source;
  return *reinterpret_cast<const int *>(static_cast<const char *>(slots) + from * SIM_SLOT_BYTES);
}

inline int dpp(int old, int value, int pattern, int rowMask, int bankMask) {
  if (bankMask != 0xF) sim_fault("DPP's bank mask is not simulated");
  if (pattern >> 4 == 0x15 && kLanes == 32 && rowMask == 0xF) return rowShare(value, pattern % 16);
  const Gathered all("v_mov_b32_dpp", value);
  if (!(rowMask >> lane() / 16 & 1)) return old;
  if (pattern >> 4 == 0x12) return all[lane() / 16 * 16 + (lane() + 16 - pattern % 16) % 16];
  if (pattern < 0x100) return all[lane() / 4 * 4 + (pattern >> (lane() % 4 * 2) & 3)];
  if (pattern == 0x140) return all[lane() / 16 * 16 + 15 - lane() % 16];
  if (pattern == 0x141) return all[lane() / 8 * 8 + 7 - lane() % 8];
  sim_fault("this DPP pattern is not simulated");
}

inline uint32_t permuteBytes(uint32_t high, uint32_t low, uint32_t selectors) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (int i = 0; i < 32; i += 8) {
    const uint32_t selector = selectors >> i & 0xFF;
    if (selector > 7) sim_fault("this byte selector is not simulated");
    result |= static_cast<uint32_t>(bytes >> (selector * 8) & 0xFF) << i;
  }
  return result;
}

/* As the products read it. gfx90a flushes subnormals. */
inline float operand(_Float16 half) {
  const auto value = static_cast<float>(half);
  return kFlushes && __builtin_fabsf(value) < 0x1p-14F ? 0 : value;
}

inline float dot2(Vector<_Float16, 2> a, Vector<_Float16, 2> b, float sum) {
  return operand(a.x) * operand(b.x) + operand(a.y) * operand(b.y) + sum;
}

template <int kCount>
void widen(Vector<_Float16, kCount> halves, Vector<float, kCount> &floats) {
  floats = __builtin_convertvector(halves, Vector<float, kCount>);
  if constexpr (kFlushes) floats = __builtin_elementwise_abs(floats) < 0x1p-14F ? 0 : floats;
}

template <int kCount>
void widen(Vector<float, kCount> given, Vector<float, kCount> &floats) {
  floats = given;
}

/* The builtins take bfloat16 as short. */
template <int kCount>
void widen(Vector<short, kCount> bits, Vector<float, kCount> &floats) {
  floats = __builtin_bit_cast(Vector<float, kCount>,
                              __builtin_convertvector(bits, Vector<uint32_t, kCount>) << 16);
}

inline float dot2(Vector<short, 2> a, Vector<short, 2> b, float sum) {
  Vector<float, 2> left, right;
  widen<2>(a, left);
  widen<2>(b, right);
  return left.x * right.x + left.y * right.y + sum;
}

/* A sign above the exponent and the mantissa, as the OCP's formats have them. */
inline float smallFloat(uint32_t code, int exponentBits, int mantissaBits) {
  const int ones = 1 << mantissaBits, mantissa = static_cast<int>(code) & (ones - 1);
  const int exponent = static_cast<int>(code >> mantissaBits) & ((1 << exponentBits) - 1);
  if (exponentBits == 4 && (code & 0x7F) == 0x7F) return __builtin_nanf("");
  const int bias = (1 << (exponentBits - 1)) - 1;
  const float size = __builtin_ldexpf(static_cast<float>(exponent ? ones + mantissa : 2 * mantissa),
                                      exponent - bias - mantissaBits);
  return code >> (exponentBits + mantissaBits) & 1 ? -size : size;
}

/* The chosen pair of codes, the lower first. */
inline Vector<float, 2> convertPair(uint32_t codes, float scale, int pair, int exponentBits,
                                    int mantissaBits) {
  if (scale != 1) sim_fault("only a scale of 1 is simulated");
  const int bits = 1 + exponentBits + mantissaBits;
  return {smallFloat(codes >> (2 * pair * bits), exponentBits, mantissaBits),
          smallFloat(codes >> ((2 * pair + 1) * bits), exponentBits, mantissaBits)};
}

inline Vector<_Float16, 2> asHalves(Vector<float, 2> pair) {
  return __builtin_convertvector(pair, Vector<_Float16, 2>);
}

inline Vector<uint16_t, 2> asBFloat16(Vector<float, 2> pair) {
  return __builtin_convertvector(__builtin_bit_cast(Vector<uint32_t, 2>, pair) >> 16,
                                 Vector<uint16_t, 2>);
}

template <int kCount>
float sumOf(const Vector<float, kCount> &values) {
  if constexpr (kCount <= 2)
    return kCount == 2 ? values[0] + values[kCount - 1] : values[0];
  else
    return sumOf<kCount / 2>(values.lo + values.hi);
}

/* D = A B + C. Lane l holds row l % 16 of A and column l % 16 of B and D. A and B give an element
 * the same k, so a row meets a column lane group by lane group, whatever that k is. */
template <class Element, int kOperands, int kResults, class RowOf>
Vector<float, kResults> matrix(const char *instruction, Vector<Element, kOperands> a,
                               Vector<Element, kOperands> b, Vector<float, kResults> c,
                               RowOf rowOf) {
  using Floats = Vector<float, kOperands>;
  struct Operands {
    Floats a, b;
  };
  Operands own;
  widen<kOperands>(a, own.a);
  widen<kOperands>(b, own.b);
  const Gathered all(instruction, own);
  constexpr bool kDuplicated = kOperands == 16;
  if (kDuplicated && memcmp(&all[lane()], &all[lane() ^ 16], sizeof(Operands)) != 0) // NOLINT
    sim_fault("both halves of the wave must hold the same operands");
  const int ownLane = lane();
  float sums[kResults];
  for (int element = 0; element < kResults; element++) {
    Floats products = {};
    for (int group = 0; group < (kDuplicated ? 16 : kLanes); group += 16)
      products += all[group + rowOf(ownLane, element)].a * all[group + ownLane % 16].b;
    sums[element] = sumOf<kOperands>(products);
  }
  return c + __builtin_bit_cast(Vector<float, kResults>, sums);
}

inline int gfx11Row(int lane, int element) { return 2 * element + lane / 16; }
inline int gfx12Row(int lane, int element) { return 8 * (lane / 16) + element; }
inline int gfx9Row(int lane, int element) { return 4 * (lane / 16) + element; }

} // namespace sim

// NOLINTBEGIN(bugprone-reserved-identifier): these stand in for the compiler's own names
#define __device__
#define __global__
#define __shared__
#define amdgpu_flat_work_group_size(least, most)
#define always_inline        /* Inlining every unrolled loop would take the sanitizers minutes. */
#define rt_lds (*ldsArray()) /* Turns the declaration of LDS into that of a function. */

#define __builtin_amdgcn_workitem_id_x sim_thread
#define __builtin_amdgcn_workgroup_id_x sim_group_x
#define __builtin_amdgcn_workgroup_id_y sim_group_y
#define __builtin_amdgcn_s_barrier sim_barrier
#define __builtin_amdgcn_wave_barrier() sim::Gathered("wave_barrier", 0)
#define __builtin_amdgcn_fence(...)
#define __builtin_amdgcn_sched_barrier(mask)
#define __builtin_amdgcn_readfirstlane sim::readFirstLane
#define __builtin_amdgcn_readlane sim::readLane
#define __builtin_amdgcn_ds_bpermute sim::bpermute
#define __builtin_amdgcn_update_dpp(old, value, pattern, rows, banks, zeroFill)                    \
  sim::dpp(old, value, pattern, rows, banks)
#define __builtin_amdgcn_uicmp(a, b, notEqual) sim::ballot((a) != (b) && (notEqual) == 33)
#define __builtin_amdgcn_perm sim::permuteBytes
#define __builtin_amdgcn_fdot2(a, b, sum, clamp) sim::dot2(a, b, sum)
#define __builtin_amdgcn_fdot2_f32_bf16(a, b, sum, clamp) sim::dot2(a, b, sum)
#define __builtin_amdgcn_rcpf(value) (1 / (value))

/* As on hardware, each family has only its own matrix instruction. */
#if defined(__GFX11__)
#define SIM_MATRIX(Element, a, b, c) sim::matrix<Element, 16, 8>("v_wmma", a, b, c, sim::gfx11Row)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(...) SIM_MATRIX(_Float16, __VA_ARGS__)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(...) SIM_MATRIX(short, __VA_ARGS__)
#elif defined(__GFX12__)
#define SIM_MATRIX(Element, a, b, c) sim::matrix<Element, 8, 8>("v_wmma", a, b, c, sim::gfx12Row)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(...) SIM_MATRIX(_Float16, __VA_ARGS__)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(...) SIM_MATRIX(short, __VA_ARGS__)
#elif defined(__gfx950__)
#define SIM_SHORTS(count, value) __builtin_bit_cast(sim::Vector<short, count>, value)
#define __builtin_amdgcn_mfma_f32_16x16x32_f16(a, b, c, ...)                                       \
  sim::matrix<_Float16, 8, 4>("v_mfma", a, b, c, sim::gfx9Row)
#define __builtin_amdgcn_mfma_f32_16x16x32_bf16(a, b, c, ...)                                      \
  sim::matrix<short, 8, 4>("v_mfma", SIM_SHORTS(8, a), SIM_SHORTS(8, b), c, sim::gfx9Row)
#define __builtin_amdgcn_mfma_f32_16x16x4f32(a, b, c, ...)                                         \
  sim::matrix<float, 1, 4>("v_mfma_f32", a, b, c, sim::gfx9Row)
#define __builtin_amdgcn_cvt_scalef32_pk_f16_fp4(...)                                              \
  sim::asHalves(sim::convertPair(__VA_ARGS__, 2, 1))
#define __builtin_amdgcn_cvt_scalef32_pk_bf16_fp4(...)                                             \
  sim::asBFloat16(sim::convertPair(__VA_ARGS__, 2, 1))
#define __builtin_amdgcn_cvt_scalef32_pk_f16_fp8(...)                                              \
  sim::asHalves(sim::convertPair(__VA_ARGS__, 4, 3))
#elif defined(__GFX9__)
#define SIM_MATRIX(Element, a, b, c, ...)                                                          \
  sim::matrix<Element, 4, 4>("v_mfma", a, b, c, sim::gfx9Row)
#define __builtin_amdgcn_mfma_f32_16x16x4f32(a, b, c, ...)                                         \
  sim::matrix<float, 1, 4>("v_mfma_f32", a, b, c, sim::gfx9Row)
#define __builtin_amdgcn_mfma_f32_16x16x16f16(...) SIM_MATRIX(_Float16, __VA_ARGS__)
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(...) SIM_MATRIX(short, __VA_ARGS__)
#endif
// NOLINTEND(bugprone-reserved-identifier)

#endif
