#include "offload.h"

#include "copies.h"
#include "onnx-to-hip/limits.h"
#include "platform/host_memory.h"

/* With about so many rows, a CPU takes as long to compute an expert as PCIe to carry it. Nearly all
 * experts then have some. No clock decides this, or results would not repeat. */
enum { STREAMED_ROWS = 8 };
enum { MARK_POSTED, MARK_COPIED, MARK_USED = MARK_COPIED + RT_PIECES };
static_assert(MARK_USED + RT_PIECES == RT_MARKS, "the side stream has these");

static int64_t most_posted_tokens(const rt_experts *experts) {
  return (STREAMED_ROWS * experts->count - 1) / experts->top_k;
}

/* Whether the host looks at the routing. */
static bool is_posted(const rt_share_run *run) {
  return run->problem->tokens <= most_posted_tokens(run->experts);
}

/* In whole pages: a driver may refuse a copy from memory that is pinned only in part. */
static rt_status allocate_block(rt_context *context, const rt_offload *offload, size_t bytes,
                                rt_host_block *block) {
  bytes = (size_t)rt_round_up((int64_t)bytes, RT_HUGE_PAGE);
  RT_TRY(rt_from_host_context(context, offload->cpu,
                              rt_device_alloc(offload->cpu, bytes, &block->memory)));
  block->bytes = bytes;
  return RT_OK;
}

static void pin_block(rt_context *context, rt_host_block *block) {
  block->mapped = context->backend->offloading->pin(context->device, block->memory, block->bytes);
}

/* No copy may be in flight. */
static void free_block(rt_context *context, const rt_offload *offload, rt_host_block *block) {
  if (block->mapped) context->backend->offloading->unpin(context->device, block->memory);
  rt_device_free(offload->cpu, block->memory);
  *block = (rt_host_block){0};
}

rt_status rt_open_offload(rt_context *context, rt_offload *offload, int64_t host_bytes,
                          int64_t piece_bytes) {
  offload->gpu = context;
  RT_TRY(rt_open_host_context(context, &offload->cpu));
  RT_TRY(allocate_block(context, offload, (size_t)host_bytes, &offload->experts));
  RT_TRY(context->backend->offloading->open_side(context->device, &offload->side));
  offload->piece_bytes = piece_bytes;
  return rt_device_alloc(context, rt_room_of_pieces(piece_bytes), (void **)&offload->pieces);
}

void rt_pin_experts(rt_context *context, rt_offload *offload) {
  if (offload->experts.bytes) pin_block(context, &offload->experts);
}

void rt_close_offload(rt_context *context, rt_offload *offload) {
  if (!offload->cpu) return;
  context->backend->offloading->close_side(context->device, &offload->side);
  rt_device_free(context, offload->pieces); /* That waits for the other streams. */
  free_block(context, offload, &offload->experts);
  free_block(context, offload, &offload->mailbox);
  rt_context_destroy(offload->cpu);
}

rt_status rt_prepare_offload(rt_context *context, rt_offload *offload, const rt_experts *experts,
                             int64_t tokens) {
  const size_t bytes = rt_parcel_bytes(experts, rt_min(tokens, most_posted_tokens(experts)), 1);
  if (bytes <= offload->mailbox.bytes) return RT_OK;
  RT_TRY(context->backend->synchronize(context->device));
  free_block(context, offload, &offload->mailbox);
  RT_TRY(allocate_block(context, offload, bytes, &offload->mailbox));
  pin_block(context, &offload->mailbox);
  return RT_OK;
}

static rt_status post(const rt_share_run *run, const rt_host_block *mailbox) {
  const rt_context *context = run->context;
  const size_t bytes = rt_parcel_bytes(run->experts, run->problem->tokens, 0);
  if (mailbox->mapped)
    return rt_copy_by_kernel(context, mailbox->mapped, run->parcel.chosen, bytes);
  return context->backend->copy(context->device, mailbox->memory, run->parcel.chosen, bytes,
                                RT_TO_HOST);
}

rt_status rt_begin_host_experts(const rt_share_run *run, const rt_offload *offload) {
  if (!is_posted(run)) return RT_OK;
  const rt_context *context = run->context;
  RT_TRY(post(run, &offload->mailbox));
  return context->backend->offloading->set_mark(context->device, offload->side.marks[MARK_POSTED]);
}

static rt_status wait_for_post(const rt_offload *offload) {
  const rt_context *gpu = offload->gpu;
  return gpu->backend->offloading->wait_for_mark(gpu->device, offload->side.marks[MARK_POSTED]);
}

static const void *on_host(const rt_split_tensor *tensor, void *unused) {
  (void)unused;
  return tensor->host;
}

static rt_status compute_on_cpu(rt_context *cpu, const void *operation, int64_t first_token,
                                const rt_problem *problem, const rt_chunk *chunk) {
  (void)first_token; /* The GPU's chunk is one here too. */
  const rt_offload *offload = operation;
  const rt_experts *experts = &offload->posted, located = rt_relocated(experts, on_host, NULL);
  const rt_parcel parcel = rt_parcel_at(offload->mailbox.memory, experts, problem->tokens);
  rt_share_run run = {cpu, experts, problem, chunk, parcel, false};
  const rt_share *share = rt_share_of(experts);
  const int32_t first = share->first + share->on_device;
  RT_TRY(rt_run_range(&run, &located, first, share->on_host));
  return rt_add_range(&run, first, share->on_host, 0, parcel.sums, RT_TYPE_FLOAT32);
}

static rt_status take_cpus_turn(void *argument) {
  const rt_offload *offload = argument;
  rt_problem shape = rt_problem_of(&offload->posted);
  shape.is_split = true;
  RT_TRY(wait_for_post(offload));
  return rt_from_host_context(
      offload->gpu, offload->cpu,
      rt_run_in_chunks(offload->cpu, &shape, offload->posted_tokens, compute_on_cpu, offload));
}

