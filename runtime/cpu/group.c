/* Routes tokens to experts, and lists the rows by group. */
#include <math.h>

#include "device.h"
#include "onnx-to-hip/limits.h"

/* Orders as the values do, with -0 equal to +0 and NaN below everything. */
static int32_t rank_of(uint16_t logit) {
  const int32_t magnitude = logit & 0x7fff;
  if (magnitude > RT_HALF_INFINITY) return INT32_MIN;
  return logit & 0x8000 ? -magnitude : magnitude;
}

/* Best first. An expert passes only those that rank strictly lower, so a tie keeps index order. */
static void choose_experts(const uint16_t *logits, int32_t experts, int32_t top_k,
                           int32_t *chosen) {
  for (int32_t expert = 0; expert < experts; expert++) {
    const int32_t rank = rank_of(logits[expert]);
    int32_t slot = rt_min(expert, top_k);
    for (; slot > 0 && rank > rank_of(logits[chosen[slot - 1]]); slot--)
      if (slot < top_k) chosen[slot] = chosen[slot - 1];
    if (slot < top_k) chosen[slot] = expert;
  }
}

static void route_token(const rt_routing *routing, int64_t token, int32_t *chosen, float *mix) {
  const uint16_t *logits = routing->logits + token * routing->experts;
  choose_experts(logits, routing->experts, routing->top_k, chosen);
  const float best = rt_half_to_float(logits[chosen[0]]);
  float total = 0;
  for (int32_t i = 0; i < (routing->normalize ? routing->top_k : routing->experts); i++)
    total += expf(rt_half_to_float(logits[routing->normalize ? chosen[i] : i]) - best);
  for (int32_t slot = 0; slot < routing->top_k; slot++)
    mix[slot] = expf(rt_half_to_float(logits[chosen[slot]]) - best) / total;
}

static bool is_in_a_group(const rt_group_job *job, int32_t row) {
  return job->row_groups[row] >= 0 && job->row_groups[row] < job->routing.experts;
}

/* A counting sort, which keeps each group's rows in order. */
static void list_rows(const rt_group_job *job) {
  const rt_rows *rows = &job->rows;
  int32_t cursors[RT_MAX_EXPERTS] = {0};
  for (int32_t row = 0; row < rows->count; row++)
    if (is_in_a_group(job, row)) cursors[job->row_groups[row]]++;

  int32_t position = 0, tile = 0;
  for (int32_t group = 0; group < job->routing.experts; group++) {
    const int32_t end = position + cursors[group];
    cursors[group] = position;
    while (position < end) {
      const int32_t count = rt_min(end - position, rows->tile_rows);
      rows->tiles[tile++] = (rt_tile){.group = group, .first = position, .count = count};
      position += count;
    }
  }
  while (tile < rows->tile_count) rows->tiles[tile++] = (rt_tile){0};

  for (int32_t row = 0; row < rows->count; row++) {
    if (is_in_a_group(job, row))
      rows->order[cursors[job->row_groups[row]]++] = row;
    else
      for (int32_t i = 0; i < job->n; i++) job->output[(int64_t)row * job->n + i] = RT_HALF_NAN;
  }
}

rt_status rt_cpu_group(rt_device *device, const rt_group_job *job) {
  (void)device;
  for (int64_t token = 0; job->routing.logits && token < job->tokens; token++) {
    const int64_t row = token * job->routing.top_k;
    route_token(&job->routing, token, job->chosen + row, job->mix + row);
  }
  if (job->rows.order) list_rows(job);
  return RT_OK;
}
