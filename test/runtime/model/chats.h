/* For a test of one file that runs toy decoders. Each step is compared with one plain run over the
 * whole sequence. */
#ifndef TEST_RUNTIME_MODEL_CHATS_H
#define TEST_RUNTIME_MODEL_CHATS_H

#include <math.h>

#include "assertions.h"
#include "mock_graphs.h"
#include "onnx-to-hip/decoder.h"
#include "rig.h"
#include "toy_decoder.h"

enum { NO_SUCH_DEVICE = 77, MOST_SEQUENCES = 3, LONGEST = TOY_POSITIONS + 1 };

static rt_program program;
static rt_model *model;
/* On a context of its own, so that it disturbs nothing. */
static rt_context *plain_context;
static rt_model *plain_model;

typedef struct chat {
  rt_decoder *decoder;
  const rt_decoder_info *info;
  int64_t history[MOST_SEQUENCES][LONGEST];
} chat;

static inline rt_status run_plainly(rt_model *which, int64_t *ids, int64_t length,
                                    float *last_row) {
  static int32_t mask[LONGEST], positions[TOY_STREAMS * LONGEST];
  static float logits[LONGEST][TOY_VOCABULARY], zeros[TOY_HEAD * TOY_VOCABULARY];
  for (int64_t i = 0; i < TOY_STREAMS * length; i++)
    mask[i % length] = 1, positions[i] = (int32_t)(i % length);
  rt_tensor inputs[TOY_INPUTS + TOY_STATES] = {
      {ids, length * sizeof *ids}, {mask, sizeof mask}, {positions, sizeof positions}};
  for (int32_t i = 0; i < program.input_count; i++) {
    rt_tensor *input = &inputs[i];
    if (i >= TOY_PAST_KEY) *input = (rt_tensor){zeros, sizeof zeros};
    input->type = program.inputs[i].type;
    input->rank = program.inputs[i].rank;
    /* The first dynamic size is the batch, and the second a length. */
    for (int32_t axis = 0, dynamic = 0; axis < input->rank; axis++) {
      const int64_t size = program.inputs[i].shape[axis];
      input->shape[axis] = size != RT_DYNAMIC ? size
                           : !dynamic++       ? 1
                           : i < TOY_PAST_KEY ? length
                                              : 0;
    }
  }
  rt_tensor outputs[TOY_OUTPUTS + TOY_STATES] = {[TOY_LOGITS] = {logits, sizeof logits}};
  const rt_run_args args = {sizeof args,          0,      program.input_count,
                            program.output_count, inputs, outputs};
  const rt_status status = rt_model_run(which, &args);
  memcpy(last_row, logits[length - 1], sizeof *logits);
  return status;
}

static inline rt_status open_chat(chat *c, int32_t batch, int64_t capacity) {
  const rt_decoder_options options = {sizeof options, batch, capacity};
  const rt_status status = rt_decoder_create(model, &options, &c->decoder);
  c->info = rt_decoder_describe(c->decoder);
  return status;
}

static inline bool matches_plain_run(int64_t *ids, int64_t length, const float *logits,
                                     int64_t best) {
  float expected[TOY_VOCABULARY];
  bool right = run_plainly(plain_model, ids, length, expected) == RT_OK && best >= 0 &&
               best < TOY_VOCABULARY;
  for (int i = 0; right && i < TOY_VOCABULARY; i++)
    right = fabsf(logits[i] - expected[i]) < 1e-4f && logits[i] <= logits[best];
  return right;
}

