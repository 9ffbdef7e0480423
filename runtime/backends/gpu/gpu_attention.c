/* Plans and launches attention: append, attend, and merge if rows were split. For a few tokens,
 * attending may do the other two. */
#include "base/arithmetic.h"
#include "base/types.h"
#include "gpu.h"

enum { WORKGROUPS_PER_UNIT = 3, MOST_SPLITS = 64, ALIGNMENT = 256, PAIR_OF_UNITS = 2 * RT_RUN };
/* One long sequence among short ones is split too, while the splits' results stay this few. */
enum { LONG_SPLIT_KEYS = 4096, MOST_PARTIAL_FLOATS = 1 << 24 };

/* What one workgroup gets through sooner than another launch would. */
enum { MOST_OWN_APPENDS = 64, MOST_OWN_MERGED_FLOATS = 1 << 15, MOST_UNSPLIT_KEYS = 128 };

static int64_t row_count(const rt_attention_args *args) {
  return rt_token_count(RT_PACKING(args)) * args->heads;
}

static int64_t row_tiles(const rt_attention_args *args) {
  const rt_cut cut = {(int32_t)(args->heads / args->kv_heads), RT_ATTENTION_ROWS};
  return rt_piece_count(RT_PACKING(args), cut);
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
  if (keys <= MOST_UNSPLIT_KEYS) return 1;
  int64_t room = (int64_t)WORKGROUPS_PER_UNIT * gpu->compute_units /
                 (row_tiles(args) * args->kv_heads * value_slices(args));
  if (args->starts && args->batch > 1)
    room = rt_max(room, rt_min(keys / LONG_SPLIT_KEYS,
                               MOST_PARTIAL_FLOATS / (row_count(args) * args->value_size)));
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
  const int64_t groups = launch->row_tiles * args->kv_heads * launch->splits * value_slices(args) +
                         (launch->appends ? rt_ceil_div(args->batch, RT_SLAB_WAVES) : 0);
  const int32_t threads = RT_SLAB_WAVES * ((const rt_gpu *)device)->lanes;
  const int64_t widest = rt_max(args->head_size, args->value_size);
  const bool is_causal = !args->bias && !args->lookahead && !args->key_counts &&
                         (args->last_positions || args->starts || !args->extra_keys);
  if (!is_causal || widest > RT_MOST_TILED_HEAD)
    return RT_LAUNCH_HALF_OP(device, args->type, attend_any, launch, groups, threads);
  if (widest <= 64)
    return RT_LAUNCH_HALF_OP(device, args->type, attend_64, launch, groups, threads);
  return RT_LAUNCH_HALF_OP(device, args->type, attend_128, launch, groups, threads);
}

static bool appends_in_units(const rt_attention_job *job) {
  const rt_attention_args *args = &job->args;
  const uintptr_t addresses =
      (uintptr_t)args->query | (uintptr_t)args->key | (uintptr_t)args->value |
      (uintptr_t)args->past_key | (uintptr_t)args->past_value | (uintptr_t)args->present_key |
      (uintptr_t)args->present_value | (uintptr_t)args->cosines | (uintptr_t)args->sines;
  return has_tiled_shape(args) && args->rotary_width % PAIR_OF_UNITS == 0 &&
         addresses % RT_UNIT_BYTES == 0;
}

static bool has_fed_lists(const rt_device *device, const rt_attention_args *args) {
  return !args->key_places && rt_is_fed(device, args->starts) &&
         rt_is_fed(device, args->past_lengths) && rt_is_fed(device, args->page_table);
}

static int32_t head_lane_bits(const rt_gpu *gpu, const rt_attention_job *job) {
  const int64_t lanes =
      appends_in_units(job)
          ? rt_ceil_div(rt_max(job->args.head_size, job->args.value_size), PAIR_OF_UNITS)
          : gpu->lanes;
  int32_t bits = 0;
  while (1 << bits < lanes) bits++;
  return bits;
}

/* Of the longest sequence, if none is empty. */
static int64_t most_tokens(const rt_attention_args *args) {
  return args->starts ? rt_max(1, args->length - args->batch + 1) : args->length;
}

