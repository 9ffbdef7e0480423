/* hip-bench: checks whole MoE layers against a reference, and then times them. Or it times a
 * decoder. */
#include <inttypes.h>
#include <stdio.h>

#include "core/tuning.h"
#include "options.h"
#include "workload.h"

static bool bench(rt_context *context, const options *chosen, const model *shape) {
  const layer_spec spec = spec_for(chosen, shape);
  workload work = create_workload(context, &spec, most_tokens(chosen), chosen->skewed);
  const double tolerance = tolerance_of(work.layers[0].spec.type);
  bool right = true;
  for (int i = 0; i < chosen->token_count && right; i++) {
    const int64_t tokens = chosen->tokens[i];
    const measurement found = measure(context, &work, tokens, chosen->repeats);
    right = found.error <= tolerance;
    const double operations =
        6.0 * (double)(spec.hidden * spec.inter) * (double)(spec.top_k * tokens);
    if (right)
      printf(chosen->csv ? "%s,%" PRId64 ",%.1f,%.1f,%.0f,%.1f,%.1e\n"
                         : "%-16s %7" PRId64 " %10.1f %10.1f %7.0f %8.1f %8.1e\n",
             shape->name, tokens, found.microseconds, found.active_megabytes,
             found.active_megabytes / found.microseconds * 1e3,
             operations / found.microseconds / 1e6, found.error);
    else
      fprintf(stderr, "hip-bench: %s at %" PRId64 " tokens is off by %.1e, expected at most %.1e\n",
              shape->name, tokens, found.error, tolerance);
    fflush(stdout);
  }
  destroy_workload(context, &work);
  return right;
}

static bool bench_layers(rt_context *context, const options *chosen) {
  puts(chosen->csv ? "model,tokens,us,active_mb,gb_per_s,tflop_per_s,error"
                   : "model             tokens         us  active MB    GB/s  TFLOP/s    error");
  bool right = true;
  for (int i = 0; i < chosen->model_count; i++) right &= bench(context, chosen, &chosen->models[i]);
  return right;
}

int main(int argc, char **argv) {
  const options chosen = parse_options(argc, argv);

  progress_bar bar = {0};
  const rt_context_options wanted = with_progress(chosen.device, &bar);
  rt_context *context = NULL;
  const rt_status created = rt_context_create(&wanted, &context);
  require(context, created);
  const rt_context_info *info = rt_context_describe(context);
  if (*info->notice) fprintf(stderr, "hip-bench: %s\n", info->notice);
  fprintf(stderr, "hip-bench: back end %s, %s\n", info->backend, info->device);
  if (rt_private_device(context)->tuned_count && !chosen.tune)
    fprintf(stderr, "hip-bench: tuned by %s\n", rt_private_tuning_file(context));

  const bool right = chosen.tune      ? tune(context, &chosen)
                     : chosen.decoder ? bench_decoder(context, &chosen, &bar)
                                      : bench_layers(context, &chosen);
  rt_context_destroy(context);
  return !right;
}