/* Even if no row is the CPU's, so that the launches are the same in every pass. */
static rt_status leave_to_cpu(rt_share_run *run, rt_offload *offload) {
  const rt_context *context = run->context;
  const rt_host_block *mailbox = &offload->mailbox;
  const int32_t tokens = offload->posted_tokens = run->problem->tokens;
  offload->posted = *run->experts;
  RT_TRY(context->backend->offloading->interpose(context->device, take_cpus_turn, offload));
  if (!mailbox->mapped)
    return context->backend->copy(
        context->device, run->parcel.sums, rt_parcel_at(mailbox->memory, run->experts, tokens).sums,
        (size_t)tokens * run->experts->matrices->k * sizeof(float), RT_TO_DEVICE);
  run->parcel.sums = rt_parcel_at(mailbox->mapped, run->experts, tokens).sums;
  return RT_OK;
}

/* Some of the host's experts, and where their tensors go. */
typedef struct piece {
  int32_t first, count;
  const bool *is_needed; /* For each of the host's. */
  uint8_t *memory;
  int64_t used;
  int32_t tensor_count;
  struct {
    const rt_split_tensor *from;
    uint8_t *to;
  } tensors[RT_MOST_EXPERT_TENSORS];
} piece;

static const void *in_piece(const rt_split_tensor *tensor, void *argument) {
  piece *own = argument;
  uint8_t *to = own->memory + own->used;
  own->used += rt_round_up(own->count * tensor->expert_bytes, RT_SHARE_ALIGNMENT);
  own->tensors[own->tensor_count].from = tensor;
  own->tensors[own->tensor_count++].to = to;
  return to;
}

static const void *add_bytes(const rt_split_tensor *tensor, void *sum) {
  *(int64_t *)sum += tensor->expert_bytes;
  return tensor;
}

/* Neighbors that are both needed go in one copy. */
static rt_status copy_piece(rt_context *context, const piece *own) {
  for (int32_t begin = 0, end = 0; begin < own->count; begin = ++end) {
    while (end < own->count && own->is_needed[own->first + end]) end++;
    for (int32_t i = 0; i < own->tensor_count && end > begin; i++) {
      const rt_split_tensor *from = own->tensors[i].from;
      RT_TRY(context->backend->copy(context->device,
                                    own->tensors[i].to + begin * from->expert_bytes,
                                    from->host + (own->first + begin) * from->expert_bytes,
                                    (size_t)((end - begin) * from->expert_bytes), RT_TO_DEVICE));
    }
  }
  return RT_OK;
}

/* The side stream waits for nothing else, so it runs ahead into the next layer. */
static rt_status send_piece(rt_context *context, const piece *own, void *used, void *copied) {
  const rt_offloading *offloading = context->backend->offloading;
  RT_TRY(offloading->await_mark(context->device, used));
  RT_TRY(copy_piece(context, own));
  return offloading->set_mark(context->device, copied);
}

static rt_status stream_piece(rt_share_run *run, rt_offload *offload, piece *own) {
  rt_context *context = run->context;
  rt_device *device = context->device;
  const int32_t slot = offload->next_piece;
  offload->next_piece = (slot + 1) % RT_PIECES;
  void *used = offload->side.marks[MARK_USED + slot],
       *copied = offload->side.marks[MARK_COPIED + slot];
  own->memory = offload->pieces + slot * rt_piece_room(offload->piece_bytes);
  const rt_experts located = rt_relocated(run->experts, in_piece, own);

  void *main_stream = device->stream;
  device->stream = offload->side.stream;
  const rt_status sent = send_piece(context, own, used, copied);
  device->stream = main_stream;
  RT_TRY(sent);

  const rt_share *share = rt_share_of(run->experts);
  RT_TRY(context->backend->offloading->await_mark(device, copied));
  RT_TRY(rt_run_range(run, &located, share->first + share->on_device + own->first, own->count));
  return context->backend->offloading->set_mark(device, used);
}

static rt_status stream(rt_share_run *run, rt_offload *offload, const bool *is_needed) {
  const int32_t count = rt_share_of(run->experts)->on_host;
  int64_t expert_bytes = 0;
  rt_relocated(run->experts, add_bytes, &expert_bytes);
  const int64_t each = rt_ceil_div(count, rt_ceil_div(count, offload->piece_bytes / expert_bytes));
  for (int32_t first = 0; first < count;) {
    piece own = {first, (int32_t)rt_min(each, count - first), .is_needed = is_needed};
    if (is_needed[first]) RT_TRY(stream_piece(run, offload, &own));
    first += is_needed[first] ? own.count : 1;
  }
  return RT_OK;
}

rt_status rt_finish_host_experts(rt_share_run *run, rt_offload *offload, bool *has_sum) {
  /* The CPU rounds otherwise, so the size of a batch must not decide for it. */
  *has_sum = is_posted(run) && !run->context->device->batch_invariant;
  if (*has_sum) return leave_to_cpu(run, offload);

  const rt_share *share = rt_share_of(run->experts);
  bool is_needed[RT_MAX_EXPERTS];
  memset(is_needed, !is_posted(run), sizeof is_needed);
  if (!is_posted(run)) return stream(run, offload, is_needed);
  RT_TRY(wait_for_post(offload));
  const int32_t *chosen = offload->mailbox.memory;
  for (int32_t row = 0; row < run->chunk->rows.count; row++) {
    const int32_t own = chosen[row] - share->first - share->on_device;
    if (own >= 0 && own < share->on_host) is_needed[own] = true;
  }
  return stream(run, offload, is_needed);
}
