/* Random layers and their plain reference, for hip-bench and the runtime's tests. Nothing here
 * shares code with libruntime's layouts. Every function exits with a message when it fails. */
#ifndef HIP_BENCH_SYNTHETIC_H
#define HIP_BENCH_SYNTHETIC_H

#include <stdbool.h>
#include <stddef.h>

#include "onnx-to-hip/runtime.h"

/* The most that a float16 result may be off: the relative L2 error of its worst row. */
#define FLOAT16_TOLERANCE 4e-3

typedef struct random_stream {
  uint64_t state;
} random_stream;

typedef struct fc_spec {
  int64_t groups, n, k, block_size;
  int32_t zp_type;
  bool bias, padded_rows;
} fc_spec;

typedef struct layer_spec {
  int64_t hidden, inter, experts, top_k, block_size;
  int32_t zp_types[2];
  bool bias, halves, unnormalized;
} layer_spec;

typedef struct layer {
  layer_spec spec;
  rt_fc fc1, fc2;
} layer;

void *allocate(size_t bytes);
void require(rt_context *context, rt_status status);
void *upload(rt_context *context, const void *host, uint64_t bytes);

uint64_t random_bits(random_stream *random);
uint16_t *random_normal_halves(random_stream *random, int64_t count, double deviation);

/* An rt_fc of host memory, and its copy on a device. */
rt_fc random_fc(random_stream *random, const fc_spec *spec);
rt_fc upload_fc(rt_context *context, const rt_fc *fc);
/* The context is NULL for host memory. */
void free_fc(rt_context *context, rt_fc *fc);

layer random_layer(random_stream *random, const layer_spec *spec);
layer upload_layer(rt_context *context, const layer *host);
void free_layer(rt_context *context, layer *moe);
/* With gpt-oss's SwiGLU constants. The tokens and their tensors are left to the caller. */
rt_qmoe_args layer_args(const layer *moe);

/* Whether a token with these logits is routed to this expert. */
bool is_chosen(const layer_spec *spec, const uint16_t *logits, int64_t expert);

/* One token, in float64. */
void reference_fc(const rt_fc *fc, int64_t groups, int64_t group, const double *input,
                  double *output);
void reference_layer(const layer *moe, const uint16_t *input, const uint16_t *logits,
                     double *output);

/* Infinite if the row holds a NaN. */
double row_error(const uint16_t *found, const double *expected, int64_t n);

#endif
