/* Functions of a line of elements along one axis. A workgroup takes a line. */
#ifndef RUNTIME_KERNELS_POINTWISE_AXIS_H
#define RUNTIME_KERNELS_POINTWISE_AXIS_H

#include "kernels/common/workgroup.h"

/* Each thread takes a stretch of the line, and starts from the sum of those before it. */
template <class Sum>
RT_DEVICE void sumAlongLine(const rt_axis_args &job, const Grid &grid, int64_t first) {
  constexpr bool kIsFloat = sizeof(Sum) == sizeof(float);
  const int64_t each = (static_cast<uint32_t>(job.length) + grid.threads - 1U) / grid.threads;
  const auto walk = [&](Sum sum, bool stores) RT_LAMBDA {
    for (int64_t i = arch::thread() * each; i < least((arch::thread() + 1) * each, job.length);
         i++) {
      const int64_t at = first + (job.reverse ? job.length - 1 - i : i) * job.inner;
      const rt_number term = rt_load_number(job.input, job.type, at);
      const Sum after =
          sum + (kIsFloat ? static_cast<Sum>(term.real) : static_cast<Sum>(term.whole));
      const Sum shown = job.exclusive ? sum : after;
      if (stores)
        rt_store_number(job.output, job.type, at,
                        {static_cast<float>(shown), kIsFloat ? 0 : static_cast<int64_t>(shown)});
      sum = after;
    }
    return sum;
  };
  Sum through = walk(0, false);
  RT_UNROLL
  for (int distance = 1; distance < arch::kLanes; distance *= 2) {
    const Sum earlier = shuffleWords(through, most(arch::lane() - distance, 0));
    if (arch::lane() >= distance) through += earlier;
  }
  auto *waves = reinterpret_cast<Sum *>(arch::lds());
  const int wave = arch::thread() / arch::kLanes;
  arch::barrier();
  if (arch::lane() == arch::kLanes - 1) waves[wave] = through;
  arch::barrier();
  const Sum neighbor = shuffleWords(through, most(arch::lane() - 1, 0));
  Sum before = arch::lane() ? neighbor : 0;
  for (int i = 0; i < wave; i++) before += waves[i];
  walk(before, true);
}

RT_DEVICE void alongLine(const rt_axis_args &job, const Grid &grid, int64_t line) {
  int64_t outer = line;
  const int64_t inner = rt_take_remainder(&outer, job.inner),
                first = outer * job.length * job.inner + inner;
  const auto forEach = [&](auto visit) RT_LAMBDA {
    RT_UNROLL_4
    for (int64_t i = arch::thread(); i < job.length; i += grid.threads)
      visit(Elements(job.input, job.type, first + i * job.inner), first + i * job.inner);
  };
  const auto reduce = [&](auto neutral, auto combine, auto term) RT_LAMBDA {
    auto result = neutral;
    forEach([&](const Elements &element, int64_t)
                RT_LAMBDA { result = combine(term(element), result); });
    return reduceWorkgroup(grid, result, neutral, combine);
  };
  const auto value = [](const Elements &element) RT_LAMBDA { return element.load(); };

  const auto scaleBy = [&](float factor, auto term) RT_LAMBDA {
    forEach([&](const Elements &element, int64_t at)
                RT_LAMBDA { Elements(job.output, job.type, at).store(0, term(element) * factor); });
  };
  const Elements result(job.output, job.type, line);
  const bool isMax = job.function == RT_AXIS_MAX, squares = job.function == RT_AXIS_L2_NORMALIZE;

  if (job.function == RT_AXIS_SOFTMAX) {
    const float top = reduce(-infinity(), Most(), value);
    const auto power = [&](const Elements &element)
                           RT_LAMBDA { return arch::exponential(element.load() - top); };
    scaleBy(arch::reciprocal(reduce(0.F, Add(), power)), power);
  } else if (job.function == RT_AXIS_RUNNING_SUM) {
    if (rt_is_float(job.type))
      sumAlongLine<float>(job, grid, first);
    else
      sumAlongLine<uint64_t>(job, grid, first);
  } else if (squares || job.function == RT_AXIS_L1_NORMALIZE) {
    const float sum = reduce(0.F, Add(), [&](const Elements &element) RT_LAMBDA {
      return squares ? element.load() * element.load() : magnitude(element.load());
    });
    scaleBy(sum == 0 ? 0 : squares ? arch::reciprocalRoot(sum) : 1 / sum, value);
  } else if (rt_is_float(job.type)) {
    const float total = reduce(
        isMax ? -infinity() : 0.F,
        [&](float a, float b)
            RT_LAMBDA { return isMax ? rt_map_floats(RT_MAP_Max, a, b, 0) : a + b; },
        value);
    if (arch::thread() == 0) result.store(0, total);
  } else {
    const int64_t total = reduce(
        isMax ? rt_lowest_integer(job.type) : 0,
        [&](int64_t a, int64_t b) RT_LAMBDA { return isMax ? most(a, b) : WRAPPED(a, +, b); },
        [](const Elements &element) RT_LAMBDA { return element.loadInteger(); });
    if (arch::thread() == 0) result.storeInteger(total);
  }
}

RT_DEVICE void along_axis(const rt_axis_args &job, const Grid &grid) {
  for (int64_t line = arch::groupX(); line < job.outer * job.inner; line += grid.groups)
    alongLine(job, grid, line);
}

#endif
