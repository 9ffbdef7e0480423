/* Chains of elementwise functions. A thread takes a run along the innermost axis. */
#ifndef RUNTIME_KERNELS_POINTWISE_MAP_H
#define RUNTIME_KERNELS_POINTWISE_MAP_H

#include "kernels/common/workgroup.h"

RT_DEVICE float rounded(float value, int32_t type) {
  return type == RT_TYPE_FLOAT32 ? value : floatOf(sixteenBitsOf(value, type), type);
}

/* Where a run starts, along each axis. */
struct MapPlace {
  uint32_t indices[RT_MAX_RANK] = {};

  RT_METHOD MapPlace(const rt_map_job &job, int64_t row, int64_t column) {
    RT_UNROLL
    for (int axis = RT_MAX_RANK - 1; axis >= 0; axis--)
      if (axis < job.rank)
        indices[axis] = axis == job.rank - 1 ? column : rt_take_remainder(&row, job.sizes[axis]);
  }

  RT_METHOD Elements in(const rt_map_job &job, int tensor, int32_t type) const {
    int64_t offset = 0;
    RT_UNROLL
    for (int axis = 0; axis < RT_MAX_RANK; axis++)
      offset += indices[axis] * job.strides[tensor][axis];
    return {job.inputs[tensor], type, offset};
  }
};

template <rt_map_function kFunction>
RT_DEVICE Run apply(const Run (&x)[RT_MAP_INPUTS]) {
  Run y;
  RT_UNROLL
  for (int i = 0; i < RT_RUN; i++)
    y.at[i] = rt_map_floats(kFunction, x[0].at[i], x[1].at[i], x[2].at[i]);
  return y;
}

RT_DEVICE void mapFloats(const rt_map_job &job, const MapPlace &place, int64_t count,
                         const Elements &to) {
  Run values = {};
  RT_NO_UNROLL
  for (int step = 0; step < job.stage_count; step++) {
    const rt_map_stage &stage = job.stages[step];
    Run x[RT_MAP_INPUTS] = {values, values, values};
    RT_UNROLL
    for (int i = 0; i < RT_MAP_INPUTS; i++) {
      const int tensor = stage.tensors[i];
      if (tensor < 0) continue;
      const bool repeats = !job.strides[tensor][job.rank - 1];
      x[i] = Run::load(place.in(job, tensor, stage.input_type), repeats ? 1 : count);
      RT_UNROLL
      for (float &value : x[i].at) value = repeats ? x[i].at[0] : value;
    }
    switch (static_cast<rt_map_function>(stage.function)) {
#define ELEMENTWISE(Name, ...)                                                                     \
  case RT_MAP_##Name:                                                                              \
    values = apply<RT_MAP_##Name>(x);                                                              \
    break;
#include "tables/elementwise.def"
    case RT_MAP_NONE:
      break;
    }
    RT_UNROLL
    for (float &value : values.at) value = rounded(value, stage.output_type);
  }
  values.store(to, count);
}

RT_DEVICE void map(const rt_map_job &job, const Grid &grid) {
  const int64_t width = job.sizes[job.rank - 1], runs = (width + RT_RUN - 1) / RT_RUN;
  for (int64_t item = grid.firstThread();; item += grid.allThreads()) {
    int64_t row = item;
    const int64_t column = rt_take_remainder(&row, runs) * RT_RUN;
    if (row * width >= job.count) return;
    const MapPlace place(job, row, column);
    const Elements output(job.output, job.output_type, row * width + column);
    const int64_t count = least<int64_t>(RT_RUN, width - column);
    if (!job.has_integers) mapFloats(job, place, count, output);
    RT_NO_UNROLL
    for (int i = 0; job.has_integers && i < count; i++)
      if (!rt_map_element(&job, row * width + column + i))
        raiseFault(job.fault, RT_FAULT_UNDEFINED, job.name, 0, 0);
  }
}

/* For so few floats that only the wait counts: a thread takes one, and loads all operands at once.
 */
RT_DEVICE void map_few(const rt_few_map_launch &launch, const Grid &grid) {
  const rt_map_job &job = launch.job;
  const uint32_t index = grid.firstThread();
  uint32_t rest = least<uint32_t>(index, job.count - 1), places[RT_MAP_TENSORS] = {};
  RT_NO_UNROLL
  for (int axis = job.rank - 1; axis >= 0; axis--) {
    const uint32_t size = job.sizes[axis];
    RT_UNROLL
    for (int i = 0; i < RT_MAP_TENSORS; i++)
      places[i] += rest % size * static_cast<uint32_t>(job.strides[i][axis]);
    rest /= size;
  }
  takeTurn();
  uint32_t bits[RT_MAP_TENSORS];
  RT_UNROLL
  for (int i = 0; i < RT_MAP_TENSORS; i++)
    bits[i] = launch.types[i] ? loadBits(job.inputs[i], places[i], launch.types[i]) : 0;
  float value = 0;
  RT_NO_UNROLL
  for (int step = 0; step < job.stage_count; step++) {
    const rt_map_stage &stage = job.stages[step];
    float x[RT_MAP_INPUTS];
    RT_UNROLL
    for (int i = 0; i < RT_MAP_INPUTS; i++) {
      uint32_t own = 0;
      RT_UNROLL
      for (int tensor = 0; tensor < RT_MAP_TENSORS; tensor++)
        own |= stage.tensors[i] == tensor ? bits[tensor] : 0;
      x[i] = stage.tensors[i] < 0 ? value : floatOf(own, stage.input_type);
    }
    value = rounded(rt_map_floats(stage.function, x[0], x[1], x[2]), stage.output_type);
  }
  if (index < job.count) storeFloat(job.output, index, job.output_type, value);
}

#endif
