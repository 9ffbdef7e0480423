/* hip-bench: checks whole MoE layers against a reference, and then times them. Or it times a
 * decoder. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/tuning.h"
#include "hip-run/npy.h"
#include "options.h"
#include "report.h"
#include "workload.h"

static bool bench(rt_context *context, const options *chosen, const model *shape,
                  const rt_tensor *routing) {
  if (routing && routing->shape[2] != shape->experts)
    return FAIL("%s has logits for %" PRId64 " experts, expected the %" PRId64 " of %s",
                chosen->routing, routing->shape[2], shape->experts, shape->name);
  const layer_spec spec = spec_for(chosen, shape);
  workload work = create_workload(context, &spec, most_tokens(chosen), chosen->skewed);
  work.routing = routing;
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

static bool read_routing(const char *path, rt_tensor *logits) {
  const rt_tensor_info wanted = {
      "--routing", RT_TYPE_FLOAT32, 3, {RT_DYNAMIC, RT_DYNAMIC, RT_DYNAMIC}};
  if (!npy_read(path, &wanted, logits)) return false;
  return (logits->rank == 3 && logits->shape[0] && logits->shape[1]) ||
         FAIL("%s has no logits of the shape [layers, tokens, experts]", path);
}

static bool bench_layers(rt_context *context, const options *chosen) {
  rt_tensor routing = {0};
  const bool can_route = !chosen->routing || read_routing(chosen->routing, &routing);
  if (can_route)
    puts(chosen->csv ? "model,tokens,us,active_mb,gb_per_s,tflop_per_s,error"
                     : "model             tokens         us  active MB    GB/s  TFLOP/s    error");
  bool right = can_route;
  for (int i = 0; i < chosen->model_count && can_route; i++)
    right &= bench(context, chosen, &chosen->models[i], chosen->routing ? &routing : NULL);
  free(routing.data);
  return right;
}

int main(int argc, char **argv) {
  const options chosen = parse_options(argc, argv);
  if (chosen.host_bandwidth) return !bench_host_bandwidth(&chosen);

  progress_bar bar = {0};
  rt_context_options wanted = with_progress(chosen.device, &bar);
  if (chosen.decoder) wanted.ranks = RT_RANKS_IF_LAUNCHED;
  rt_context *context = NULL;
  const rt_status created = rt_context_create(&wanted, &context);
  require(context, created);
  const rt_context_info *info = rt_context_describe(context);
  if (*info->notice) fprintf(stderr, "hip-bench: %s\n", info->notice);
  if (info->rank) {
    require(context, rt_context_follow(context));
    rt_context_destroy(context);
    return 0;
  }
  fprintf(stderr, "hip-bench: back end %s, %s\n", info->backend, info->device);
  if (rt_private_device(context)->tuned_count && !chosen.tune)
    fprintf(stderr, "hip-bench: tuned by %s\n", rt_private_tuning_file(context));

  const bool right = chosen.tune      ? tune(context, &chosen)
                     : chosen.decoder ? bench_decoder(context, &chosen, &bar)
                                      : bench_layers(context, &chosen);
  rt_context_destroy(context);
  return !right;
}
