/* Launches the convolution, and linear attention by tokens or by chunks. */
#include "base/arithmetic.h"
#include "gpu.h"

enum { FEW_TOKENS = 8 };

/* Each packed sequence has a token at least. */
static int64_t longest(rt_packing packing) {
  return packing.starts ? packing.length - packing.batch + 1 : packing.length;
}

rt_status rt_gpu_convolution(rt_device *device, const rt_convolution_args *job) {
  const rt_packing packing = RT_PACKING(job);
  if (job->length && longest(packing) <= FEW_TOKENS && job->taps <= RT_MOST_STEP_TAPS &&
      job->dilation == 1 && !device->batch_invariant)
    return RT_LAUNCH_OP(device, convolution_step, job,
                        rt_ceil_div(rt_token_count(packing) * job->channels, RT_OP_THREADS),
                        RT_OP_THREADS);
  const int64_t places = rt_piece_count(packing, (rt_cut){1, RT_CONVOLUTION_SPAN}) +
                         job->batch * (job->taps - 1) * job->dilation;
  const int64_t items = places * rt_ceil_div(job->channels, RT_RUN);
  return RT_LAUNCH_OP(device, convolution, job, rt_ceil_div(items, RT_OP_THREADS), RT_OP_THREADS);
}

/* The summaries that a scan would take, or 0 if it goes token by token. */
static int64_t chunk_count(const rt_device *device, const rt_recurrence_job *job) {
  const rt_recurrence_args *args = &job->args;
  const bool suits = args->type != RT_TYPE_FLOAT32 && args->key_size % RT_RUN == 0 &&
                     args->value_size % RT_RUN == 0 && args->key_size <= RT_MOST_CHUNKED_KEY &&
                     !args->decays_by_key && job->outputs_per_state == 1;
  if (!suits || longest(RT_PACKING(args)) <= FEW_TOKENS || device->batch_invariant) return 0;
  return args->value_heads * rt_piece_count(RT_PACKING(args), (rt_cut){1, RT_CHUNK_LENGTH});
}

size_t rt_gpu_recurrence_workspace(const rt_device *device, const rt_recurrence_job *job) {
  return (size_t)chunk_count(device, job) * sizeof(rt_chunk_summary);
}

static bool suits_one_token(const rt_device *device, const rt_recurrence_job *job, int64_t groups) {
  const rt_recurrence_args *args = &job->args;
  const uintptr_t addresses = (uintptr_t)args->query | (uintptr_t)args->key |
                              (uintptr_t)args->value | (uintptr_t)args->past |
                              (uintptr_t)args->present;
  return args->type != RT_TYPE_FLOAT32 && args->past && args->state_type == RT_TYPE_FLOAT32 &&
         (args->key_size | args->value_size) % RT_STATE_COLUMNS == 0 &&
         args->key_size <= (int64_t)RT_STATE_COLUMNS * ((const rt_gpu *)device)->lanes &&
         !args->decays_by_key && job->outputs_per_state == 1 && addresses % RT_UNIT_BYTES == 0 &&
         groups == RT_OP_GROUPS(groups) && !device->batch_invariant;
}

rt_status rt_gpu_recurrence(rt_device *device, const rt_recurrence_job *job) {
  const rt_recurrence_args *args = &job->args;
  const int32_t threads = RT_SLAB_WAVES * ((const rt_gpu *)device)->lanes;
  const int64_t chunks = chunk_count(device, job), states = args->batch * args->value_heads;
  const int64_t groups =
      rt_ceil_div(states * rt_ceil_div(args->value_size, RT_STATE_COLUMNS), RT_SLAB_WAVES);
  const bool takes_single_tokens = suits_one_token(device, job, groups);
  if (takes_single_tokens && longest(RT_PACKING(args)) == 1)
    return RT_LAUNCH_OP(device, recur_once, job, groups, threads);
  if (!chunks || !rt_is_unit_aligned(args->query) || !rt_is_unit_aligned(args->key) ||
      !rt_is_unit_aligned(args->value))
    return RT_LAUNCH_OP(device, recur, job, groups, threads);
  rt_recurrence_job rest = *job;
  rest.skips_single_tokens = takes_single_tokens && args->starts && args->batch > 1;
  if (rest.skips_single_tokens) RT_TRY(RT_LAUNCH_OP(device, recur_once, job, groups, threads));
  const int64_t scans = states * rt_ceil_div(args->value_size, RT_SCAN_COLUMNS);
  RT_TRY(RT_LAUNCH_HALF_OP(device, args->type, summarize, &rest, chunks, threads));
  return RT_LAUNCH_HALF_OP(device, args->type, scan, &rest, scans, threads);
}
