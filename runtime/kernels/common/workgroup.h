/* What the operators' kernels share: the grid, reductions, runs of elements and faults. */
#ifndef RUNTIME_KERNELS_COMMON_WORKGROUP_H
#define RUNTIME_KERNELS_COMMON_WORKGROUP_H

#include "elements.h"

#define RT_HAS_ELEMENTARY_FUNCTIONS
using arch::exponential;
using arch::reciprocal;
RT_DEVICE float logarithm(float value) { return arch::logarithmOfTwo(value) * 0.693147181F; }
#define RT_HAS_LIST_LOADS
RT_DEVICE int32_t loadListed(const int32_t *entry) { return arch::loadBeforeAwait(entry); }

#include "tables/op_launch.h"

RT_DEVICE float infinity() { return __builtin_huge_valf(); }

/* Before this, a kernel may read nothing that the previous one writes, and write nothing. The next
 * one is admitted only now: any sooner, its workgroups would crowd onto the few idle units. */
RT_DEVICE void takeTurn() {
  arch::awaitPreviousKernel();
  arch::admitNextKernel();
}

/* A grid may be too small for its job, so a thread or a wave takes every so-manyth item. */
struct Grid : rt_grid {
  RT_METHOD int64_t firstThread() const {
    return int64_t{arch::groupX()} * threads + arch::thread();
  }
  RT_METHOD int64_t allThreads() const { return int64_t{groups} * threads; }
  RT_METHOD int64_t firstWave() const { return int64_t{arch::groupX()} * waves() + arch::wave(); }
  RT_METHOD int64_t allWaves() const { return int64_t{groups} * waves(); }
  RT_METHOD int waves() const { return threads / arch::kLanes; }
};

struct Add {
  template <class T>
  RT_METHOD T operator()(T a, T b) const {
    return a + b;
  }
};

struct Most {
  template <class T>
  RT_METHOD T operator()(T a, T b) const {
    return most(a, b);
  }
};

template <class T>
RT_DEVICE T shuffleWords(T value, int fromLane) {
  struct Parts {
    uint32_t at[sizeof(T) / 4];
  };
  auto parts = arch::bitCast<Parts>(value);
  RT_UNROLL
  for (uint32_t &part : parts.at) part = arch::shuffle(part, fromLane);
  return arch::bitCast<T>(parts);
}

template <class T, class Combine>
RT_DEVICE T reduceLanes(T value, Combine combine) {
  RT_UNROLL
  for (int distance = 1; distance < arch::kLanes; distance *= 2)
    value = combine(value, shuffleWords(value, arch::lane() ^ distance));
  return value;
}

/* Every thread gets the result. */
template <class T, class Combine>
RT_DEVICE T reduceWorkgroup(const Grid &grid, T value, T neutral, Combine combine) {
  auto *shared = reinterpret_cast<T *>(arch::lds());
  value = reduceLanes(value, combine);
  if (grid.waves() == 1) return value;
  arch::barrier();
  if (arch::lane() == 0) shared[arch::thread() / arch::kLanes] = value;
  arch::barrier();
  return reduceLanes(arch::lane() < grid.waves() ? shared[arch::lane()] : neutral, combine);
}

RT_DEVICE int sizeOf(int32_t type) {
  if (type == RT_TYPE_FLOAT16 || type == RT_TYPE_BFLOAT16) return 2;
  return type == RT_TYPE_INT64 ? 8 : type == RT_TYPE_FLOAT32 || type == RT_TYPE_INT32 ? 4 : 1;
}

/* A tensor from some element on. */
struct Elements {
  char *bytes;
  int32_t type;

  RT_METHOD Elements(const void *tensor, int32_t type, int64_t first = 0)
      : bytes(static_cast<char *>(const_cast<void *>(tensor)) + first * sizeOf(type)), type(type) {}

