/* Gathering rows of a table, which may be quantized, and checking indices. A thread takes an
 * element. */
#ifndef RUNTIME_KERNELS_POINTWISE_GATHER_H
#define RUNTIME_KERNELS_POINTWISE_GATHER_H

#include "kernels/common/workgroup.h"

RT_DEVICE int tableCode(const rt_gather_args &args, const void *codes, int64_t index) {
  const int64_t bit = index * args.bits;
  const int sign = args.is_signed ? 1 << (args.bits - 1) : 0;
  const int code =
      static_cast<const uint8_t *>(codes)[bit / 8] >> (bit % 8) & ((1 << args.bits) - 1);
  return (code ^ sign) - sign;
}

RT_DEVICE float dequantized(const rt_gather_args &args, int64_t index) {
  int64_t row = index, blocks = args.row_width + args.block_size - 1;
  int64_t block = takeRemainder(row, args.row_width);
  takeRemainder(block, args.block_size);
  takeRemainder(blocks, args.block_size);
  const int zero = args.zero_points ? tableCode(args, args.zero_points, row * args.zp_pitch + block)
                                    : args.default_zero_point;
  return static_cast<float>(tableCode(args, args.table, index) - zero) *
         Elements(args.scales, args.type, row * blocks + block).load();
}

template <class Element>
RT_DEVICE void copyElement(const rt_gather_args &args, int64_t to, int64_t from) {
  static_cast<Element *>(args.output)[to] =
      from < 0 ? 0 : static_cast<const Element *>(args.table)[from];
}

RT_DEVICE void gather(const rt_gather_job &job, const Grid &grid) {
  const rt_gather_args &args = job.args;
  const int64_t count = args.outer * args.index_count * args.inner;
  for (int64_t to = grid.firstThread(); to < count; to += grid.allThreads()) {
    int64_t outer = to;
    const int64_t inner = takeRemainder(outer, args.inner),
                  slot = takeRemainder(outer, args.index_count);
    const int64_t index = Elements(args.indices, args.index_type, slot).loadInteger();
    int64_t from = -1;
    if (index >= -args.length && index < args.length)
      from = (outer * args.length + (index < 0 ? index + args.length : index)) * args.inner + inner;
    else if (inner == 0)
      raiseFault(job.fault, RT_FAULT_INDEX, args.name, index, args.length);

    const int size = sizeOf(args.type);
    if (args.bits)
      Elements(args.output, args.type, to).store(0, from < 0 ? 0 : dequantized(args, from));
    else if (size == 1)
      copyElement<uint8_t>(args, to, from);
    else if (size == 2)
      copyElement<uint16_t>(args, to, from);
    else if (size == 4)
      copyElement<uint32_t>(args, to, from);
    else
      copyElement<uint64_t>(args, to, from);
  }
}

RT_DEVICE void check_blocks(const rt_block_check_job &job, const Grid &grid) {
  for (int64_t column = grid.firstThread(); column < job.k; column += grid.allThreads()) {
    const int32_t block = job.block_index[column];
    if (block < 0 || block >= job.blocks)
      raiseFault(job.fault, RT_FAULT_BLOCK, job.name, block, job.blocks);
  }
}

#endif