/* Appends new ids. Their padding is no valid id. */
static inline bool appends(chat *c, const int64_t new_counts[MOST_SEQUENCES]) {
  static int64_t ids[MOST_SEQUENCES * LONGEST];
  static uint32_t random;
  float logits[MOST_SEQUENCES][TOY_VOCABULARY];
  int64_t best[MOST_SEQUENCES], ends[MOST_SEQUENCES], count = 0;
  const int64_t batch = c->info->batch;
  for (int64_t b = 0; b < batch; b++) count = new_counts[b] > count ? new_counts[b] : count;
  for (int64_t b = 0; b < batch; b++) {
    ends[b] = c->info->lengths[b];
    for (int64_t i = 0; i < count; i++) {
      random = random * 1664525 + 1013904223;
      ids[b * count + i] = i < new_counts[b] ? (int64_t)(random >> 16) % TOY_VOCABULARY : -99;
      if (i < new_counts[b]) c->history[b][ends[b]++] = ids[b * count + i];
    }
  }
  const rt_step_args args = {sizeof args, 0,   count, ids, batch > 1 ? new_counts : NULL,
                             *logits,     best};
  bool right = rt_decoder_step(c->decoder, &args) == RT_OK;
  for (int64_t b = 0; b < batch; b++)
    right = right && c->info->lengths[b] == ends[b] &&
            matches_plain_run(c->history[b], ends[b], logits[b], best[b]);
  return right;
}

#define APPENDS(c, ...) appends(c, (const int64_t[MOST_SEQUENCES]){__VA_ARGS__})

static inline rt_status step_once(const chat *c, int64_t id) {
  int64_t best = 0;
  const rt_step_args args = {sizeof args, .count = 1, .token_ids = &id, .best_tokens = &best};
  return rt_decoder_step(c->decoder, &args);
}

static inline void test_each_allocation_failing(chat *c) {
  int injected = 0;
  for (bool done = false; !done && injected < 100;) {
    counts.failing_allocation = counts.allocations + ++injected;
    done = open_chat(c, 2, 30) == RT_OK && APPENDS(c, 1, 1) && APPENDS(c, 20, 3);
    counts.failing_allocation = 0;
    CHECK(done || strstr(rt_context_error(context), "injected") != NULL);
    CHECK(!c->decoder || (APPENDS(c, 1, 1) && APPENDS(c, 1, 1)));
    rt_decoder_destroy(c->decoder);
    rt_model_destroy(model);
    c->decoder = NULL;
    CHECK(rt_model_create(context, &program, &model) == RT_OK);
  }
  CHECK(injected > TOY_INPUTS && injected < 100);
}

static inline void run_test(void (*test)(chat *)) {
  static chat c;
  c.decoder = NULL;
  CHECK(rt_model_create(context, &program, &model) == RT_OK);
  CHECK(rt_model_create(plain_context, &program, &plain_model) == RT_OK);
  test(&c);
  rt_model_destroy(plain_model);
  rt_decoder_destroy(c.decoder);
  rt_model_destroy(model);
}

/* Runs the tests on the back end that is named. On cpu it runs them again with graphs, and with
 * counts of what they cost. Returns the program's exit status. */
static inline int run_chats(int argc, char **argv, void (*tests)(bool is_counted)) {
  if (argc != 2) return EXIT_FAILURE;
  const rt_context_options options = {sizeof options, .backend = argv[1],
                                      .device_choice = RT_DEVICE_BEST},
                           cpu = {sizeof cpu, .backend = "cpu"};
  const rt_status status = rt_context_create(&options, &context);
  if (status != RT_OK) {
    puts(rt_context_error(context));
    rt_context_destroy(context);
    return status == RT_UNAVAILABLE ? NO_SUCH_DEVICE : EXIT_FAILURE;
  }
  CHECK(rt_context_create(&cpu, &plain_context) == RT_OK);
  tests(false);
  rt_context_destroy(context);
  if (strcmp(argv[1], "cpu") == 0) {
    context = open_counted_context();
    add_mock_graphs(context);
    tests(true);
    rt_context_destroy(context);
  }
  context = NULL;
  CHECK(counts.live_allocations == 0 && graphs.live_graphs == 0);
  rt_context_destroy(plain_context);
  return report_checks();
}

#endif
