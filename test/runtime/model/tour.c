#include "tour.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { PROMPT = 5, CAPACITY = 8 };

static const char *backend_name;
static const rt_program *layer;
static rt_program language_model;
static const int64_t ids[TOUR_SEQUENCES * PROMPT] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3};
static float values[TOUR_TOKENS * LAYER_WIDTH];

bool plan_tours(const char *test_name, const char *backend) {
  static char data_file_name[128];
  snprintf(data_file_name, sizeof data_file_name, "%s-%s.data", test_name, backend);
  for (size_t i = 0; i < sizeof values / sizeof *values; i++) values[i] = sinf((float)i);
  backend_name = backend;
  language_model = toy_recurrent_decoder(true);
  layer = toy_layer(data_file_name);
  return layer != NULL;
}

static rt_status open_context(tour *t) {
  const rt_context_options options = {.struct_size = sizeof options, .backend = backend_name};
  rt_context_destroy(t->context);
  return rt_context_create(&options, &t->context);
}

static rt_status run_layer(const tour *t, int64_t tokens, float *y) {
  const rt_tensor inputs[] = {
      {values, sizeof values, RT_MEMORY_HOST, RT_TYPE_FLOAT32, 2, 0, {tokens, LAYER_WIDTH}},
      {values, sizeof values, RT_MEMORY_HOST, RT_TYPE_FLOAT32, 2, 0, {tokens, LAYER_EXPERTS}}};
  rt_tensor output = {y, tokens * LAYER_WIDTH * sizeof *y};
  return rt_model_run(t->layer, &(rt_run_args){sizeof(rt_run_args), 0, 2, 1, inputs, &output});
}

static rt_status decode(tour *t, int64_t count) {
  const rt_step_args args = {sizeof args, 0, count, ids, NULL, t->results.logits[0]};
  const rt_status status = rt_decoder_step(t->decoder, &args);
  memcpy(t->results.lengths, rt_decoder_describe(t->decoder)->lengths, sizeof t->results.lengths);
  return status;
}

static rt_status open_engine(tour *t) {
  const rt_engine_options options = {sizeof options, .max_length = CAPACITY,
                                     .known_tokens = &(uint32_t){0xff}, .known_token_words = 1};
  return rt_engine_create(t->language_model, &options, &t->engine);
}

static rt_status draw(tour *t) {
  const rt_event *events = NULL;
  int64_t count = 0;
  const rt_status status = rt_engine_step(t->engine, &events, &count);
  if (count) t->results.drawn = events->token;
  return status;
}

rt_status take_step(tour *t, int step) {
  const rt_decoder_options room = {sizeof room, TOUR_SEQUENCES, CAPACITY};
  const rt_request request = {sizeof request, .prompt = ids, .prompt_length = PROMPT,
                              .temperature = 1, .repetition_penalty = 2};
  switch (step) {
  case 0:
    return open_context(t);
  case 1:
    return rt_device_alloc(t->context, sizeof values, &t->memory);
  case 2:
    return rt_model_create(t->context, layer, &t->layer);
  case 3:
    return run_layer(t, 1, t->results.few);
  case 4:
    return rt_model_create(t->context, &language_model, &t->language_model);
  case 5:
    return rt_decoder_create(t->language_model, &room, &t->decoder);
  case 6:
    return decode(t, PROMPT);
  case 8: /* Working memory grows under the graph that the step before has recorded. */
    return run_layer(t, TOUR_TOKENS, t->results.many[0]);
  case 10:
    return open_engine(t);
  case 11:
    return rt_engine_add(t->engine, &request, &(int64_t){0});
  case 12:
    return draw(t);
  default:
    return decode(t, 1);
  }
}

void end_tour(tour *t) {
  rt_engine_destroy(t->engine);
  rt_decoder_destroy(t->decoder);
  rt_model_destroy(t->language_model);
  rt_model_destroy(t->layer);
  rt_device_free(t->context, t->memory);
  rt_context_destroy(t->context);
  *t = (tour){.results = t->results};
}

bool take_tour(tour *t) {
  rt_status status = RT_OK;
  for (int step = 0; step < TOUR_STEPS && status == RT_OK; step++) status = take_step(t, step);
  if (status != RT_OK) fprintf(stderr, "%s\n", rt_context_error(t->context));
  end_tour(t);
  return status == RT_OK;
}

bool have_same_bits(const tour *a, const tour *b) {
  return memcmp((const char *)&a->results, (const char *)&b->results, sizeof a->results) == 0;
}
