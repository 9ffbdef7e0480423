/* Runs small random layers and operators on a GPU and on the CPU, and compares the results. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/types.h"
#include "core/tuning.h"
#include "doctor.h"
#include "synthetic.h"
#include "tables/calls.h"
#include "tables/fast_path.h"

enum { MOST_TENSORS = 8 };

/* One run on one device. The same seed gives each device the same inputs. */
typedef struct trial {
  rt_context *context;
  int32_t type;
  random_stream random;
  void *tensors[MOST_TENSORS], *output;
  int count;
  int64_t rows, width; /* Of the output. */
  layer moe;
} trial;

typedef struct work {
  rt_status (*enqueue)(trial *run, const struct work *what);
  int32_t type;
  int64_t rows, width;
  layer_spec spec; /* Only for a layer. */
} work;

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

static rt_status enqueue_layer(trial *run, const work *what) {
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
                        .n = what->width};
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

/* The output on the host, or NULL after printing why there is none. */
static char *result_of(trial *run, const work *what) {
  rt_status status = what->enqueue(run, what);
  const size_t bytes = (size_t)(run->rows * run->width) * rt_type_size(run->type);
  char *host = allocate(bytes);
  if (status == RT_OK) status = rt_copy_to_host(run->context, host, run->output, bytes);
  for (int i = 0; i < run->count; i++) rt_device_free(run->context, run->tensors[i]);
  free_layer(run->context, &run->moe);
  if (status == RT_OK) return host;
  printf("(%s) ", rt_context_error(run->context));
  free(host);
  return NULL;
}

/* Prints the error of the worst row, and returns whether it is too large. */
static bool differs(rt_context *gpu, rt_context *cpu, const char *label, const work *what) {
  printf("  %s ", label);
  fflush(stdout); /* A GPU's fault may end the process. */
  trial own = {gpu, what->type, .random = {1}}, plain = {cpu, what->type, .random = {1}};
  char *found = result_of(&own, what), *wanted = result_of(&plain, what);
  double *expected = allocate((size_t)own.width * sizeof *expected);
  double worst = found && wanted ? 0 : INFINITY;
  for (int64_t row = 0; found && wanted && row < own.rows && isfinite(worst); row++) {
    for (int64_t i = 0; i < own.width; i++)
      expected[i] = load_number(what->type, wanted, row * own.width + i);
    const char *own_row = found + (size_t)(row * own.width) * rt_type_size(what->type);
    const double error = row_error(what->type, own_row, expected, own.width);
    if (!(error <= worst)) worst = error;
  }
  const bool is_wrong = !(worst <= tolerance_of(what->type));
  printf("%.0e%s", worst, is_wrong ? " FAILED" : "");
  free(expected);
  free(found);
  free(wanted);
  return is_wrong;
}

/* A layer that takes this format's kernels, and no earlier format's. */
static layer_spec spec_of(const rt_format *fast) {
  layer_spec spec = {.hidden = 1152,
                     .inter = 64,
                     .experts = 3,
                     .top_k = 2,
                     .block_size = 32,
                     .bias = true,
                     .type = fast->activation_type,
                     .logit_type = RT_TYPE_FLOAT32};
  for (int i = 0; i < RT_WEIGHTS_COUNT; i++) {
    const rt_weight_format *stored = &rt_weight_formats[i];
    if (stored->bits == fast->bits && stored->code_type == fast->code_type &&
        rt_admits(stored->scale_type, fast->scale_type))
      spec.weights = (weight_format)i;
  }
  for (int fc = 0; fc < 3; fc++) {
    spec.scale_types[fc] = fast->scale_type == RT_TYPE_ANY ? RT_TYPE_FLOAT32 : RT_TYPE_FLOAT16;
    spec.zp_types[fc] = fast->zp_type == RT_TYPE_ANY ? RT_TYPE_UINT8 : fast->zp_type;
  }
  return spec;
}

static int check_layers(rt_context *gpu, rt_context *cpu) {
#define FORMAT_NAME(name, ...) #name,
  static const char *const names[] = {RT_FORMATS(FORMAT_NAME)};
  rt_device *device = rt_private_device(gpu);
  const uint32_t allowed = device->allowed_kernels;
  int failures = 0;
  for (int format = 0; format < RT_FORMAT_COUNT; format++) {
    work what = {enqueue_layer, rt_fast_formats[format].activation_type,
                 .spec = spec_of(&rt_fast_formats[format])};
    printf("  %-15s", names[format]);
    for (int32_t row = 0; row < device->family->count; row++) {
      const rt_matmul_kernel *kernel = &device->family->kernels[row];
      device->allowed_kernels = allowed & 1U << row;
      /* Two tokens in three choose an expert, so its tile is nearly full. */
      what.rows = kernel->kind == RT_WMMA ? kernel->rows * 4 / 3 : 2;
      if (device->allowed_kernels) failures += differs(gpu, cpu, kernel->name, &what);
    }
    putchar('\n');
  }
  device->allowed_kernels = allowed;
  return failures;
}

int check_kernels(rt_context *gpu, rt_context *cpu) {
  static const struct {
    const char *name;
    work what;
  } operators[] = {{"attention, step", {enqueue_attention, .rows = 1, .width = 64}},
                   {"attention, 64", {enqueue_attention, .rows = 20, .width = 64}},
                   {"attention, 128", {enqueue_attention, .rows = 20, .width = 128}},
                   {"norm", {enqueue_norm, .rows = 3, .width = 1000}},
                   {"Softmax", {enqueue_softmax, .rows = 3, .width = 1000}},
                   {"MatMul, step", {enqueue_dense, .rows = 1, .width = 200}},
                   {"MatMul", {enqueue_dense, .rows = 100, .width = 72}},
                   {"Mul", {enqueue_product, .rows = 3, .width = 1000}}};
  static const int32_t types[] = {RT_TYPE_FLOAT16, RT_TYPE_BFLOAT16, RT_TYPE_FLOAT32};
  int failures = check_layers(gpu, cpu);
  for (size_t i = 0; i < sizeof operators / sizeof *operators; i++) {
    work what = operators[i].what;
    printf("  %-15s", operators[i].name);
    for (size_t type = 0; type < sizeof types / sizeof *types; type++) {
      what.type = types[type];
      failures += differs(gpu, cpu, rt_type_name(what.type), &what);
    }
    putchar('\n');
  }
  return failures;
}
