/* Brings each row's rules to the device, has it draw, and fetches what it drew. */
#ifndef RUNTIME_ENGINE_SAMPLER_H
#define RUNTIME_ENGINE_SAMPLER_H

#include "runner.h"

typedef struct rt_sampler {
  const rt_runner *runner;
  /* On the host, for each row of a pass. The rules may point at masks and adjustments there. */
  rt_row_rules *rules;
  rt_drawn *drawn;
  /* A mask that is on the device already, for the rules that have none. */
  uint32_t *known_tokens;
  char *staged;
  size_t staged_bytes;
  rt_buffer on_device; /* What is staged, and then what is drawn. */
  rt_sampling job;
} rt_sampler;

static const rt_row_rules rt_greedy_rules = {.top_p = 1, .given = -1, .alternatives = -1};

static inline size_t rt_mask_bytes(const rt_runner *runner) {
  return (size_t)rt_tally_count((int32_t)runner->vocabulary) * sizeof(uint32_t);
}

rt_status rt_open_sampler(rt_sampler *sampler, const rt_runner *runner);
void rt_close_sampler(rt_sampler *sampler);

/* Before the pass, since it may make buffers grow. */
rt_status rt_send_rules(rt_sampler *sampler, int32_t rows);
/* After it. The results are there after the next wait. */
rt_status rt_enqueue_draws(rt_sampler *sampler, const void *logits);

#endif
