/* The states of convolutions and recurrences. Unlike a cache, a state is rewritten whole by each
 * pass, so a pass reads one copy and writes another, and a step that fails has lost nothing. */
#include <stdlib.h>

#include "base/arithmetic.h"
#include "decoder_state.h"
#include "model/tensors.h"

enum { STATE_ALIGNMENT = 256 };

static rt_context *context_of(const rt_decoder *decoder) { return decoder->model->frame.context; }

static rt_tensor *state_input(const rt_decoder *decoder, int64_t index) {
  return &decoder->inputs[decoder->model->program->states[index].input];
}

static uint64_t room_of(const rt_tensor *state) {
  return (uint64_t)rt_round_up((int64_t)state->bytes, STATE_ALIGNMENT);
}

static rt_status allocate_copy(rt_decoder *decoder, int copy) {
  rt_recurrent_states *states = &decoder->states;
  if (states->copies[copy]) return RT_OK;
  RT_TRY(rt_device_alloc(context_of(decoder), states->bytes, (void **)&states->copies[copy]));
  decoder->info.cache_bytes += states->bytes;
  return RT_OK;
}

static rt_status allocate_zeros(rt_context *context, uint64_t bytes, void **zeros) {
  RT_TRY(rt_device_alloc(context, bytes, zeros));
  void *on_host = calloc(bytes, 1);
  const rt_status status = on_host ? rt_copy_to_device(context, *zeros, on_host, bytes)
                                   : rt_out_of_host_memory(&context->error);
  free(on_host);
  return status;
}

rt_status rt_create_states(rt_decoder *decoder) {
  rt_recurrent_states *states = &decoder->states;
  if (!decoder->roles.state_count) return RT_OK;
  uint64_t largest = 0;
  for (int64_t i = 0; i < decoder->roles.state_count; i++) {
    const rt_tensor *state = state_input(decoder, i);
    states->bytes += room_of(state);
    largest = state->bytes > largest ? state->bytes : largest;
  }
  RT_TRY(allocate_zeros(context_of(decoder), largest / (uint64_t)decoder->info.batch + 1,
                        &states->zeros));
  RT_TRY(allocate_copy(decoder, 0));
  RT_TRY(allocate_copy(decoder, 1));
  rt_point_states(decoder, false);
  return RT_OK;
}

void rt_destroy_states(rt_decoder *decoder) {
  for (int copy = 0; copy < RT_STATE_COPIES; copy++)
    rt_device_free(context_of(decoder), decoder->states.copies[copy]);
  rt_device_free(context_of(decoder), decoder->states.zeros);
}

void rt_point_states(rt_decoder *decoder, bool from_midway) {
  const rt_recurrent_states *states = &decoder->states;
  uint64_t offset = 0;
  for (int64_t i = 0; i < decoder->roles.state_count; i++) {
    rt_tensor *past = state_input(decoder, i);
    rt_tensor *present = &decoder->outputs[decoder->model->program->states[i].output];
    *present = *past;
    past->data = states->copies[from_midway ? RT_MIDWAY_COPY : states->held] + offset;
    present->data = states->copies[!states->held] + offset;
    offset += room_of(past);
  }
}

/* From another copy, or from zeros. */
static rt_status set_sequence(const rt_decoder *decoder, int64_t sequence, char *to,
                              const char *from) {
  const rt_context *context = context_of(decoder);
  uint64_t offset = 0;
  for (int64_t i = 0; i < decoder->roles.state_count; i++) {
    const rt_tensor *state = state_input(decoder, i);
    const uint64_t bytes = state->bytes / (uint64_t)decoder->info.batch;
    const uint64_t start = offset + (uint64_t)sequence * bytes;
    if (bytes)
      RT_TRY(context->backend->copy(context->device, to + start,
                                    from ? from + start : decoder->states.zeros, bytes,
                                    RT_ON_DEVICE));
    offset += room_of(state);
  }
  return RT_OK;
}

rt_status rt_start_states(rt_decoder *decoder, bool has_several_passes) {
  rt_recurrent_states *states = &decoder->states;
  if (!states->bytes) return RT_OK;
  for (int64_t i = 0; i < decoder->info.batch; i++)
    if (!decoder->lengths[i]) RT_TRY(set_sequence(decoder, i, states->copies[states->held], NULL));
  if (!has_several_passes) return RT_OK;
  RT_TRY(allocate_copy(decoder, RT_MIDWAY_COPY));
  const rt_context *context = context_of(decoder);
  return context->backend->copy(context->device, states->copies[RT_MIDWAY_COPY],
                                states->copies[states->held], states->bytes, RT_ON_DEVICE);
}

rt_status rt_carry_states(const rt_decoder *decoder) {
  const rt_recurrent_states *states = &decoder->states;
  for (int64_t i = 0; i < decoder->info.batch; i++)
    if (decoder->sequences[i].taken)
      RT_TRY(
          set_sequence(decoder, i, states->copies[RT_MIDWAY_COPY], states->copies[!states->held]));
  return RT_OK;
}
