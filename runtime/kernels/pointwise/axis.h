/* Functions of a line of elements along one axis. A workgroup takes a line. */
#ifndef RUNTIME_KERNELS_POINTWISE_AXIS_H
#define RUNTIME_KERNELS_POINTWISE_AXIS_H

#include "kernels/common/workgroup.h"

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

  if (job.function == RT_AXIS_SOFTMAX) {
    const float top = reduce(-infinity(), Most(), value);
    const auto power = [&](const Elements &element)
                           RT_LAMBDA { return arch::exponential(element.load() - top); };
    const float factor = arch::reciprocal(reduce(0.F, Add(), power));
    forEach([&](const Elements &element, int64_t at) RT_LAMBDA {
      Elements(job.output, job.type, at).store(0, power(element) * factor);
    });
  } else if (rt_is_integer(job.type)) {
    const uint64_t sum = reduce(uint64_t{0}, Add(), [](const Elements &element) RT_LAMBDA {
      return static_cast<uint64_t>(element.loadInteger());
    });
    if (arch::thread() == 0)
      Elements(job.output, job.type, line).storeInteger(static_cast<int64_t>(sum));
  } else {
    const float sum = reduce(0.F, Add(), value);
    if (arch::thread() == 0) Elements(job.output, job.type, line).store(0, sum);
  }
}

RT_DEVICE void along_axis(const rt_axis_args &job, const Grid &grid) {
  for (int64_t line = arch::groupX(); line < job.outer * job.inner; line += grid.groups)
    alongLine(job, grid, line);
}

RT_DEVICE void best(const rt_best_job &job, const Grid &grid) {
  const uint32_t width = job.width;
  for (int64_t row = arch::groupX(); row < job.rows; row += grid.groups) {
    float top = notANumber();
    uint32_t index = 0;
    RT_UNROLL_4
    for (uint32_t column = arch::thread() * RT_RUN; column < width;
         column += grid.threads * RT_RUN) {
      const Run run = Run::load({job.values, job.type, row * job.width + column}, width - column);
      RT_UNROLL
      for (int i = 0; i < RT_RUN; i++) {
        const float value = run.at[i];
        if (column + i >= width || !(value > top || (top != top && value == value))) continue;
        top = value;
        index = column + i;
      }
    }
    /* A key orders as its value does, and then by the lower index. */
    const uint64_t rank = rankOf(arch::bitCast<uint32_t>(top), 0x80000000, 0x7F800000);
    const uint64_t key = reduceWorkgroup(grid, rank << 32 | ~index, uint64_t{0}, Most());
    const bool onlyNans = key >> 32 == rankOf(0x7FC00000, 0x80000000, 0x7F800000);
    if (arch::thread() == 0)
      job.indices[row] = onlyNans ? -1 : int64_t{~static_cast<uint32_t>(key)};
  }
}

#endif
