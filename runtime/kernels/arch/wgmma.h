/* Hopper's asynchronous matrix instruction. Four waves issue it together, each with 16 rows of
 * weights in the registers that mma.sync would use, and it reads the tokens from LDS itself. */
#ifndef RUNTIME_KERNELS_ARCH_WGMMA_H
#define RUNTIME_KERNELS_ARCH_WGMMA_H

#include "nvidia_numbers.h"

namespace arch::wgmma {

RT_DEVICE void fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
RT_DEVICE void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int kGroups>
RT_DEVICE void awaitAllBut() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kGroups) : "memory");
}

/* Keeps the compiler from moving a use of these registers across a fence or an await. */
RT_DEVICE void pin(Words &words) {
  asm volatile("" : "+r"(words.at[0]), "+r"(words.at[1]), "+r"(words.at[2]), "+r"(words.at[3]));
}
RT_DEVICE void pin(float (&sums)[4]) {
  asm volatile("" : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]));
}

/* A matrix descriptor counts in 16 bytes: the start, then the distance between sets of 8 tokens. */
RT_DEVICE uint64_t describe(const char *step, int offset) {
  constexpr uint64_t kSwizzle128 = uint64_t{1} << 62,
                     kStride = uint64_t{kEightTokensBytes / 16} << 32;
  return kSwizzle128 | kStride | (((ldsAddress(step) & 0x3FFFF) >> 4) + (offset >> 4));
}

// clang-format off
#define RT_SUMS_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define RT_SUMS_32 RT_SUMS_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define RT_SUMS_48 RT_SUMS_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define RT_SUMS_64 RT_SUMS_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define RT_SUMS_80 RT_SUMS_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define RT_SUMS_96 RT_SUMS_80 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define RT_SUMS_112 RT_SUMS_96 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define RT_SUMS_128 RT_SUMS_112 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define RT_SUMS_144 RT_SUMS_128 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define RT_SUMS_160 RT_SUMS_144 ", %72, %73, %74, %75, %76, %77, %78, %79"
#define RT_SUMS_176 RT_SUMS_160 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define RT_SUMS_192 RT_SUMS_176 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define RT_BIND(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define RT_BIND_16 RT_BIND(0), RT_BIND(1)
#define RT_BIND_32 RT_BIND_16, RT_BIND(2), RT_BIND(3)
#define RT_BIND_48 RT_BIND_32, RT_BIND(4), RT_BIND(5)
#define RT_BIND_64 RT_BIND_48, RT_BIND(6), RT_BIND(7)
#define RT_BIND_80 RT_BIND_64, RT_BIND(8), RT_BIND(9)
#define RT_BIND_96 RT_BIND_80, RT_BIND(10), RT_BIND(11)
#define RT_BIND_112 RT_BIND_96, RT_BIND(12), RT_BIND(13)
#define RT_BIND_128 RT_BIND_112, RT_BIND(14), RT_BIND(15)
#define RT_BIND_144 RT_BIND_128, RT_BIND(16), RT_BIND(17)
#define RT_BIND_160 RT_BIND_144, RT_BIND(18), RT_BIND(19)
#define RT_BIND_176 RT_BIND_160, RT_BIND(20), RT_BIND(21)
#define RT_BIND_192 RT_BIND_176, RT_BIND(22), RT_BIND(23)
#define RT_WGMMA_OF(types, count, operands)                                                        \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #count "k16.f32" types                          \
               " {" RT_SUMS_##count "}, " operands ", 1, 1, 1, 0;"                                 \
               : RT_BIND_##count                                                                   \
               : "r"(rows[0].at[pair]), "r"(rows[1].at[pair]),                                     \
                 "r"(rows[0].at[pair + 1]), "r"(rows[1].at[pair + 1]), "l"(tokens))
#define RT_WGMMA(count, operands)                                                                  \
  if constexpr (kTokens == count) { RT_FOR_HALF(Half, RT_WGMMA_OF, count, operands); }

template <class Half, int kTokens, int kCapacity>
RT_DEVICE void multiply(float (&sums)[kCapacity][4], const Words (&rows)[2], int pair,
                        uint64_t tokens) {
  static_assert(kTokens % 16 == 0 && kTokens <= 192, "this shape is not spelled out");
  RT_WGMMA(16, "{%8, %9, %10, %11}, %12")
  RT_WGMMA(32, "{%16, %17, %18, %19}, %20")
  RT_WGMMA(48, "{%24, %25, %26, %27}, %28")
  RT_WGMMA(64, "{%32, %33, %34, %35}, %36")
  RT_WGMMA(80, "{%40, %41, %42, %43}, %44")
  RT_WGMMA(96, "{%48, %49, %50, %51}, %52")
  RT_WGMMA(112, "{%56, %57, %58, %59}, %60")
  RT_WGMMA(128, "{%64, %65, %66, %67}, %68")
  RT_WGMMA(144, "{%72, %73, %74, %75}, %76")
  RT_WGMMA(160, "{%80, %81, %82, %83}, %84")
  RT_WGMMA(176, "{%88, %89, %90, %91}, %92")
  RT_WGMMA(192, "{%96, %97, %98, %99}, %100")
}
// clang-format on

} // namespace arch::wgmma

#endif
