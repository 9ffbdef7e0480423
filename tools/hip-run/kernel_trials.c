#include "kernel_trials.h"

#include <stdlib.h>

#include "base/types.h"
#include "tables/calls.h"

static void *place(trial *run, const void *host, size_t bytes) {
  return run->tensors[run->count++] = upload(run->context, host, bytes);
}

static void *random_tensor(trial *run, int32_t type, int64_t count) {
  void *host = random_normal(&run->random, type, count, 1);
  void *device = place(run, host, (size_t)count * rt_type_size(type));
  free(host);
  return device;
}

static void *input(trial *run, int64_t count) { return random_tensor(run, run->type, count); }

/* It starts as other numbers, so that a kernel which does nothing is found out. */
static void *output(trial *run, int64_t rows, int64_t width) {
  run->rows = rows;
  run->width = width;
  return run->output = input(run, rows * width);
}

rt_status enqueue_layer(trial *run, const work *what) {
  layer host = random_layer(&run->random, &what->spec);
  run->moe = upload_layer(run->context, &host);
  free_layer(NULL, &host);
  rt_qmoe_args args = layer_args(&run->moe);
  args.tokens = what->rows;
  args.input = input(run, what->rows * what->spec.hidden);
  args.router_logits = random_tensor(run, args.router_type, what->rows * args.experts);
  args.output = output(run, what->rows, what->spec.hidden);
  return wrap_qmoe(run->context, &args);
}

static rt_status enqueue_attention(trial *run, const work *what) {
  enum { HEADS = 4, KV_HEADS = 2, PAST = 150 };
  const int64_t total = PAST + what->rows, head = what->width;
  const int32_t last_position = (int32_t)total - 1;
  rt_attention_args args = {.struct_size = sizeof args,
                            .type = run->type,
                            .batch = 1,
                            .length = what->rows,
                            .past_length = PAST,
                            .heads = HEADS,
                            .kv_heads = KV_HEADS,
                            .head_size = head};
  args.query = input(run, what->rows * (HEADS + 2 * KV_HEADS) * head);
  args.past_key = args.present_key = input(run, KV_HEADS * total * head);
  args.past_value = args.present_value = input(run, KV_HEADS * total * head);
  args.last_positions = place(run, &last_position, sizeof last_position);
  args.output = output(run, what->rows, HEADS * head);
  return rt_op_attention(run->context, &args);
}

static rt_status enqueue_norm(trial *run, const work *what) {
  rt_norm_args args = {.struct_size = sizeof args,
                       .type = run->type,
                       .rows = what->rows,
                       .width = what->width,
                       .gain_type = run->type,
                       .epsilon = 1e-5F};
  args.input = input(run, what->rows * what->width);
  args.gain = input(run, what->width);
  args.output = output(run, what->rows, what->width);
  return rt_op_norm(run->context, &args);
}

static rt_status enqueue_softmax(trial *run, const work *what) {
  rt_axis_args args = {.struct_size = sizeof args,
                       .function = RT_AXIS_SOFTMAX,
                       .type = run->type,
                       .outer = what->rows,
                       .length = what->width,
                       .inner = 1};
  args.input = input(run, what->rows * what->width);
  args.output = output(run, what->rows, what->width);
  return rt_op_axis(run->context, &args);
}

static rt_status enqueue_dense(trial *run, const work *what) {
  rt_dense_args args = {.struct_size = sizeof args,
                        .type = run->type,
                        .batch = 1,
                        .rows = what->rows,
                        .k = what->width,
                        .n = what->width,
                        .is_transposed = what->is_transposed};
  args.left = input(run, what->rows * what->width);
  args.right = input(run, what->width * what->width);
  args.output = output(run, what->rows, what->width);
  return rt_op_dense(run->context, &args);
}

static rt_status enqueue_product(trial *run, const work *what) {
  const int64_t shape[] = {what->rows, what->width};
  rt_map_args args = {.struct_size = sizeof args,
                      .function = RT_MAP_Mul,
                      .input_type = run->type,
                      .output_type = run->type,
                      .rank = 2,
                      .input_shapes = {shape, shape},
                      .output_shape = shape};
  for (int i = 0; i < 2; i++) args.inputs[i] = input(run, what->rows * what->width);
  args.output = output(run, what->rows, what->width);
  return rt_op_map(run->context, &args);
}