static bool is_in_place(const rt_attention_args *args) {
  return args->starts ||
         (args->past_key == args->present_key && args->past_value == args->present_value);
}

/* With pages, only an engine is known to let no sequence read what another one appends in the same
 * call. */
static bool appends_while_attending(const rt_attention_launch *launch) {
  const rt_attention_args *args = &launch->job.args;
  const int64_t groups = launch->row_tiles * args->kv_heads * launch->splits * value_slices(args);
  const bool is_own = args->starts ? launch->has_fed_lists || args->batch == 1
                                   : args->last_positions && !args->mask && !args->bias &&
                                         !args->key_counts && is_in_place(args);
  return is_own && args->length && !args->key_places && !args->extra_keys && !args->lookahead &&
         appends_in_units(&launch->job) && most_tokens(args) * launch->group <= MOST_OWN_APPENDS &&
         groups + args->batch == RT_OP_GROUPS(groups + args->batch);
}

/* Where a launch overlaps the one before it, that is quicker than waiting for the last workgroup.
 */
static bool merges_while_attending(const rt_gpu *gpu, const rt_attention_launch *launch) {
  const rt_attention_args *args = &launch->job.args;
  const int64_t rows = rt_min(most_tokens(args) * launch->group, RT_ATTENTION_ROWS);
  return launch->splits > 1 && !gpu->overlaps_kernels &&
         launch->row_tiles * args->kv_heads * value_slices(args) <= RT_ARRIVAL_COUNTERS &&
         rows * rt_min(args->value_size, RT_MOST_TILED_HEAD) * launch->splits <=
             MOST_OWN_MERGED_FLOATS;
}

static rt_status append(rt_device *device, rt_attention_launch *launch) {
  const rt_attention_args *args = &launch->job.args;
  const int32_t lanes = ((const rt_gpu *)device)->lanes, threads = RT_SLAB_WAVES * lanes;
  const rt_packing visited = {args->starts, args->batch, launch->cache_rows};
  launch->items = row_count(args) + 2 * args->kv_heads * rt_token_count(visited);
  launch->copying_waves = rt_ceil_div(launch->items << launch->head_lane_bits, lanes);
  const int64_t groups = rt_ceil_div(launch->copying_waves + args->batch, RT_SLAB_WAVES);
  return appends_in_units(&launch->job)
             ? RT_LAUNCH_OP(device, append_units, launch, groups, threads)
             : RT_LAUNCH_OP(device, append, launch, groups, threads);
}

rt_status rt_gpu_attention(rt_device *device, const rt_attention_job *job) {
  const rt_gpu *gpu = (const rt_gpu *)device;
  const rt_attention_args *args = &job->args;
  const int64_t rows = row_count(args);
  rt_attention_launch launch = {.job = *job,
                                .queries = job->workspace,
                                .partial = (float *)((char *)job->workspace + query_bytes(args)),
                                .row_tiles = row_tiles(args),
                                .aligns_keys = device->batch_invariant,
                                .has_fed_lists = has_fed_lists(device, args),
                                .splits = splits_of(gpu, job),
                                .group = (int32_t)(args->heads / args->kv_heads),
                                .head_lane_bits = head_lane_bits(gpu, job),
                                .cache_rows =
                                    is_in_place(args) ? job->new_keys : job->cache_length};
  if (launch.splits > 1) launch.log_sums = launch.partial + rows * launch.splits * args->value_size;
  launch.appends = appends_while_attending(&launch);

  if (!launch.appends) RT_TRY(append(device, &launch));
  const int32_t waves = RT_SLAB_WAVES, threads = waves * gpu->lanes;
  if (!rows) return RT_OK;
  if (!has_tiled_shape(args) || !rt_is_unit_aligned(args->present_key) ||
      !rt_is_unit_aligned(args->present_value))
    return RT_LAUNCH_OP(device, attend_general, &launch, rt_ceil_div(rows, waves), threads);
  launch.merges = merges_while_attending(gpu, &launch);
  RT_TRY(attend_in_tiles(device, &launch));
  if (launch.splits == 1 || launch.merges) return RT_OK;
  return RT_LAUNCH_OP(device, merge, &launch, rt_ceil_div(rows * args->value_size, threads),
                      threads);
}
