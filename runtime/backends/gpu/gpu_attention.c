/* Plans and launches attention: append, attend, and merge if rows were split. */
#include "base/arithmetic.h"
#include "base/types.h"
#include "gpu.h"

enum { WORKGROUPS_PER_UNIT = 3, MOST_SPLITS = 64, ALIGNMENT = 256 };

static int64_t row_count(const rt_attention_args *args) {
  return args->batch * args->length * args->heads;
}

static int64_t row_tiles(const rt_attention_args *args) {
  return args->batch * args->kv_heads *
         rt_ceil_div(args->length * (args->heads / args->kv_heads), RT_ATTENTION_ROWS);
}

/* A head of one unit would be nearly all padding in a tile, which also rounds the softmax. */
static bool has_tiled_shape(const rt_attention_args *args) {
  return args->type != RT_TYPE_FLOAT32 && args->head_size > RT_RUN &&
         args->head_size % RT_RUN == 0 && args->value_size % RT_RUN == 0;
}

static int64_t value_slices(const rt_attention_args *args) {
  return rt_ceil_div(args->value_size, RT_MOST_TILED_HEAD);
}

/* Goes by the room in the cache, not by what it holds, so that a graph stays valid as it fills. */
static int32_t splits_of(const rt_gpu *gpu, const rt_attention_job *job) {
  const rt_attention_args *args = &job->args;
  if (!has_tiled_shape(args) || gpu->device.batch_invariant || !args->length) return 1;
  const int64_t total = job->cache_length;
  const int64_t keys =
      args->window ? rt_min(total, args->window + args->lookahead + args->length - 1) : total;
  const int64_t room =
      (int64_t)WORKGROUPS_PER_UNIT * gpu->compute_units / (row_tiles(args) * value_slices(args));
  return (int32_t)rt_max(1,
                         rt_min(rt_min(room, MOST_SPLITS), rt_ceil_div(keys, RT_ATTENTION_KEYS)));
}

static int64_t query_bytes(const rt_attention_args *args) {
  return rt_round_up(rt_bytes_of(args->type, row_count(args) * args->head_size), ALIGNMENT);
}

size_t rt_gpu_attention_workspace(const rt_device *device, const rt_attention_job *job) {
  const rt_attention_args *args = &job->args;
  const int64_t splits = splits_of((const rt_gpu *)device, job);
  const int64_t floats = splits > 1 ? row_count(args) * splits * (args->value_size + 1) : 0;
  return (size_t)query_bytes(args) + (size_t)floats * sizeof(float);
}

static rt_status attend_in_tiles(rt_device *device, const rt_attention_launch *launch) {
  const rt_attention_args *args = &launch->job.args;
  const int64_t groups = row_tiles(args) * launch->splits * value_slices(args);
  const int32_t threads = RT_SLAB_WAVES * ((const rt_gpu *)device)->lanes;
  const int64_t widest = rt_max(args->head_size, args->value_size);
  const bool is_causal = !args->bias && !args->lookahead && !args->key_counts &&
                         (args->last_positions || !args->extra_keys);
  if (!is_causal || widest > RT_MOST_TILED_HEAD)
    return RT_LAUNCH_HALF_OP(device, args->type, attend_any, launch, groups, threads);
  if (widest <= 64)
    return RT_LAUNCH_HALF_OP(device, args->type, attend_64, launch, groups, threads);
  return RT_LAUNCH_HALF_OP(device, args->type, attend_128, launch, groups, threads);
}

rt_status rt_gpu_attention(rt_device *device, const rt_attention_job *job) {
  const rt_gpu *gpu = (const rt_gpu *)device;
  const rt_attention_args *args = &job->args;
  const bool in_place =
      args->past_key == args->present_key && args->past_value == args->present_value;
  const int64_t rows = row_count(args);
  rt_attention_launch launch = {.job = *job,
                                .queries = job->workspace,
                                .partial = (float *)((char *)job->workspace + query_bytes(args)),
                                .splits = splits_of(gpu, job),
                                .group = (int32_t)(args->heads / args->kv_heads),
                                .cache_rows = in_place ? job->new_keys : job->cache_length};
  if (launch.splits > 1) launch.log_sums = launch.partial + rows * launch.splits * args->value_size;

  /* These kernels give each item a wave. */
  const int32_t waves = RT_SLAB_WAVES, threads = waves * gpu->lanes;
  const int64_t items = rows + args->batch * (2 * args->kv_heads * launch.cache_rows + 1);
  RT_TRY(RT_LAUNCH_OP(device, append, &launch, rt_ceil_div(items, waves), threads));
  if (!rows) return RT_OK;
  if (!has_tiled_shape(args) || !rt_is_unit_aligned(args->present_key) ||
      !rt_is_unit_aligned(args->present_value))
    return RT_LAUNCH_OP(device, attend_general, &launch, rt_ceil_div(rows, waves), threads);
  RT_TRY(attend_in_tiles(device, &launch));
  if (launch.splits == 1) return RT_OK;
  return RT_LAUNCH_OP(device, merge, &launch,
                      rt_ceil_div(rows * rt_ceil_div(args->value_size, gpu->lanes), waves),
                      threads);
}
