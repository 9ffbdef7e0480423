/* A decoder's step: cut the new tokens into passes, feed and run each, and fetch the last rows. */
#include <inttypes.h>

#include "base/arithmetic.h"
#include "base/integers.h"
#include "base/sized_struct.h"
#include "base/types.h"
#include "core/checks.h"
#include "decoder_state.h"

typedef struct step {
  rt_decoder *decoder;
  rt_context *context;
  rt_step_args args;
  /* Of the current pass. */
  int64_t length;
  bool is_first, is_last;
  const void *logits;
} step;

static rt_status accept_sequence(const step *s, int64_t index) {
  rt_error *error = &s->context->error;
  const rt_decoder_info *info = &s->decoder->info;
  const int64_t count = s->args.counts ? s->args.counts[index] : s->args.count;
  RT_TRY(rt_check_within(error, "its count", count, 1, s->args.count));
  if (count > info->capacity - info->lengths[index])
    return rt_fail(error, RT_INVALID_ARGUMENT,
                   "the cache is full: %" PRId64 " tokens and %" PRId64
                   " more are past its capacity of %" PRId64,
                   info->lengths[index], count, info->capacity);
  const int64_t *ids = s->args.token_ids + index * s->args.count;
  for (int64_t i = 0; i < count; i++)
    RT_TRY(rt_check_within(error, "a token id", ids[i], 0, info->vocabulary - 1));
  s->decoder->sequences[index].count = count;
  s->decoder->sequences[index].done = s->decoder->sequences[index].taken = 0;
  return RT_OK;
}

static rt_status accept_step(step *s, const rt_step_args *theirs) {
  rt_error *error = &s->context->error;
  const rt_step_args *args = &s->args;
  RT_TRY(rt_read_sized(error, "rt_step_args", theirs, RT_SIZE_THROUGH(rt_step_args, best_tokens),
                       &s->args, sizeof s->args));
  if (args->flags) return rt_fail(error, RT_UNSUPPORTED, "flags is %#x, expected 0", args->flags);
  RT_TRY(rt_check_range(error, "count", args->count, 1, INT32_MAX));
  if (!args->token_ids) return rt_fail(error, RT_INVALID_ARGUMENT, "token_ids is NULL");
  if (s->context->backend->is_capturing(s->context->device))
    return rt_fail(error, RT_INVALID_ARGUMENT,
                   "a step waits for its results, so it cannot be captured in a graph");
  for (int64_t i = 0; i < s->decoder->info.batch; i++) {
    const rt_status status = accept_sequence(s, i);
    if (status == RT_OK) continue;
    const rt_error inner = *error;
    return rt_fail(error, status, "sequence %" PRId64 ": %s", i, inner.message);
  }
  return RT_OK;
}

static int64_t next_position(const rt_decoder *decoder, int64_t index) {
  return decoder->lengths[index] + decoder->sequences[index].done;
}

/* Padding is written to the cache too, past a sequence's tokens, so a pass must fit every
 * sequence's room. Each keeps its last token for the last pass, and so never runs out of room.
 * Where only the last column has logits, that pass must have no padding. A recurrent state would
 * take padding in, so there a sequence fills a pass or sits it out. */
static void plan_pass(step *s) {
  const rt_decoder *decoder = s->decoder;
  int64_t most_left = 0, least_left = INT64_MAX, least_to_spare = INT64_MAX;
  s->length = decoder->pass_length;
  for (int64_t i = 0; i < decoder->info.batch; i++) {
    rt_sequence *sequence = &decoder->sequences[i];
    sequence->done += sequence->taken;
    const int64_t left = sequence->count - sequence->done;
    most_left = rt_max(most_left, left);
    least_left = rt_min(least_left, left);
    if (left > 1) least_to_spare = rt_min(least_to_spare, left - 1);
    s->length = rt_min(s->length, decoder->info.capacity - next_position(decoder, i));
  }
  const bool has_states = decoder->roles.state_count,
             may_pad = !has_states && !decoder->roles.only_last_logits;
  s->is_last = most_left <= s->length && (may_pad || least_left == most_left);
  s->length = rt_min(s->length, has_states && !s->is_last ? least_to_spare : most_left);
  for (int64_t i = 0; i < decoder->info.batch; i++) {
    rt_sequence *sequence = &decoder->sequences[i];
    sequence->taken = rt_min(sequence->count - sequence->done - !s->is_last, s->length);
  }
}

