/* Elementwise functions. A thread takes a run along the innermost axis. */
#ifndef RUNTIME_KERNELS_POINTWISE_MAP_H
#define RUNTIME_KERNELS_POINTWISE_MAP_H

#include "kernels/common/workgroup.h"

template <class T>
RT_DEVICE T arithmetic(int32_t function, T a, T b) {
  if (function == RT_MAP_ADD) return a + b;
  if (function == RT_MAP_SUB) return a - b;
  return function == RT_MAP_MUL ? a * b : a;
}

RT_DEVICE float mapFloats(int32_t function, float a, float b, float c) {
  if (function == RT_MAP_SIGMOID) return arch::reciprocal(1 + arch::exponential(-a));
  return function == RT_MAP_GATED_ADD ? a + b * c : arithmetic(function, a, b);
}

/* Truncates and saturates. */
RT_DEVICE int64_t integerOf(float value, int32_t type) {
  const int64_t highest = type == RT_TYPE_INT64 ? INT64_MAX : INT32_MAX;
  const float bound = type == RT_TYPE_INT64 ? 0x1p63F : 0x1p31F;
  if (magnitude(value) < bound) return static_cast<int64_t>(value);
  return value > 0 ? highest : value < 0 ? -highest - 1 : 0;
}

RT_DEVICE void mapWithIntegers(const rt_map_job &job, const Elements &a, const Elements &b,
                               const Elements &to) {
  if (!isInteger(a.type)) return to.storeInteger(integerOf(a.load(), to.type));
  if (!isInteger(to.type)) return to.store(0, static_cast<float>(a.loadInteger()));
  /* Unsigned, so that it wraps. */
  to.storeInteger(static_cast<int64_t>(
      arithmetic<uint64_t>(job.function, a.loadInteger(), job.inputs[1] ? b.loadInteger() : 0)));
}

RT_DEVICE void mapRun(const rt_map_job &job, int64_t width, int64_t row, int64_t column) {
  const Elements output(job.output, job.output_type, row * width + column);
  int64_t offsets[RT_MAP_INPUTS] = {}, steps[RT_MAP_INPUTS] = {};
  RT_UNROLL
  for (int axis = RT_MAX_RANK - 1; axis >= 0; axis--) {
    if (axis >= job.rank) continue;
    const bool innermost = axis == job.rank - 1;
    const int64_t index = innermost ? column : takeRemainder(row, job.sizes[axis]);
    RT_UNROLL
    for (int i = 0; i < RT_MAP_INPUTS; i++) {
      offsets[i] += index * job.strides[i][axis];
      if (innermost) steps[i] = job.strides[i][axis];
    }
  }
  const auto input = [&](int i, int64_t at) RT_LAMBDA {
    return Elements(job.inputs[i], job.input_type, offsets[i] + at * steps[i]);
  };

  const int64_t count = least<int64_t>(RT_RUN, width - column);
  if (isInteger(job.input_type) || isInteger(job.output_type)) {
    RT_NO_UNROLL
    for (int i = 0; i < count; i++) mapWithIntegers(job, input(0, i), input(1, i), output.from(i));
    return;
  }
  Run runs[RT_MAP_INPUTS] = {};
  RT_UNROLL
  for (int i = 0; i < RT_MAP_INPUTS; i++) {
    if (!job.inputs[i]) continue;
    runs[i] = Run::load(input(i, 0), steps[i] ? count : 1);
    RT_UNROLL
    for (float &value : runs[i].at) value = steps[i] ? value : runs[i].at[0];
  }
  RT_UNROLL
  for (int i = 0; i < RT_RUN; i++)
    runs[0].at[i] = mapFloats(job.function, runs[0].at[i], runs[1].at[i], runs[2].at[i]);
  runs[0].store(output, count);
}

RT_DEVICE void map(const rt_map_job &job, const Grid &grid) {
  int64_t width = 1;
  RT_UNROLL
  for (int axis = 0; axis < RT_MAX_RANK; axis++) width = axis < job.rank ? job.sizes[axis] : width;
  const int64_t runs = (width + RT_RUN - 1) / RT_RUN;
  for (int64_t item = grid.firstThread();; item += grid.allThreads()) {
    int64_t row = item;
    const int64_t column = takeRemainder(row, runs) * RT_RUN;
    if (row * width >= job.count) return;
    mapRun(job, width, row, column);
  }
}

RT_DEVICE void fill(const rt_fill_job &job, const Grid &) {
  RT_UNROLL
  for (int i = 0; i < RT_MAX_RANK; i++)
    if (arch::thread() == 0 && i < job.count)
      Elements(job.output, job.type, i).storeInteger(job.values[i]);
}

#endif