  RT_METHOD Elements from(int64_t first) const { return {bytes, type, first}; }
  RT_METHOD float load(uint32_t i = 0) const { return loadFloat(bytes, i, type); }
  RT_METHOD void store(uint32_t i, float value) const { storeFloat(bytes, i, type, value); }

  RT_METHOD int64_t loadInteger() const { return rt_load_integer(bytes, type, 0); }
  RT_METHOD void storeInteger(int64_t value) const { rt_store_integer(bytes, type, 0, value); }

  RT_METHOD Words unit() const { return *reinterpret_cast<const Words *>(bytes); }
  RT_METHOD bool isUnit(int64_t count) const {
    return count >= RT_RUN && sizeOf(type) == 2 &&
           reinterpret_cast<uintptr_t>(bytes) % sizeof(Words) == 0;
  }
};

/* A few neighboring floats, of which only the first count exist. The rest are read as zeros. */
struct Run {
  float at[RT_RUN];

  RT_DEVICE Run of(const Words &unit, int32_t type) {
    Run run;
    RT_UNROLL
    for (int i = 0; i < RT_RUN; i++) run.at[i] = floatOf(unit.at[i / 2] >> (i % 2 * 16), type);
    return run;
  }

  RT_DEVICE Run load(const Elements &from, int64_t count) {
    if (from.isUnit(count)) return of(from.unit(), from.type);
    Run run;
    uint32_t bits[RT_RUN];
    RT_UNROLL
    for (int i = 0; i < RT_RUN; i++) bits[i] = i < count ? loadBits(from.bytes, i, from.type) : 0;
    RT_UNROLL
    for (int i = 0; i < RT_RUN; i++) run.at[i] = floatOf(bits[i], from.type);
    return run;
  }

  RT_METHOD Words unit(int32_t type) const {
    Words words;
    RT_UNROLL
    for (int i = 0; i < RT_RUN; i += 2)
      words.at[i / 2] = arch::lowHalves(sixteenBitsOf(at[i], type), sixteenBitsOf(at[i + 1], type));
    return words;
  }

  RT_METHOD void store(const Elements &to, int64_t count) const {
    if (to.isUnit(count)) {
      *reinterpret_cast<Words *>(to.bytes) = unit(to.type);
      return;
    }
    RT_UNROLL
    for (int i = 0; i < RT_RUN; i++)
      if (i < count) to.store(i, at[i]);
  }

  RT_METHOD void addTimes(float factor, const Run &other) {
    RT_UNROLL
    for (int i = 0; i < RT_RUN; i++) at[i] += factor * other.at[i];
  }

  RT_METHOD void add(const Run &other) {
    RT_UNROLL
    for (int i = 0; i < RT_RUN; i++) at[i] += other.at[i];
  }
};

template <class Half>
constexpr int32_t kTypeOf = Half::kBias == Float16::kBias ? RT_TYPE_FLOAT16 : RT_TYPE_BFLOAT16;

template <class Half>
RT_DEVICE Run widened(const Words &unit) {
  return Run::of(unit, kTypeOf<Half>);
}

template <class Half>
RT_DEVICE Words narrowed(const Run &run) {
  return run.unit(kTypeOf<Half>);
}

/* Stores a unit each of two neighboring lines into LDS, transposed: eight pairs, a pitch apart. */
RT_DEVICE void storeTransposed(char *firstPair, int pitch, const Words &even, const Words &odd) {
  RT_UNROLL
  for (int i = 0; i < RT_RUN; i++)
    *reinterpret_cast<Pair *>(firstPair + i * pitch) =
        i % 2 ? arch::highHalves(even.at[i / 2], odd.at[i / 2])
              : arch::lowHalves(even.at[i / 2], odd.at[i / 2]);
}

/* The thread that claims the record fills it in. */
RT_DEVICE void raiseFault(rt_fault *fault, int32_t kind, const char *name, int64_t found,
                          int64_t limit) {
  if (!arch::claim(&fault->kind, kind)) return;
  fault->name = name;
  fault->found = found;
  fault->limit = limit;
}

#endif
