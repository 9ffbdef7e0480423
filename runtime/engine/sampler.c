#include "sampler.h"

#include <stdlib.h>
#include <string.h>

rt_status rt_open_sampler(rt_sampler *sampler, const rt_runner *runner) {
  const size_t rows = (size_t)runner->room->pass_rows;
  *sampler = (rt_sampler){runner, calloc(rows, sizeof(rt_row_rules)),
                          .drawn = calloc(rows, sizeof(rt_drawn))};
  return sampler->rules && sampler->drawn ? RT_OK : rt_out_of_host_memory(&runner->context->error);
}

void rt_close_sampler(rt_sampler *sampler) {
  if (!sampler->runner) return;
  rt_buffer_release(sampler->runner->context, &sampler->on_device);
  rt_device_free(sampler->runner->context, sampler->known_tokens);
  free(sampler->rules);
  free(sampler->drawn);
  free(sampler->staged);
}

static size_t adjustment_bytes(const rt_row_rules *rules) {
  return (size_t)rules->adjustment_count * sizeof(rt_adjustment);
}

/* It doubles, since each growth makes the graphs be recorded again. */
static rt_status make_room(rt_sampler *sampler, size_t bytes) {
  rt_context *context = sampler->runner->context;
  if (bytes > sampler->staged_bytes) {
    free(sampler->staged);
    sampler->staged_bytes = 0;
    sampler->staged = malloc(2 * bytes);
    if (!sampler->staged) return rt_out_of_host_memory(&context->error);
    sampler->staged_bytes = 2 * bytes;
  }
  const size_t drawn_bytes = (size_t)sampler->runner->room->pass_rows * sizeof(rt_drawn);
  return rt_buffer_reserve(context, &sampler->on_device, sampler->staged_bytes + drawn_bytes);
}

/* Gives where it will be on the device. */
static const void *stage(rt_sampler *sampler, size_t *used, const void *data, size_t bytes) {
  if (bytes) memcpy(sampler->staged + *used, data, bytes);
  *used += bytes;
  return (char *)sampler->on_device.data + *used - bytes;
}

static size_t tally_bytes(const rt_sampling *job) {
  return (size_t)job->rows * (size_t)job->views * (size_t)rt_tally_count(job->width) *
         sizeof(rt_tally);
}

rt_status rt_send_rules(rt_sampler *sampler, int32_t rows) {
  const rt_runner *runner = sampler->runner;
  rt_context *context = runner->context;
  rt_sampling *job = &sampler->job;
  *job = (rt_sampling){
      .type = runner->logit_type, .rows = rows, .width = (int32_t)runner->vocabulary, .views = 1};
  if (!rows) return RT_OK;
  size_t used = (size_t)rows * sizeof(rt_row_rules), bytes = used;
  for (const rt_row_rules *own = sampler->rules; own < sampler->rules + rows; own++) {
    bytes += adjustment_bytes(own) + (own->allowed ? rt_mask_bytes(runner) : 0);
    if (own->alternatives >= 0) job->views = 2;
  }
  RT_TRY(make_room(sampler, bytes));
  RT_TRY(rt_buffer_reserve(context, &context->scratch, tally_bytes(job)));
  for (int32_t row = 0; row < rows; row++) {
    rt_row_rules own = sampler->rules[row];
    own.allowed = own.allowed ? stage(sampler, &used, own.allowed, rt_mask_bytes(runner))
                              : sampler->known_tokens;
    own.adjustments = stage(sampler, &used, own.adjustments, adjustment_bytes(&own));
    memcpy(sampler->staged + row * sizeof own, &own, sizeof own);
  }
  job->draws = sampler->on_device.data;
  job->drawn = (rt_drawn *)((char *)sampler->on_device.data + sampler->staged_bytes);
  return context->backend->copy(context->device, sampler->on_device.data, sampler->staged, used,
                                RT_TO_DEVICE);
}

rt_status rt_enqueue_draws(rt_sampler *sampler, const void *logits) {
  rt_context *context = sampler->runner->context;
  rt_sampling *job = &sampler->job;
  if (!job->rows) return RT_OK;
  job->logits = logits;
  job->tallies = context->scratch.data;
  const rt_tally_job tally = {(int64_t)(tally_bytes(job) / sizeof(rt_tally)), NULL, *job};
  RT_TRY(context->backend->tally(context->device, &tally));
  RT_TRY(context->backend->draw(context->device, job));
  return context->backend->copy(context->device, sampler->drawn, job->drawn,
                                (size_t)job->rows * sizeof(rt_drawn), RT_TO_HOST);
}
