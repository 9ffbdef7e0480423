/* A GPU's experts in host memory. For few tokens the CPU computes them, while the GPU does its own.
 * For many, they stream to the GPU piece by piece, each while the one before it is computed. */
#ifndef RUNTIME_OPS_OFFLOAD_H
#define RUNTIME_OPS_OFFLOAD_H

#include "share.h"

enum { RT_PIECES = 2 };

typedef struct rt_host_block {
  void *memory;
  void *mapped; /* The GPU's address of it, if it is pinned. */
  size_t bytes;
} rt_host_block;

/* Starts zeroed. */
typedef struct rt_offload {
  rt_context *gpu, *cpu;
  rt_host_block experts, mailbox; /* The second holds a parcel. */
  rt_experts posted;              /* That parcel's layer, */
  int32_t posted_tokens;          /* and its size. */
  rt_side_stream side;
  uint8_t *pieces; /* On the device. */
  int64_t piece_bytes;
  int32_t next_piece;
} rt_offload;

/* The room of a piece that holds so many bytes of experts. */
static inline int64_t rt_piece_room(int64_t bytes) {
  return rt_round_up(bytes, RT_SHARE_ALIGNMENT) +
         (int64_t)RT_MOST_EXPERT_TENSORS * RT_SHARE_ALIGNMENT;
}

/* What a device gives to all of them. */
static inline int64_t rt_room_of_pieces(int64_t bytes) { return RT_PIECES * rt_piece_room(bytes); }

/* A piece must hold the largest expert. Close it after a failure too. */
rt_status rt_open_offload(rt_context *context, rt_offload *offload, int64_t host_bytes,
                          int64_t piece_bytes);
/* Once they are loaded. */
void rt_pin_experts(rt_context *context, rt_offload *offload);
void rt_close_offload(rt_context *context, rt_offload *offload);

rt_status rt_prepare_offload(rt_context *context, rt_offload *offload, const rt_experts *experts,
                             int64_t tokens);

/* Call before the GPU's own experts are enqueued, */
rt_status rt_begin_host_experts(const rt_share_run *run, const rt_offload *offload);
/* and this after. It leaves rows beside theirs, or else a first sum, to which it may turn the run's
 * parcel. */
rt_status rt_finish_host_experts(rt_share_run *run, rt_offload *offload, bool *has_sum);

#endif
