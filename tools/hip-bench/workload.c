#include "workload.h"

#include <math.h>
#include <stdlib.h>

#include "half.h"
#include "timing.h"

static const size_t half = sizeof(uint16_t);

typedef struct replay {
  rt_context *context;
  rt_qmoe_args args[LAYERS];
} replay;

/* Skewed routing makes every token choose expert 0, the most that one expert can get. */
static uint16_t *random_logits(random_stream *random, const layer_spec *spec, int64_t tokens,
                               bool skewed) {
  uint16_t *logits = random_normal_halves(random, tokens * spec->experts, 1);
  for (int64_t token = 0; skewed && token < tokens; token++)
    logits[token * spec->experts] = rt_half_from_float(6);
  return logits;
}

workload create_workload(rt_context *context, const layer_spec *spec, int64_t most_tokens,
                         bool skewed) {
  random_stream random = {1};
  layer host = random_layer(&random, spec);
  workload work = {.skewed = skewed};
  work.probe_inputs = random_normal_halves(&random, PROBES * spec->hidden, 1);
  work.probe_logits = random_logits(&random, spec, PROBES, skewed);
  work.probe_outputs = allocate((size_t)(PROBES * spec->hidden) * sizeof(double));
  work.input = random_normal_halves(&random, most_tokens * spec->hidden, 1);
  for (int64_t i = 0; i < PROBES; i++)
    reference_layer(&host, work.probe_inputs + i * spec->hidden,
                    work.probe_logits + i * spec->experts, work.probe_outputs + i * spec->hidden);
  for (int i = 0; i < LAYERS; i++) work.layers[i] = upload_layer(context, &host);
  free_layer(NULL, &host);
  return work;
}

void destroy_workload(rt_context *context, workload *work) {
  for (int i = 0; i < LAYERS; i++) free_layer(context, &work->layers[i]);
  free(work->input);
  free(work->probe_inputs);
  free(work->probe_logits);
  free(work->probe_outputs);
}

static int64_t probe_token(int64_t probe, int64_t tokens) {
  return tokens < PROBES ? probe : probe * (tokens - 1) / (PROBES - 1);
}

static void place_probes(uint16_t *rows, const uint16_t *probes, int64_t tokens, int64_t width) {
  for (int64_t i = 0; i < PROBES && i < tokens; i++)
    memcpy(rows + probe_token(i, tokens) * width, probes + i * width, (size_t)width * half);
}

static int64_t count_active(const layer_spec *spec, const uint16_t *logits, int64_t tokens) {
  int64_t active = 0;
  for (int64_t expert = 0; expert < spec->experts; expert++) {
    int64_t token = 0;
    while (token < tokens && !is_chosen(spec, logits + token * spec->experts, expert)) token++;
    active += token < tokens;
  }
  return active;
}

static double megabytes(const rt_fc *fc) {
  return (double)(fc->weights.bytes + fc->scales.bytes + fc->zero_points.bytes + fc->bias.bytes) /
         1e6;
}

static rt_status run_layers(void *argument) {
  const replay *all = argument;
  rt_status status = RT_OK;
  for (int i = 0; i < LAYERS && status == RT_OK; i++)
    status = wrap_qmoe(all->context, &all->args[i]);
  return status;
}

/* Runs the first layer, which has the probes' logits, over an output of NaNs. */
static double check(rt_context *context, const workload *work, const rt_qmoe_args *args,
                    uint16_t *output) {
  const int64_t hidden = args->fc2->n;
  const size_t bytes = (size_t)(args->tokens * hidden) * half;
  memset(output, 0xFF, bytes);
  require(context, rt_copy_to_device(context, args->output, output, bytes));
  require(context, wrap_qmoe(context, args));
  require(context, rt_copy_to_host(context, output, args->output, bytes));
  for (int64_t i = 0; i < args->tokens * hidden; i++)
    if ((output[i] & RT_HALF_INFINITY) == RT_HALF_INFINITY) return INFINITY;
  double worst = 0;
  for (int64_t i = 0; i < PROBES && i < args->tokens; i++)
    worst = fmax(worst, row_error(output + probe_token(i, args->tokens) * hidden,
                                  work->probe_outputs + i * hidden, hidden));
  return worst;
}

measurement measure(rt_context *context, const workload *work, int64_t tokens, int32_t repeats) {
  const layer_spec *spec = &work->layers[0].spec;
  const size_t bytes = (size_t)(tokens * spec->hidden) * half;
  uint16_t *rows = memcpy(allocate(bytes), work->input, bytes);
  place_probes(rows, work->probe_inputs, tokens, spec->hidden);
  void *input = upload(context, rows, bytes), *output = upload(context, rows, bytes);

  measurement result = {0};
  replay all = {.context = context};
  random_stream random = {2};
  for (int i = 0; i < LAYERS; i++) {
    const layer *moe = &work->layers[i];
    uint16_t *logits = random_logits(&random, spec, tokens, work->skewed);
    if (i == 0) place_probes(logits, work->probe_logits, tokens, spec->experts);
    result.active_megabytes += (double)count_active(spec, logits, tokens) / (double)spec->experts *
                               (megabytes(&moe->fc1) + megabytes(&moe->fc2)) / LAYERS;
    all.args[i] = layer_args(moe);
    all.args[i].tokens = tokens;
    all.args[i].input = input;
    all.args[i].output = output;
    all.args[i].router_logits = upload(context, logits, (size_t)(tokens * spec->experts) * half);
    free(logits);
  }

  result.error = check(context, work, &all.args[0], rows);
  if (result.error <= FLOAT16_TOLERANCE)
    require(context, rt_private_time(context, run_layers, &all, repeats, &result.microseconds));
  result.microseconds /= LAYERS;

  for (int i = 0; i < LAYERS; i++) rt_device_free(context, (void *)all.args[i].router_logits);
  rt_device_free(context, input);
  rt_device_free(context, output);
  free(rows);
  return result;
}
