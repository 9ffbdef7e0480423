/* Random layers and their plain reference, for hip-bench and the runtime's tests. Nothing here
 * shares code with libruntime's layouts. Every function exits with a message when it fails. */
#ifndef HIP_BENCH_SYNTHETIC_H
#define HIP_BENCH_SYNTHETIC_H

#include <stdbool.h>

#include "allocation.h"
#include "numbers.h"
#include "onnx-to-hip/limits.h"
#include "random.h"
#include "tables/formats.h"

/* MXFP4, NVFP4 and FP8 fix their own block size and scale type. */
#define FORMAT_ID(id, ...) id,
typedef enum weight_format { RT_WEIGHT_FORMATS(FORMAT_ID) } weight_format;

typedef struct fc_spec {
  int64_t groups, n, k, block_size;
  int32_t zp_type;
  bool bias, padded_rows;
  weight_format weights;
  int32_t scale_type, bias_type; /* 0 is float16. */
  bool block_index;
  bool no_global_scales; /* The FP4 formats have them otherwise. */
} fc_spec;

typedef struct layer_spec {
  int64_t hidden, inter, experts, top_k, block_size;
  int32_t zp_types[3];
  bool bias, unnormalized, sparse_mixer;
  bool fc3; /* RT_ACTIVATION_SWIGLU_FC3 implies it. */
  weight_format weights;
  int32_t activation;                            /* 0 is interleaved SwiGLU. */
  int32_t type;                                  /* 0 is float16. */
  int32_t scale_types[3], bias_type, logit_type; /* 0 is the type above. */
  int32_t router_weights_type;                   /* 0 is none. */
} layer_spec;

typedef struct layer {
  layer_spec spec;     /* With its defaults filled in. */
  rt_fc fc1, fc2, fc3; /* All zeros if absent. */
} layer;

/* An rt_fc of host memory, and its copy on a device. */
rt_fc random_fc(random_stream *random, const fc_spec *spec);
rt_fc upload_fc(rt_context *context, const rt_fc *fc);
/* The context is NULL for host memory. */
void free_fc(rt_context *context, rt_fc *fc);
uint64_t fc_bytes(const rt_fc *fc);

layer random_layer(random_stream *random, const layer_spec *spec);
layer upload_layer(rt_context *context, const layer *host);
void free_layer(rt_context *context, layer *moe);
/* With gpt-oss's SwiGLU constants. The tokens and their tensors are left to the caller. */
rt_qmoe_args layer_args(const layer *moe);

/* ---- The reference: one token, in float64 ---- */

typedef struct token_route {
  int64_t experts[RT_MAX_TOP_K]; /* Best first. */
  double weights[RT_MAX_TOP_K];
} token_route;

/* The router's weights are NULL if the layer has none. */
token_route reference_route(const layer *moe, const void *logits, const void *router_weights);
void reference_fc(const rt_fc *fc, int64_t groups, int64_t group, const double *input,
                  double *output);
void reference_experts(const layer *moe, const void *input, const token_route *route,
                       double *output);
/* Routing and then the experts, for a layer without router weights. */
void reference_layer(const layer *moe, const void *input, const void *logits, double *output);

#endif