static rt_status enqueue_convolution(trial *run, const work *what) {
  enum { TAPS = 4 };
  rt_convolution_args args = {.struct_size = sizeof args,
                              .type = run->type,
                              .batch = 1,
                              .length = what->rows,
                              .channels = what->width,
                              .taps = TAPS,
                              .dilation = 1,
                              .channels_last = 1,
                              .applies_silu = 1};
  args.input = input(run, what->rows * what->width);
  args.weights = input(run, what->width * TAPS);
  args.past = input(run, what->width * (TAPS - 1));
  args.present = input(run, what->width * (TAPS - 1));
  args.output = output(run, what->rows, what->width);
  return rt_op_convolution(run->context, &args);
}

/* The delta rule, for two value heads that share their queries and keys. */
static rt_status enqueue_recurrence(trial *run, const work *what) {
  enum { HEADS = 2 };
  const int64_t size = what->width;
  rt_recurrence_args args = {.struct_size = sizeof args,
                             .type = run->type,
                             .batch = 1,
                             .length = what->rows,
                             .query_heads = 1,
                             .key_heads = 1,
                             .value_heads = HEADS,
                             .key_size = size,
                             .value_size = size,
                             .gate_type = run->type,
                             .state_type = RT_TYPE_FLOAT32,
                             .scale = 1,
                             .normalizes = 1,
                             .rates_are_logits = 1};
  args.query = input(run, what->rows * (2 + HEADS) * size);
  args.rates = input(run, what->rows * HEADS);
  args.past = random_tensor(run, args.state_type, HEADS * size * size);
  args.present = random_tensor(run, args.state_type, HEADS * size * size);
  args.output = output(run, what->rows, HEADS * size);
  return rt_op_recurrence(run->context, &args);
}

/* One kernel runs every portable job, so this one stands for them all. */
static rt_status enqueue_top_k(trial *run, const work *what) {
  enum { K = 8 };
  rt_top_k_args args = {.struct_size = sizeof args,
                        .type = run->type,
                        .outer = what->rows,
                        .length = what->width,
                        .inner = 1,
                        .k = K};
  args.input = input(run, what->rows * what->width);
  args.indices = random_tensor(run, RT_TYPE_FLOAT32, what->rows * K * 2); /* Room for int64s. */
  args.output = output(run, what->rows, K);
  return rt_op_top_k(run->context, &args);
}

const named_work operator_trials[] = {
    {"attention, step", {enqueue_attention, .rows = 1, .width = 64}},
    {"attention, 64", {enqueue_attention, .rows = 20, .width = 64}},
    {"attention, 128", {enqueue_attention, .rows = 20, .width = 128}},
    {"attention, 256", {enqueue_attention, .rows = 5, .width = 256}},
    {"delta, step", {enqueue_recurrence, .rows = 1, .width = 128}},
    {"delta", {enqueue_recurrence, .rows = 40, .width = 32}},
    {"Conv, step", {enqueue_convolution, .rows = 1, .width = 1000}},
    {"Conv", {enqueue_convolution, .rows = 20, .width = 200}},
    {"norm", {enqueue_norm, .rows = 3, .width = 1000}},
    {"Softmax", {enqueue_softmax, .rows = 3, .width = 1000}},
    {"TopK", {enqueue_top_k, .rows = 3, .width = 128}},
    {"MatMul, step", {enqueue_dense, .rows = 1, .width = 200}},
    {"MatMul", {enqueue_dense, .rows = 100, .width = 72, .takes_tiles = true}},
    {"Gemm, step", {enqueue_dense, .rows = 1, .width = 200, .is_transposed = true}},
    {"Gemm", {enqueue_dense, .rows = 100, .width = 72, .takes_tiles = true, .is_transposed = true}},
    {"Mul", {enqueue_product, .rows = 3, .width = 1000}},
    {0}};
