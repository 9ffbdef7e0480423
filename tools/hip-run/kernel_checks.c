/* Runs small random layers and operators on a GPU and on the CPU, and compares the results. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/types.h"
#include "core/tuning.h"
#include "doctor.h"
#include "kernel_trials.h"
#include "tables/fast_path.h"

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
  static const int32_t types[] = {RT_TYPE_FLOAT16, RT_TYPE_BFLOAT16, RT_TYPE_FLOAT32};
  int failures = check_layers(gpu, cpu);
  rt_device *device = rt_private_device(gpu);
  const bool is_invariant = device->batch_invariant;
  for (const named_work *each = operator_trials; each->name; each++) {
    work what = each->what;
    device->batch_invariant = is_invariant || what.takes_tiles;
    printf("  %-15s", each->name);
    for (size_t type = 0; type < sizeof types / sizeof *types; type++) {
      what.type = types[type];
      failures += differs(gpu, cpu, rt_type_name(what.type), &what);
    }
    putchar('\n');
  }
  device->batch_invariant = is_invariant;
  return failures;
}
