/* The portable jobs that go by indices, or decode a table. */
#ifndef RUNTIME_TABLES_INDEX_JOBS_H
#define RUNTIME_TABLES_INDEX_JOBS_H

#include "copy_jobs.h"
#include "map_functions.h"

RT_ELEMENT_JOB(check_blocks, const char *name; const int32_t *block_index; int32_t blocks;) {
  const int32_t block = job->block_index[index];
  const bool exists = block >= 0 && block < job->blocks;
  return rt_fault_of(exists ? RT_NO_FAULT : RT_FAULT_BLOCK, job->name, block, job->blocks);
}

RT_PORTABLE int32_t rt_table_code(const void *codes, int64_t index, int32_t bits,
                                  int32_t is_signed) {
  const int32_t sign = is_signed << (bits - 1);
  return ((int32_t)rt_load_code((const uint8_t *)codes, index * bits, bits) ^ sign) - sign;
}

/* The place of a code's scale, for codes [outer, length, inner] in blocks along their length. */
RT_PORTABLE int64_t rt_scale_index(int64_t index, int64_t length, int64_t inner,
                                   int64_t block_size) {
  int64_t outer = index, blocks = length + block_size - 1;
  const int64_t within = rt_take_remainder(&outer, inner);
  int64_t block = rt_take_remainder(&outer, length);
  rt_take_remainder(&block, block_size);
  rt_take_remainder(&blocks, block_size);
  return (outer * blocks + block) * inner + within;
}

RT_PORTABLE float rt_table_weight(const rt_gather_args *args, int64_t index) {
  const int64_t scale = rt_scale_index(index, args->row_width, args->code_stride, args->block_size);
  int32_t zero = args->default_zero_point;
  if (args->zero_points) {
    int64_t row = scale;
    const int64_t column = rt_take_remainder(&row, args->scale_width);
    zero = rt_table_code(args->zero_points, row * args->zp_pitch + column, args->bits,
                         args->is_signed);
  }
  return (float)(rt_table_code(args->table, index, args->bits, args->is_signed) - zero) *
         rt_load_float(args->scales, args->type, scale);
}

RT_ELEMENT_JOB(gather, rt_gather_args args;) {
  const rt_gather_args *args = &job->args;
  int64_t outer = index;
  const int64_t inner = rt_take_remainder(&outer, args->inner), length = args->length;
  const int64_t slot = rt_take_remainder(&outer, args->index_count);
  const int64_t row = rt_load_integer(args->indices, args->index_type, slot);
  const bool exists = row >= -length && row < length;
  const int64_t source = exists ? ((outer + (row < 0)) * length + row) * args->inner + inner : -1;
  if (args->bits && exists) {
    const float weight = rt_table_weight(args, source);
    rt_store_floats(args->output, args->type, index, &weight, 1);
  } else {
    rt_copy_element(rt_type_size(args->type), args->output, index, args->table, source);
  }
  return rt_fault_of(exists || inner ? RT_NO_FAULT : RT_FAULT_INDEX, args->name, row, length);
}

RT_PORTABLE float rt_code_value(const rt_dequantize_args *args, const void *codes, int64_t index) {
  if (args->is_fp8) return rt_e4m3_to_float(((const uint8_t *)codes)[index]);
  return (float)rt_table_code(codes, index, args->bits, args->is_signed);
}

RT_ELEMENT_JOB(dequantize, rt_dequantize_args args;) {
  const rt_dequantize_args *args = &job->args;
  int64_t line = index;
  rt_take_remainder(&line, args->inner);
  const int64_t scale = args->block_size
                            ? rt_scale_index(index, args->length, args->inner, args->block_size)
                            : rt_take_remainder(&line, args->length);
  const float zero = args->zero_points ? rt_code_value(args, args->zero_points, scale) : 0;
  const float value = (rt_code_value(args, args->codes, index) - zero) *
                      rt_load_float(args->scales, args->scale_type, scale);
  rt_store_floats(args->output, args->type, index, &value, 1);
  return RT_ALL_WELL;
}

/* The output's sizes, and the other side's: the input's for a gather, else the indices'. */
typedef struct rt_indexed_shapes {
  int32_t own[RT_MAX_RANK], other[RT_MAX_RANK];
} rt_indexed_shapes;