static rt_status upload(const step *s, const rt_tensor *to, int64_t first, const void *from,
                        int64_t count) {
  if (count <= 0) return RT_OK;
  return s->context->backend->copy(s->context->device,
                                   (char *)to->data + rt_bytes_of(to->type, first), from,
                                   (size_t)rt_bytes_of(to->type, count), RT_TO_DEVICE);
}

/* Only what changes is sent, which is one element in a step of one token. */
static rt_status feed_mask(const step *s, int64_t index) {
  const rt_decoder *decoder = s->decoder;
  const rt_tensor *mask = &decoder->inputs[decoder->roles.mask];
  const int64_t row = index * decoder->info.capacity;
  const int64_t ones = next_position(decoder, index) + s->length;
  rt_sequence *sequence = &decoder->sequences[index];
  RT_TRY(upload(s, mask, row + sequence->ones_end, decoder->ones, ones - sequence->ones_end));
  RT_TRY(upload(s, mask, row + ones, decoder->zeros, sequence->zeros_start - ones));
  sequence->ones_end = sequence->zeros_start = ones;
  return RT_OK;
}

static rt_status feed(const step *s) {
  const rt_decoder *decoder = s->decoder;
  const rt_tensor *ids = &decoder->inputs[decoder->roles.ids];
  const rt_tensor *positions =
      decoder->roles.positions == RT_NO_ROLE ? NULL : &decoder->inputs[decoder->roles.positions];
  int64_t fed = 0;
  for (int64_t index = 0; index < decoder->info.batch; index++) {
    const rt_sequence *sequence = &decoder->sequences[index];
    const int64_t *given = s->args.token_ids + index * s->args.count + sequence->done;
    for (int64_t i = 0; i < s->length; i++, fed++) {
      rt_store_integer(decoder->ids, ids->type, fed, i < sequence->taken ? given[i] : 0);
      if (positions)
        rt_store_integer(decoder->positions, positions->type, fed,
                         next_position(decoder, index) + i);
    }
    RT_TRY(feed_mask(s, index));
  }
  const int64_t axes = !positions ? 0 : positions->rank == 2 ? 1 : positions->shape[0];
  for (int64_t axis = 0; axis < axes; axis++)
    RT_TRY(upload(s, positions, axis * fed, decoder->positions, fed));
  return upload(s, ids, 0, decoder->ids, fed);
}

static rt_status run_program(void *model) { return rt_make_pass(model); }

/* A graph only saves time, so if one fails, plain launches take its place for good. */
static void give_up_graphs(const step *s, const rt_error *earlier) {
  rt_discard_decoder_graphs(s->decoder);
  s->decoder->graphs_fail = true;
  s->context->error = *earlier;
}

static void record(const step *s, void **graph) {
  rt_context *context = s->context;
  rt_decoder *decoder = s->decoder;
  if (!context->backend->record) return;
  const rt_error earlier = context->error;
  if (decoder->growths_at_recording != context->growths) rt_discard_decoder_graphs(decoder);
  decoder->growths_at_recording = context->growths;
  decoder->graph_logits = s->logits;
  context->recording = true;
  const rt_status status =
      context->backend->record(context->device, run_program, decoder->model, graph);
  context->recording = false;
  if (status != RT_OK) give_up_graphs(s, &earlier);
}

/* A pass may safely run twice: it writes the same values to the same places. */
static bool replay(step *s, void *graph) {
  rt_context *context = s->context;
  const rt_error earlier = context->error;
  s->logits = s->decoder->graph_logits;
  rt_rearm_fault(context);
  if (context->backend->replay(context->device, graph) == RT_OK) return true;
  give_up_graphs(s, &earlier);
  return false;
}

