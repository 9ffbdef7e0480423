#include "synthetic.h"

#include <math.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "base/types.h"

enum { FC_TENSORS = 6 };

typedef struct fc_tensors {
  rt_span *at[FC_TENSORS];
} fc_tensors;

static fc_tensors tensors_of(rt_fc *fc) {
  return (fc_tensors){{&fc->weights, &fc->scales, &fc->zero_points, &fc->bias, &fc->global_scales,
                       &fc->block_index}};
}

static int32_t type_or(int32_t type, int32_t fallback) { return type ? type : fallback; }

static rt_fc empty_fc(const fc_spec *spec) {
  const rt_weight_format *format = &rt_weight_formats[spec->weights];
  rt_fc fc = {sizeof fc,
              format->bits,
              spec->n,
              spec->k,
              format->block_size,
              format->scale_type,
              .code_type = format->code_type,
              .square_blocks = format->square_blocks};
  if (format->block_size == RT_ANY_BLOCK) {
    fc.block_size = spec->block_size;
    fc.scale_type = type_or(spec->scale_type, RT_TYPE_FLOAT16);
  }
  return fc;
}

/* Sized to keep results about as large as inputs. */
static void add_scales(random_stream *random, const fc_spec *spec, int64_t blocks, rt_fc *fc) {
  const bool fp4 = fc->code_type == RT_TYPE_FLOAT4E2M1;
  const double typical_code = !fc->code_type ? (1 << fc->bits) / 3.5 : fp4 ? 3 : 100;
  double largest = 1.8 / typical_code / sqrt((double)fc->k);
  if (spec->weights == FP8 || (fp4 && !spec->no_global_scales)) {
    /* As exporters do, NVFP4 fills the range of its scales and MXFP4 has global scales near 1. */
    const double global = spec->weights == MXFP4 ? 1 : fp4 ? largest / 448 : largest / 1.8;
    fc->global_scales =
        random_uniform(random, RT_TYPE_FLOAT32, spec->groups, global / 2, global * 3 / 2);
    largest /= global;
  }
  if (!fc->scale_type) return;
  const int64_t rows =
      fc->square_blocks && fc->block_size ? rt_ceil_div(fc->n, fc->block_size) : fc->n;
  fc->scales =
      random_uniform(random, fc->scale_type, spec->groups * rows * blocks, -largest, largest);
}

/* Float ones are fractional, and reach a little past the codes. */
static void add_zero_points(random_stream *random, const fc_spec *spec, int64_t blocks, rt_fc *fc) {
  const int64_t rows = spec->groups * fc->n;
  fc->zp_type = spec->zp_type;
  fc->zp_elem_size = (int32_t)rt_type_size(fc->zp_type);
  if (fc->zp_type != RT_TYPE_UINT8)
    fc->zero_points = random_uniform(random, fc->zp_type, rows * blocks, -1, 1 << fc->bits);
  else if (fc->block_size)
    fc->zero_points = random_bytes(random, rows * rt_ceil_div(blocks * fc->bits, 8));
  else
    fc->zero_points = random_bytes(random, spec->groups * rt_ceil_div(fc->n * fc->bits, 8));
}

static rt_span random_block_index(random_stream *random, int64_t k, int64_t blocks) {
  int32_t *index = allocate((size_t)k * sizeof *index);
  for (int64_t i = 0; i < k; i++) index[i] = (int32_t)(random_bits(random) % (uint64_t)blocks);
  return (rt_span){index, (uint64_t)k * sizeof *index};
}

rt_fc random_fc(random_stream *random, const fc_spec *spec) {
  rt_fc fc = empty_fc(spec);
  const int64_t blocks = fc.block_size ? rt_ceil_div(fc.k, fc.block_size) : 1;
  const int64_t rows = spec->groups * fc.n;
  const int64_t bytes = rows * (spec->padded_rows ? blocks * fc.block_size : fc.k) * fc.bits / 8;
  fc.weights = fc.code_type == RT_TYPE_FLOAT8E4M3FN ? random_e4m3_codes(random, bytes)
                                                    : random_bytes(random, bytes);
  add_scales(random, spec, blocks, &fc);
  if (spec->zp_type) add_zero_points(random, spec, blocks, &fc);
  if (spec->bias) {
    fc.bias_type = type_or(spec->bias_type, RT_TYPE_FLOAT16);
    fc.bias = random_uniform(random, fc.bias_type, rows, -0.5, 0.5);
  }
  if (spec->block_index) fc.block_index = random_block_index(random, fc.k, blocks);
  return fc;
}