/* The line along the axis that an element of the output meets on the other side. */
typedef struct rt_indexed_line {
  int64_t first, stride, length; /* Its length is 0 if there is none. */
  int64_t own_place, own_length;
} rt_indexed_line;

RT_PORTABLE rt_indexed_line rt_line_of(const rt_indexed_args *args, const rt_indexed_shapes *shapes,
                                       int64_t index) {
  rt_indexed_line line = {0, 0, 0, 0, 0};
  int64_t stride = 1;
  bool exists = true;
  for (int axis = RT_MAX_RANK - 1; axis >= 0; axis--) {
    if (axis >= args->rank) continue;
    const int64_t place = rt_take_remainder(&index, shapes->own[axis]);
    if (axis == args->axis) {
      const rt_indexed_line along = {line.first, stride, shapes->other[axis], place,
                                     shapes->own[axis]};
      line = along;
    } else {
      line.first += place * stride;
      exists &= place < shapes->other[axis];
    }
    stride *= shapes->other[axis];
  }
  if (!exists) line.length = 0;
  return line;
}

RT_ELEMENT_JOB(gather_elements, rt_indexed_args args; rt_indexed_shapes shapes;) {
  const rt_indexed_args *args = &job->args;
  const rt_indexed_line line = rt_line_of(args, &job->shapes, index);
  const int64_t place = rt_load_integer(args->indices, args->index_type, index);
  const bool exists = place >= -line.length && place < line.length;
  rt_copy_element(rt_type_size(args->type), args->output, index, args->input,
                  exists ? line.first + (place + (place < 0 ? line.length : 0)) * line.stride : -1);
  return rt_fault_of(exists ? RT_NO_FAULT : RT_FAULT_INDEX, args->name, place, line.length);
}

/* Each element looks for its own updates, in order, so that the result repeats. */
RT_ELEMENT_JOB(scatter_elements, rt_indexed_args args; rt_indexed_shapes shapes;) {
  const rt_indexed_args *args = &job->args;
  const rt_indexed_line line = rt_line_of(args, &job->shapes, index);
  rt_number x[RT_MAP_INPUTS] = {rt_load_number(args->input, args->type, index)};
  rt_number terms = {1, 1};
  rt_fault fault = RT_ALL_WELL;
  bool is_undefined = false;
  for (int64_t i = 0, at = line.first; i < line.length; i++, at += line.stride) {
    const int64_t place = rt_load_integer(args->indices, args->index_type, at);
    if (place < -line.own_length || place >= line.own_length)
      fault = rt_fault_of(RT_FAULT_INDEX, args->name, place, line.own_length);
    if (place != line.own_place && place != line.own_place - line.own_length) continue;
    x[1] = rt_load_number(args->updates, args->type, at);
    x[0] = args->function ? rt_map_numbers(args->function, args->type, args->type, x, &is_undefined)
                          : x[1];
    terms.real = (float)++terms.whole;
  }
  x[1] = terms;
  /* ONNX rounds a mean of integers down, where Div truncates. */
  if (args->averages && x[0].whole < 0) x[0].whole = WRAPPED(x[0].whole, -, terms.whole - 1);
  if (args->averages) x[0] = rt_map_numbers(RT_MAP_Div, args->type, args->type, x, &is_undefined);
  rt_store_number(args->output, args->type, index, x[0]);
  return fault;
}

RT_ELEMENT_JOB(one_hot, rt_one_hot_args args;) {
  const rt_one_hot_args *args = &job->args;
  int64_t outer = index;
  const int64_t inner = rt_take_remainder(&outer, args->inner),
                place = rt_take_remainder(&outer, args->depth);
  const rt_number given =
      rt_load_number(args->indices, args->index_type, outer * args->inner + inner);
  const int64_t hot =
      rt_is_float(args->index_type) ? rt_integer_of(given.real, RT_TYPE_INT64) : given.whole;
  rt_copy_element(rt_type_size(args->type), args->output, index, args->values,
                  hot == place || hot == place - args->depth);
  return RT_ALL_WELL;
}

#endif
