/* hip-bench's command line. */
#ifndef HIP_BENCH_OPTIONS_H
#define HIP_BENCH_OPTIONS_H

#include "onnx-to-hip/model.h"
#include "progress_bar.h"
#include "synthetic.h"

enum { MOST_LISTED = 256, DECODE_STEPS = 128 };

typedef struct model {
  const char *name;
  int64_t hidden, inter, experts, top_k;
} model;

typedef struct options {
  rt_context_options device;
  const char *decoder; /* The path of a model.so, or NULL to time layers. */
  int64_t context, prefill;
  int64_t draft_tokens; /* 0 times a decoder's plain steps. */
  const char *routing;  /* The path of a model's router logits, or NULL for random ones. */
  bool csv, skewed, tune, host_bandwidth;
  layer_spec format;
  int32_t repeats;
  model models[MOST_LISTED];
  int64_t tokens[MOST_LISTED];
  int model_count, token_count;
} options;

/* Exits after --help, --version or a mistake. */
options parse_options(int argc, char **argv);

layer_spec spec_for(const options *chosen, const model *shape);
int64_t most_tokens(const options *chosen);

/* The bar is the context's. Returns false after reporting an error. */
bool bench_decoder(rt_context *context, const options *chosen, progress_bar *bar);
bool bench_drafts(rt_context *context, rt_model *loaded, const options *chosen);

/* Returns false after reporting an error, and has then stored nothing. */
bool tune(rt_context *context, const options *chosen);

bool bench_host_bandwidth(const options *chosen);

#endif
