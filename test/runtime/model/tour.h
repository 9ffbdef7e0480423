/* A tour of the C API in steps: a context, a layer on batches that grow, a decoder and an engine.
 */
#ifndef TEST_RUNTIME_MODEL_TOUR_H
#define TEST_RUNTIME_MODEL_TOUR_H

#include <stdbool.h>

#include "onnx-to-hip/decoder.h"
#include "onnx-to-hip/engine.h"
#include "toy_decoder.h"
#include "toy_layer.h"

/* Enough tokens for the CPU's threads to share the work. */
enum { TOUR_TOKENS = 96, TOUR_SEQUENCES = 2, TOUR_STEPS = 13 };

typedef struct tour_results {
  float few[LAYER_WIDTH], many[TOUR_TOKENS][LAYER_WIDTH];
  float logits[TOUR_SEQUENCES][TOY_VOCABULARY];
  int64_t lengths[TOUR_SEQUENCES], drawn;
} tour_results;

/* Starts zeroed. */
typedef struct tour {
  rt_context *context;
  rt_model *layer, *language_model;
  rt_decoder *decoder;
  rt_engine *engine;
  void *memory;
  tour_results results;
} tour;

/* Once, before any tour. */
bool plan_tours(const char *test_name, const char *backend);

/* Steps go in order, from 0. One that failed may be taken again. */
rt_status take_step(tour *t, int step);
/* At any stage. The results stay. */
void end_tour(tour *t);
/* All steps and the end. It prints the error, if there is one. */
bool take_tour(tour *t);

bool have_same_bits(const tour *a, const tour *b);

#endif
