/* One request while it lives: its sequence, its rules, and when it ends. */
#ifndef RUNTIME_ENGINE_ANSWER_H
#define RUNTIME_ENGINE_ANSWER_H

#include "machinery.h"
#include "onnx-to-hip/engine.h"

typedef struct rt_answer {
  rt_sequence sequence; /* First, so that a pass's entry leads to its answer. */
  int64_t number;
  struct rt_answer *earlier, *later;
  bool is_running;
  rt_request request; /* Only its numbers. */
  int64_t most_tokens;
  int64_t reused_tokens; /* -1 until it first runs. */
  /* The first token whose logits are still to be used: its last, unless it scores a prompt. */
  int64_t next_row;
  int64_t *end_tokens;
  uint32_t *allowed;
  rt_adjustment *adjustments;
  int32_t adjustment_count;
  uint32_t *generated; /* A bit for each token, if there is a penalty. */
} rt_answer;

/* Checks the request. An answer is the caller's to close, even after a failure. */
rt_status rt_open_answer(rt_machinery *own, const rt_request *given, rt_answer *answer);
void rt_close_answer(rt_machinery *own, rt_answer *answer);

/* For the logits after the token at a position. */
rt_row_rules rt_rules_at(const rt_answer *answer, int64_t position);
/* Takes what was drawn from its next row. */
rt_event rt_accept_row(rt_answer *answer, const rt_drawn *drawn);

#endif
