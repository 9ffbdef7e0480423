/* A context and random tensors, for the tests that call QMoE on whole batches. */
#ifndef TEST_RUNTIME_OPS_MIRRORS_H
#define TEST_RUNTIME_OPS_MIRRORS_H

#include "assertions.h"
#include "base/types.h"
#include "synthetic.h"

enum { SKIPPED = 77 };

/* A tensor on the host, and its copy on the device. */
typedef struct mirror {
  void *host, *device;
  size_t bytes;
  int32_t type;
} mirror;

static random_stream stream = {6};

static inline _Noreturn void skip(const char *reason) {
  printf("skipped: %s\n", reason);
  rt_context_destroy(context);
  exit(SKIPPED);
}

static inline void open_or_skip(const char *backend, bool batch_invariant) {
  const rt_context_options options = {.struct_size = sizeof options,
                                      .backend = backend,
                                      .batch_invariant = batch_invariant,
                                      .device_choice = RT_DEVICE_BEST};
  const rt_status created = rt_context_create(&options, &context);
  if (created == RT_UNAVAILABLE) skip(rt_context_error(context));
  require(context, created);
}

static inline mirror mirror_of(void *host, int32_t type, int64_t count) {
  const size_t bytes = (size_t)rt_bytes_of(type, count);
  return (mirror){host, upload(context, host, bytes), bytes, type};
}

static inline mirror random_rows(int32_t type, int64_t rows, int64_t width) {
  if (type == RT_TYPE_NONE) return (mirror){0};
  return mirror_of(random_normal(&stream, type, rows * width, 1), type, rows * width);
}

static inline const void *row_of(const mirror *tensor, int64_t row, int64_t width) {
  return tensor->host ? (const char *)tensor->host + rt_bytes_of(tensor->type, row * width) : NULL;
}

static inline void push(const mirror *tensor) {
  require(context, rt_copy_to_device(context, tensor->device, tensor->host, tensor->bytes));
}

static inline void pull(const mirror *tensor) {
  require(context, rt_copy_to_host(context, tensor->host, tensor->device, tensor->bytes));
}

static inline void release(const mirror *tensor) {
  rt_device_free(context, tensor->device);
  free(tensor->host);
}

/* A layer without router weights, and tensors for some tokens. */
typedef struct batch {
  layer host, device;
  int64_t tokens;
  mirror input, logits, output;
} batch;

static inline batch random_batch(const layer_spec *spec, int64_t tokens) {
  batch made = {.host = random_layer(&stream, spec), .tokens = tokens};
  made.device = upload_layer(context, &made.host);
  made.input = random_rows(made.host.spec.type, tokens, spec->hidden);
  made.logits = random_rows(made.host.spec.logit_type, tokens, spec->experts);
  const int64_t count = tokens * spec->hidden;
  made.output = mirror_of(allocate((size_t)rt_bytes_of(made.host.spec.type, count)),
                          made.host.spec.type, count);
  return made;
}

static inline void enqueue_tokens(const batch *all, int64_t first, int64_t count) {
  const layer_spec *spec = &all->host.spec;
  const int64_t skipped = rt_bytes_of(spec->type, first * spec->hidden);
  rt_qmoe_args args = layer_args(&all->device);
  args.tokens = count;
  args.input = (const char *)all->input.device + skipped;
  args.router_logits =
      (const char *)all->logits.device + rt_bytes_of(spec->logit_type, first * spec->experts);
  args.output = (char *)all->output.device + skipped;
  require(context, wrap_qmoe(context, &args));
}

/* In the output as it was last pulled. */
static inline bool is_right(const batch *all, int64_t token) {
  const layer_spec *spec = &all->host.spec;
  double *expected = allocate((size_t)spec->hidden * sizeof *expected);
  reference_layer(&all->host, row_of(&all->input, token, spec->hidden),
                  row_of(&all->logits, token, spec->experts), expected);
  const double error =
      row_error(spec->type, row_of(&all->output, token, spec->hidden), expected, spec->hidden);
  free(expected);
  return error <= tolerance_of(spec->type);
}

static inline void free_batch(batch *all) {
  release(&all->input);
  release(&all->logits);
  release(&all->output);
  free_layer(context, &all->device);
  free_layer(NULL, &all->host);
}

#endif