rt_fc upload_fc(rt_context *context, const rt_fc *fc) {
  rt_fc copy = *fc;
  const fc_tensors tensors = tensors_of(&copy);
  for (int i = 0; i < FC_TENSORS; i++)
    tensors.at[i]->data = upload(context, tensors.at[i]->data, tensors.at[i]->bytes);
  return copy;
}

void free_fc(rt_context *context, rt_fc *fc) {
  const fc_tensors tensors = tensors_of(fc);
  for (int i = 0; i < FC_TENSORS; i++) {
    if (context)
      rt_device_free(context, (void *)tensors.at[i]->data);
    else
      free((void *)tensors.at[i]->data);
  }
  *fc = (rt_fc){0};
}

uint64_t fc_bytes(const rt_fc *fc) {
  rt_fc copy = *fc;
  const fc_tensors tensors = tensors_of(&copy);
  uint64_t bytes = 0;
  for (int i = 0; i < FC_TENSORS; i++) bytes += tensors.at[i]->bytes;
  return bytes;
}

static layer_spec with_defaults(layer_spec spec) {
  if (!spec.activation) spec.activation = RT_ACTIVATION_SWIGLU_INTERLEAVED;
  spec.fc3 |= spec.activation == RT_ACTIVATION_SWIGLU_FC3;
  spec.type = type_or(spec.type, RT_TYPE_FLOAT16);
  spec.bias_type = type_or(spec.bias_type, spec.type);
  spec.logit_type = type_or(spec.logit_type, spec.type);
  for (int i = 0; i < 3; i++) spec.scale_types[i] = type_or(spec.scale_types[i], spec.type);
  return spec;
}

static rt_fc layer_fc(random_stream *random, const layer_spec *spec, int which, int64_t n,
                      int64_t k) {
  return random_fc(random, &(fc_spec){spec->experts, n, k, spec->block_size, spec->zp_types[which],
                                      spec->bias, .weights = spec->weights,
                                      .scale_type = spec->scale_types[which],
                                      .bias_type = spec->bias_type});
}

layer random_layer(random_stream *random, const layer_spec *spec) {
  layer moe = {.spec = with_defaults(*spec)};
  const bool fused = moe.spec.activation == RT_ACTIVATION_SWIGLU_INTERLEAVED ||
                     moe.spec.activation == RT_ACTIVATION_SWIGLU_HALVES;
  moe.fc1 = layer_fc(random, &moe.spec, 0, (fused ? 2 : 1) * spec->inter, spec->hidden);
  moe.fc2 = layer_fc(random, &moe.spec, 1, spec->hidden, spec->inter);
  if (moe.spec.fc3) moe.fc3 = layer_fc(random, &moe.spec, 2, spec->inter, spec->hidden);
  return moe;
}

layer upload_layer(rt_context *context, const layer *host) {
  return (layer){host->spec, upload_fc(context, &host->fc1), upload_fc(context, &host->fc2),
                 upload_fc(context, &host->fc3)};
}

void free_layer(rt_context *context, layer *moe) {
  free_fc(context, &moe->fc1);
  free_fc(context, &moe->fc2);
  free_fc(context, &moe->fc3);
}

rt_qmoe_args layer_args(const layer *moe) {
  return (rt_qmoe_args){.struct_size = sizeof(rt_qmoe_args),
                        .type = moe->spec.type,
                        .experts = moe->spec.experts,
                        .top_k = moe->spec.top_k,
                        .fc1 = &moe->fc1,
                        .fc2 = &moe->fc2,
                        .fc3 = moe->spec.fc3 ? &moe->fc3 : NULL,
                        .router_type = moe->spec.logit_type,
                        .router_weights_type = moe->spec.router_weights_type,
                        .normalize_routing_weights = !moe->spec.unnormalized,
                        .use_sparse_mixer = moe->spec.sparse_mixer,
                        .activation = moe->spec.activation,
                        .activation_alpha = 1.702F,
                        .activation_beta = 1,
                        .swiglu_limit = 7};
}
