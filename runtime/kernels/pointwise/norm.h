/* A workgroup normalizes a row. Each thread keeps its first run in registers, and loads any others
 * again for each pass. */
#ifndef RUNTIME_KERNELS_POINTWISE_NORM_H
#define RUNTIME_KERNELS_POINTWISE_NORM_H

#include "kernels/common/workgroup.h"

RT_DEVICE void normalizeRow(const rt_norm_args &job, const Grid &grid, int64_t row) {
  const int64_t width = job.width, own = int64_t{arch::thread()} * RT_RUN;
  int64_t repeats = row;
  const int64_t skipRow = job.skip ? rt_take_remainder(&repeats, job.skip_rows) : 0;
  const auto sumAt = [&](int64_t column) RT_LAMBDA {
    Run sum = Run::load({job.input, job.type, row * width + column}, width - column);
    if (job.skip)
      sum.add(Run::load({job.skip, job.type, skipRow * width + column}, width - column));
    if (job.bias) sum.add(Run::load({job.bias, job.type, column}, width - column));
    return sum;
  };
  const auto gainAt = [&](int64_t column) RT_LAMBDA {
    return job.gain ? Run::load({job.gain, job.gain_type, column}, width - column)
                    : Run{{1, 1, 1, 1, 1, 1, 1, 1}};
  };
  const auto gateAt = [&](int64_t column) RT_LAMBDA {
    return Run::load({job.gate, job.type, row * width + column}, width - column);
  };
  const Run firstGate = job.gate && own < width ? gateAt(own) : Run{};
  const Run firstGain = own < width ? gainAt(own) : Run{};
  const Run first = own < width ? sumAt(own) : Run{};
  const auto forEachRun = [&](auto visit) RT_LAMBDA {
    RT_NO_UNROLL
    for (int64_t column = own; column < width; column += int64_t{grid.threads} * RT_RUN)
      visit(column, column == own ? first : sumAt(column));
  };
  const auto meanOf = [&](auto term) RT_LAMBDA {
    float total = 0;
    forEachRun([&](int64_t column, const Run &run) RT_LAMBDA {
      RT_UNROLL
      for (int i = 0; i < RT_RUN; i++) total += column + i < width ? term(run.at[i]) : 0;
    });
    return reduceWorkgroup(grid, total, 0.F, Add()) / static_cast<float>(width);
  };

  const float mean = job.centered ? meanOf([](float value) RT_LAMBDA { return value; }) : 0;
  const float variance =
      meanOf([&](float value) RT_LAMBDA { return (value - mean) * (value - mean); });
  const float factor = arch::reciprocalRoot(variance + job.epsilon);
  if (job.means && own == 0) static_cast<float *>(job.means)[row] = mean;
  if (job.inverse_deviations && own == 0)
    static_cast<float *>(job.inverse_deviations)[row] = factor;
  forEachRun([&](int64_t column, Run run) RT_LAMBDA {
    if (job.sum) run.store({job.sum, job.type, row * width + column}, width - column);
    const Run gain = column == own ? firstGain : gainAt(column);
    RT_UNROLL
    for (int i = 0; i < RT_RUN; i++) run.at[i] = (run.at[i] - mean) * factor * gain.at[i];
    if (job.shift) run.add(Run::load({job.shift, job.gain_type, column}, width - column));
    if (job.gate) {
      const Run gate = column == own ? firstGate : gateAt(column);
      RT_UNROLL
      for (int i = 0; i < RT_RUN; i++)
        run.at[i] *= rt_sigmoid(gate.at[i]) * (job.gates_by_sigmoid ? 1 : gate.at[i]);
    }
    run.store({job.output, job.type, row * width + column}, width - column);
  });
}

RT_DEVICE void norm(const rt_norm_args &job, const Grid &grid) {
  for (int64_t row = arch::groupX(); row < job.rows; row += grid.groups)
    normalizeRow(job, grid, row);
}

#endif
