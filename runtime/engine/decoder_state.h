/* What a decoder holds between steps.
 *
 * It runs the program as it was compiled. Each past and its present are one buffer with room for
 * the capacity, and the mask, of that fixed width, tells the program how much of it is in use. So
 * all steps of one token have the same shapes and addresses, and replay one graph, or two in
 * turn where there are recurrent states. */
#ifndef RUNTIME_ENGINE_DECODER_STATE_H
#define RUNTIME_ENGINE_DECODER_STATE_H

#include "model/state.h"
#include "onnx-to-hip/decoder.h"

/* One pass takes at most this many tokens, but at least one a sequence. Each has a row of logits.
 */
enum { RT_PASS_TOKENS = 2048, RT_NO_ROLE = -1 };

/* Indices of the program's inputs, and of one output. Only positions may be RT_NO_ROLE. */
typedef struct rt_decoder_roles {
  int32_t ids, positions, mask, logits;
  bool only_last_logits; /* The head is pruned to each sequence's last column. */
  int64_t state_count;   /* The program's, if its format has states. */
} rt_decoder_roles;

/* Fails unless every other input is a cache or a state. */
rt_status rt_find_decoder_roles(rt_error *error, const rt_program *program,
                                rt_decoder_roles *roles);

bool rt_is_cache(const rt_program *program, int32_t input);
bool rt_is_state(const rt_program *program, int32_t input);

typedef struct rt_sequence {
  /* In its row of the device's mask. What lies between the two has never been written. */
  int64_t ones_end, zeros_start;
  /* Of this step's tokens: all, those of earlier passes, and those of this pass. */
  int64_t count, done, taken;
} rt_sequence;

enum { RT_MIDWAY_COPY = 2, RT_STATE_COPIES };

typedef struct rt_recurrent_states {
  /* On the device, each with all states. The first two take turns at holding them between steps.
   * The third has them between the passes of one step, once a step has had several. */
  char *copies[RT_STATE_COPIES];
  int held;
  uint64_t bytes; /* Of one copy. */
  void *zeros;    /* On the device: as many as one sequence has in its largest state. */
} rt_recurrent_states;

struct rt_decoder {
  rt_model *model;
  rt_decoder_roles roles;
  rt_decoder_info info;
  int64_t pass_length; /* The most tokens of one sequence in a pass. */

  /* On the host. */
  int64_t *lengths;
  rt_sequence *sequences;
  void *ids, *positions;
  void *ones, *zeros; /* A whole row of the mask each. */

  /* On the device. Each input but a state owns its data, and an output shares its input's or has
   * none. */
  rt_tensor *inputs, *outputs;
  float *last_logits;
  int64_t *best_tokens;

  rt_recurrent_states states;

  /* A pass of one token from each copy of the states, or NULL. They are valid until a buffer grows.
   */
  void *graphs[RT_MIDWAY_COPY];
  uint64_t growths_at_recording;
  const void *graph_logits;
  bool graphs_fail;
};

/* Binds the model to a pass of this many tokens a sequence. */
rt_status rt_bind_decoder(rt_decoder *decoder, int64_t length);

void rt_discard_decoder_graphs(rt_decoder *decoder);

/* The states' inputs must have their shapes. */
rt_status rt_create_states(rt_decoder *decoder);
void rt_destroy_states(rt_decoder *decoder);
/* Before a step's first pass. An empty sequence starts from zeros. */
rt_status rt_start_states(rt_decoder *decoder, bool has_several_passes);
/* Before a pass is bound. It writes the copy that is not held. */
void rt_point_states(rt_decoder *decoder, bool from_midway);
/* After a pass that is not the last. A sequence that took no token keeps what it had. */
rt_status rt_carry_states(const rt_decoder *decoder);

#endif