static rt_status run_pass(step *s) {
  rt_decoder *decoder = s->decoder;
  if (decoder->growths_at_recording != s->context->growths) rt_discard_decoder_graphs(decoder);
  const bool is_midway = decoder->roles.state_count && !(s->is_first && s->is_last);
  void **graph = s->length == 1 && !is_midway ? &decoder->graphs[decoder->states.held] : NULL;
  if (graph && *graph && replay(s, *graph)) return RT_OK;
  rt_point_states(decoder, is_midway);
  RT_TRY(rt_bind_decoder(decoder, s->length));
  s->logits = decoder->model->outputs[decoder->roles.logits].data;
  RT_TRY(rt_make_pass(decoder->model));
  if (graph && !decoder->graphs_fail) record(s, graph);
  return RT_OK;
}

/* For sequences whose last rows of logits lie side by side. */
static rt_status read_last_rows(const step *s, int64_t first, int64_t rows) {
  const rt_decoder *decoder = s->decoder;
  const int64_t shape[] = {rows, decoder->info.vocabulary};
  const int32_t type = decoder->outputs[decoder->roles.logits].type;
  const int64_t row = decoder->roles.only_last_logits
                          ? first
                          : first * s->length + decoder->sequences[first].taken - 1;
  const void *logits = (const char *)s->logits + rt_bytes_of(type, row * shape[1]);
  const rt_best_job best = {logits, decoder->best_tokens + first, type, (int32_t)rows,
                            (int32_t)shape[1]};
  if (s->args.best_tokens) RT_TRY(s->context->backend->best(s->context->device, &best));
  if (!s->args.logits) return RT_OK;
  const rt_map_args cast = {.struct_size = sizeof cast,
                            .function = RT_MAP_Cast,
                            .input_type = type,
                            .output_type = RT_TYPE_FLOAT32,
                            .rank = 2,
                            .inputs = {logits},
                            .input_shapes = {shape},
                            .output = decoder->last_logits + first * shape[1],
                            .output_shape = shape};
  return rt_op_map(s->context, &cast);
}

static rt_status fetch(const step *s, void *to, const void *from, size_t bytes) {
  return to ? s->context->backend->copy(s->context->device, to, from, bytes, RT_TO_HOST) : RT_OK;
}

static rt_status fetch_results(const step *s) {
  const rt_decoder *decoder = s->decoder;
  const int64_t batch = decoder->info.batch, together = s->length == 1 ? batch : 1;
  for (int64_t first = 0; first < batch; first += together)
    RT_TRY(read_last_rows(s, first, together));
  RT_TRY(fetch(s, s->args.best_tokens, decoder->best_tokens, batch * sizeof(int64_t)));
  return fetch(s, s->args.logits, decoder->last_logits,
               batch * decoder->info.vocabulary * sizeof(float));
}

static rt_status enqueue_pass(step *s) {
  if (s->is_first) RT_TRY(rt_start_states(s->decoder, !s->is_last));
  RT_TRY(feed(s));
  RT_TRY(run_pass(s));
  return s->is_last ? fetch_results(s) : rt_carry_states(s->decoder);
}

rt_status rt_decoder_step(rt_decoder *decoder, const rt_step_args *args) {
  if (!decoder) return RT_INVALID_ARGUMENT;
  step s = {.decoder = decoder, .context = decoder->model->frame.context};
  RT_TRY(accept_step(&s, args));
  for (s.is_first = true; !s.is_last; s.is_first = false) {
    plan_pass(&s);
    /* Each pass is waited for, since the next one writes its ids to the same host memory. */
    RT_TRY(rt_wait_after(s.context, enqueue_pass(&s)));
  }
  for (int64_t i = 0; i < decoder->info.batch; i++)
    decoder->lengths[i] += decoder->sequences[i].count;
  if (decoder->roles.state_count) decoder->states.held = !decoder->states.held;
  return RT_OK;
}
