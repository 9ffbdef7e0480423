#include "cpu_kernels.h"
#include "cpu_ops.h"

static bool is_in_range(int64_t index, int64_t length) {
  return index >= -length && index < length;
}

static int32_t code_at(const rt_gather_args *args, const void *codes, int64_t index) {
  const int32_t sign = args->is_signed << (args->bits - 1);
  return (rt_cpu_code(codes, args->bits, index) ^ sign) - sign;
}

static void decode_row(const rt_gather_args *args, int64_t row, void *output) {
  const int64_t width = args->row_width, blocks = rt_ceil_div(width, args->block_size);
  for (int64_t block = 0, column = 0; block < blocks; block++) {
    const float scale = rt_load_float(args->scales, args->type, row * blocks + block);
    const int32_t zero = args->zero_points
                             ? code_at(args, args->zero_points, row * args->zp_pitch + block)
                             : args->default_zero_point;
    for (const int64_t end = rt_min(column + args->block_size, width); column < end; column++) {
      const float weight = (float)(code_at(args, args->table, row * width + column) - zero) * scale;
      rt_store_floats(output, args->type, column, &weight, 1);
    }
  }
}

static void gather_entry(const void *argument, int64_t task) {
  const rt_gather_args *args = argument;
  const int64_t index = rt_load_integer(args->indices, args->index_type, task % args->index_count);
  const int64_t bytes = rt_bytes_of(args->type, args->inner);
  char *output = (char *)args->output + task * bytes;
  if (!is_in_range(index, args->length)) {
    memset(output, 0, (size_t)bytes);
    return;
  }
  const int64_t entry =
      task / args->index_count * args->length + (index < 0 ? index + args->length : index);
  if (!args->bits) {
    memcpy(output, (const char *)args->table + entry * bytes, (size_t)bytes);
    return;
  }
  const int64_t rows = args->inner / args->row_width;
  for (int64_t i = 0; i < rows; i++)
    decode_row(args, entry * rows + i, output + rt_bytes_of(args->type, i * args->row_width));
}

rt_status rt_cpu_gather(rt_device *device, const rt_gather_job *job) {
  const rt_gather_args *args = &job->args;
  for (int64_t i = 0; i < args->index_count; i++) {
    const int64_t index = rt_load_integer(args->indices, args->index_type, i);
    if (!is_in_range(index, args->length))
      rt_cpu_fault(job->fault, (rt_fault){args->name, index, args->length, RT_FAULT_INDEX});
  }
  return rt_cpu_spread(device, gather_entry, args, args->outer * args->index_count,
                       (double)args->inner * (args->bits ? RT_CPU_ELEMENT_COST : 2));
}

rt_status rt_cpu_check_blocks(rt_device *device, const rt_block_check_job *job) {
  (void)device;
  for (int32_t column = 0; column < job->k; column++) {
    const int32_t block = job->block_index[column];
    if (block < 0 || block >= job->blocks)
      rt_cpu_fault(job->fault, (rt_fault){job->name, block, job->blocks, RT_FAULT_BLOCK});
  }
  return RT_OK;
}
