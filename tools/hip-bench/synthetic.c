#include "synthetic.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "arithmetic.h"
#include "half.h"

static _Noreturn void die(const char *message) {
  fprintf(stderr, "%s: %s\n", program_invocation_short_name, message);
  exit(1);
}

void *allocate(size_t bytes) {
  void *memory = calloc(bytes ? bytes : 1, 1);
  if (!memory) die("out of host memory");
  return memory;
}

void require(rt_context *context, rt_status status) {
  if (status != RT_OK) die(rt_context_error(context));
}

void *upload(rt_context *context, const void *host, uint64_t bytes) {
  void *device = NULL;
  require(context, rt_device_alloc(context, bytes, &device));
  require(context, rt_copy_to_device(context, device, host, bytes));
  return device;
}

/* SplitMix64. */
uint64_t random_bits(random_stream *random) {
  uint64_t bits = random->state += 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

static double uniform(random_stream *random) {
  return (double)(random_bits(random) >> 11) * 0x1p-53;
}

uint16_t *random_normal_halves(random_stream *random, int64_t count, double deviation) {
  uint16_t *halves = allocate((size_t)count * sizeof *halves);
  for (int64_t i = 0; i < count; i++) {
    const float radius = sqrtf(-2 * logf((float)(1 - uniform(random))));
    halves[i] =
        rt_half_from_float((float)deviation * radius * cosf((float)(2 * M_PI * uniform(random))));
  }
  return halves;
}

static rt_span random_bytes(random_stream *random, int64_t count) {
  uint64_t *words = allocate((size_t)rt_round_up(count, sizeof *words));
  for (int64_t i = 0; i < rt_ceil_div(count, sizeof *words); i++) words[i] = random_bits(random);
  return (rt_span){words, (uint64_t)count};
}

static rt_span uniform_halves(random_stream *random, int64_t count, double low, double high) {
  uint16_t *halves = allocate((size_t)count * sizeof *halves);
  for (int64_t i = 0; i < count; i++)
    halves[i] = rt_half_from_float((float)(low + (high - low) * uniform(random)));
  return (rt_span){halves, (uint64_t)count * sizeof *halves};
}

rt_fc random_fc(random_stream *random, const fc_spec *spec) {
  const int64_t blocks = spec->block_size ? rt_ceil_div(spec->k, spec->block_size) : 1;
  const int64_t rows = spec->groups * spec->n;
  const int64_t row_codes = spec->padded_rows ? blocks * spec->block_size : spec->k;
  const double scale = 0.4 / sqrt((double)spec->k); /* Keeps results as large as inputs. */
  rt_fc fc = {.struct_size = sizeof fc,
              .bits = 4,
              .n = spec->n,
              .k = spec->k,
              .block_size = spec->block_size,
              .scale_type = RT_TYPE_FLOAT16,
              .zp_type = spec->zp_type};
  fc.weights = random_bytes(random, rows * row_codes / 2);
  fc.scales = uniform_halves(random, rows * blocks, -scale, scale);
  if (spec->zp_type == RT_TYPE_FLOAT16) {
    fc.zp_elem_size = 2;
    fc.zero_points = uniform_halves(random, rows * blocks, -1, 16);
  } else if (spec->zp_type == RT_TYPE_UINT8) {
    fc.zp_elem_size = 1;
    fc.zero_points =
        random_bytes(random, spec->block_size ? rows * rt_ceil_div(blocks, 2)
                                              : spec->groups * rt_ceil_div(spec->n, 2));
  }
  if (spec->bias) {
    fc.bias_type = RT_TYPE_FLOAT16;
    fc.bias = uniform_halves(random, rows, -0.5, 0.5);
  }
  return fc;
}

rt_fc upload_fc(rt_context *context, const rt_fc *fc) {
  rt_fc copy = *fc;
  rt_span *spans[] = {&copy.weights, &copy.scales, &copy.zero_points, &copy.bias};
  for (int i = 0; i < 4; i++) spans[i]->data = upload(context, spans[i]->data, spans[i]->bytes);
  return copy;
}

void free_fc(rt_context *context, rt_fc *fc) {
  const void *tensors[] = {fc->weights.data, fc->scales.data, fc->zero_points.data, fc->bias.data};
  for (int i = 0; i < 4; i++) {
    if (context)
      rt_device_free(context, (void *)tensors[i]);
    else
      free((void *)tensors[i]);
  }
  *fc = (rt_fc){0};
}

layer random_layer(random_stream *random, const layer_spec *spec) {
  fc_spec fc = {spec->experts,     2 * spec->inter, spec->hidden, spec->block_size,
                spec->zp_types[0], spec->bias,      false};
  layer moe = {.spec = *spec, .fc1 = random_fc(random, &fc)};
  fc.n = spec->hidden;
  fc.k = spec->inter;
  fc.zp_type = spec->zp_types[1];
  moe.fc2 = random_fc(random, &fc);
  return moe;
}

layer upload_layer(rt_context *context, const layer *host) {
  return (layer){host->spec, upload_fc(context, &host->fc1), upload_fc(context, &host->fc2)};
}

void free_layer(rt_context *context, layer *moe) {
  free_fc(context, &moe->fc1);
  free_fc(context, &moe->fc2);
}

rt_qmoe_args layer_args(const layer *moe) {
  return (rt_qmoe_args){.struct_size = sizeof(rt_qmoe_args),
                        .type = RT_TYPE_FLOAT16,
                        .experts = moe->spec.experts,
                        .top_k = moe->spec.top_k,
                        .fc1 = &moe->fc1,
                        .fc2 = &moe->fc2,
                        .router_type = RT_TYPE_FLOAT16,
                        .normalize_routing_weights = !moe->spec.unnormalized,
                        .activation = moe->spec.halves ? RT_ACTIVATION_SWIGLU_HALVES
                                                       : RT_ACTIVATION_SWIGLU_INTERLEAVED,
                        .activation_alpha = 1.702F,
                        .activation_beta = 1,
                        .swiglu_limit = 7};
}
