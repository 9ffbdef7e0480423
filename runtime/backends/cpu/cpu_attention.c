/* Appends the new tokens to the cache, then attends with a running softmax. */
#include "cpu_ops.h"
#include "onnx-to-hip/limits.h"

/* A row is one head of one token. A tile's rows share a key head, and so its conversion. */
enum { TILE_ROWS = 16 };

static bool is_all_zero(const void *tensor, int32_t type, int64_t first, int64_t count) {
  for (int64_t i = first; i < first + count; i++)
    if (rt_load_float(tensor, type, i) != 0) return false;
  return true;
}

/* Whether the new token's place in the past holds what a padded prompt left there. */
static bool follows_padding(const rt_attention_job *job, int64_t sequence) {
  const rt_attention_args *args = &job->args;
  const int64_t start = rt_places_of(job, sequence).first_new_key;
  const int64_t row = sequence * args->kv_heads * args->past_length + start;
  return args->length == 1 && start < args->past_length &&
         is_all_zero(args->past_key, args->type, row * args->head_size, args->head_size) &&
         is_all_zero(args->past_value, args->type, row * args->value_size, args->value_size);
}

static void check_mask(const rt_attention_job *job, int64_t sequence) {
  const rt_attention_args *args = &job->args;
  int64_t first_gap = args->mask_width, last_token = -1;
  bool is_binary = true;
  for (int64_t column = 0, at = sequence * args->mask_width; column < args->mask_width;
       column++, at++) {
    const float value = rt_load_number(args->mask, args->mask_type, at).real;
    if (value != 1) first_gap = rt_min(first_gap, column);
    if (value != 0) last_token = column;
    is_binary &= value == 0 || value == 1;
  }
  if (last_token < first_gap) return;
  if (!is_binary || !first_gap || last_token < args->mask_width - 1 ||
      !follows_padding(job, sequence))
    rt_cpu_fault(job->fault, (rt_fault){args->name, sequence, first_gap, RT_FAULT_MASK});
}

static void find_faults(const rt_attention_job *job) {
  const rt_attention_args *args = &job->args;
  for (int64_t sequence = 0; sequence < args->batch; sequence++) {
    if (args->mask && sequence < args->mask_rows) check_mask(job, sequence);
    rt_cpu_fault(job->fault, rt_check_sequence(job, sequence, 0, 1));
  }
}

static void normalize(const rt_attention_args *args, const void *gains, float epsilon,
                      float *head) {
  const float factor =
      1 / sqrtf(rt_cpu_dot(head, head, args->head_size) / (float)args->head_size + epsilon);
  for (int64_t i = 0; i < args->head_size; i++)
    head[i] *= factor * rt_load_float(gains, args->gain_type, i);
}

/* Reads one head of a query or a key. It is normalized, turned, and rounded to the type. */
static void prepare_head(const rt_attention_job *job, bool is_query, int64_t first,
                         int64_t position, void *to) {
  const rt_attention_args *args = &job->args;
  float head[RT_MAX_HEAD_SIZE] = {0};
  rt_load_floats(is_query ? args->query : args->key, args->type, first, 1, head, args->head_size);
  const void *gains = is_query ? args->query_gain : args->key_gain;
  if (gains) normalize(args, gains, is_query ? args->query_epsilon : args->key_epsilon, head);
  const int64_t pairs = args->rotary_width / 2;
  const int64_t angles = rt_min(rt_max(position, 0), args->rotary_positions - 1) * pairs;
  for (int64_t pair = 0; pair < pairs; pair++) {
    const int64_t a = args->rotary_interleaved ? 2 * pair : pair;
    const int64_t b = args->rotary_interleaved ? a + 1 : a + pairs;
    const float cosine = rt_load_float(args->cosines, args->type, angles + pair);
    const float sine = rt_load_float(args->sines, args->type, angles + pair);
    const float x = head[a], y = head[b];
    head[a] = x * cosine - y * sine;
    head[b] = y * cosine + x * sine;
  }
  for (int64_t i = 0; is_query && i < args->head_size; i++) head[i] *= job->query_factor;
  rt_store_floats(to, args->type, 0, head, args->head_size);
}

/* A line is one key head of one sequence. Gives where its new tokens go. */
static char *carry_over(const rt_attention_job *job, const char *past, char *present, int64_t line,
                        int64_t bytes) {
  const rt_places places = rt_places_of(job, line / job->args.kv_heads);
  const int64_t kept = job->new_keys ? places.first_new_key : job->args.past_length,
                end = kept + job->new_keys;
  char *to = present + line * job->cache_length * bytes;
  if (past != present) {
    memcpy(to, past + line * job->args.past_length * bytes, (size_t)(kept * bytes));
    memset(to + end * bytes, 0, (size_t)((job->cache_length - end) * bytes));
  }
  return to + kept * bytes;
}

static void append_line(const void *argument, int64_t line) {
  const rt_attention_job *job = argument;
  const rt_attention_args *args = &job->args;
  const int64_t sequence = line / args->kv_heads, head = line % args->kv_heads;
  const int64_t start = rt_places_of(job, sequence).first_new_key;
  const int64_t key_bytes = rt_bytes_of(args->type, args->head_size),
                value_bytes = rt_bytes_of(args->type, args->value_size);
  char *key = carry_over(job, args->past_key, args->present_key, line, key_bytes);
  char *value = carry_over(job, args->past_value, args->present_value, line, value_bytes);
  for (int64_t i = 0; i < job->new_keys; i++, key += key_bytes, value += value_bytes) {
    const int64_t token = sequence * job->new_keys + i;
    prepare_head(job, false, token * job->key_pitch + head * args->head_size, start + i, key);
    memcpy(value,
           (const char *)args->value + rt_bytes_of(args->type, token * job->value_pitch) +
               head * value_bytes,
           (size_t)value_bytes);
    if (!args->mask || start + i <= args->last_positions[sequence]) continue;
    memset(key, 0, (size_t)key_bytes); /* For follows_padding. */
    memset(value, 0, (size_t)value_bytes);
  }
}

/* A task is one key head of one packed token. */
static void append_to_page(const void *argument, int64_t task) {
  const rt_attention_job *job = argument;
  const rt_attention_args *args = &job->args;
  const int64_t token = task / args->kv_heads, head = task % args->kv_heads;
  const rt_piece own = rt_token_at(RT_PACKING(args), token);
  const int32_t position = rt_places_of(job, own.sequence).first_new_key + (int32_t)own.first_row;
  const int64_t row = rt_new_key_row(job, own.sequence, head, position, token);
  if (row < 0) return;
  prepare_head(job, false, token * job->key_pitch + head * args->head_size, position,
               (char *)args->present_key + rt_bytes_of(args->type, row * args->head_size));
  memcpy((char *)args->present_value + rt_bytes_of(args->type, row * args->value_size),
         (const char *)args->value +
             rt_bytes_of(args->type, token * job->value_pitch + head * args->value_size),
         (size_t)rt_bytes_of(args->type, args->value_size));
}

typedef struct query_row {
  int32_t first_key, last_key;
  int64_t output, bias;
  float largest, total; /* Of the logits so far, and of their exponentials relative to it. */
  float query[RT_MAX_HEAD_SIZE], sums[RT_MAX_HEAD_SIZE];
} query_row;

static void begin_row(const rt_attention_job *job, const rt_piece *tile, int64_t kv_head,
                      int64_t index, query_row *row) {
  const rt_attention_args *args = &job->args;
  const int64_t group = args->heads / args->kv_heads, sequence = tile->sequence;
  const int64_t head = kv_head * group + index % group;
  const int64_t token = tile->tokens.first + index / group;
  const rt_places places = rt_places_of(job, sequence);
  const int32_t position = places.first_query + (int32_t)(index / group);
  *row = (query_row){.first_key = rt_first_seen(args, position),
                     .last_key = rt_last_seen(args, places, position),
                     .output = (token * args->heads + head) * args->value_size,
                     .bias = rt_bias_row(job, sequence, head, index / group),
                     .largest = -INFINITY};
  if (args->sinks || args->smooth_softmax) {
    row->largest = args->sinks ? rt_load_float(args->sinks, args->type, head) : 0;
    row->total = 1;
  }
  union {
    float singles[RT_MAX_HEAD_SIZE];
    uint16_t halves[RT_MAX_HEAD_SIZE];
  } rounded = {0};
  prepare_head(job, true, token * job->query_pitch + head * args->head_size, position, &rounded);
  rt_load_floats(&rounded, args->type, 0, 1, row->query, args->head_size);
}

static void absorb(const rt_attention_job *job, int32_t position, const float *key,
                   const float *value, query_row *row) {
  const rt_attention_args *args = &job->args;
  float logit = rt_cpu_dot(row->query, key, args->head_size) * args->scale;
  if (args->softcap != 0) logit = args->softcap * tanhf(logit / args->softcap);
  if (args->bias) logit = rt_biased(job, row->bias, position, logit, 1);
  if (logit == -INFINITY) return;
  if (logit > row->largest) {
    const float shrink = expf(row->largest - logit);
    for (int64_t i = 0; i < args->value_size; i++) row->sums[i] *= shrink;
    row->total *= shrink;
    row->largest = logit;
  }
  const float weight = expf(logit - row->largest);
  for (int64_t i = 0; i < args->value_size; i++) row->sums[i] += weight * value[i];
  row->total += weight;
}

static rt_cut cut_of(const rt_attention_args *args) {
  return (rt_cut){(int32_t)(args->heads / args->kv_heads), TILE_ROWS};
}

static void attend_tile(const void *argument, int64_t task) {
  const rt_attention_job *job = argument;
  const rt_attention_args *args = &job->args;
  const int64_t kv_head = rt_take_remainder(&task, args->kv_heads), size = args->value_size;
  const rt_piece tile = rt_piece_at(RT_PACKING(args), cut_of(args), task);
  const int32_t count = tile.rows;
  if (count < 1) return;
  query_row rows[TILE_ROWS];
  for (int32_t r = 0; r < count; r++) begin_row(job, &tile, kv_head, tile.first_row + r, &rows[r]);

  float key[RT_MAX_HEAD_SIZE] = {0}, value[RT_MAX_HEAD_SIZE] = {0};
  for (int32_t position = rows[0].first_key; position <= rows[count - 1].last_key; position++) {
    const int64_t at = rt_cache_row(job, tile.sequence, kv_head, position);
    rt_load_floats(args->present_key, args->type, at * args->head_size, 1, key, args->head_size);
    rt_load_floats(args->present_value, args->type, at * size, 1, value, size);
    for (query_row *row = rows; row < rows + count; row++)
      if (position >= row->first_key && position <= row->last_key)
        absorb(job, position, key, value, row);
  }
  for (query_row *row = rows; row < rows + count; row++) {
    if (row->total == 0 && rt_may_see_nothing(args)) row->total = 1;
    for (int64_t i = 0; i < size; i++) row->sums[i] /= row->total;
    rt_store_floats(args->output, args->type, row->output, row->sums, size);
  }
}

size_t rt_cpu_attention_workspace(const rt_device *device, const rt_attention_job *job) {
  (void)device, (void)job;
  return 0;
}

rt_status rt_cpu_attention(rt_device *device, const rt_attention_job *job) {
  const rt_attention_args *args = &job->args;
  const int64_t lines = args->batch * args->kv_heads;
  const double head_cost = 2.0 * (double)args->head_size * RT_CPU_ELEMENT_COST;
  find_faults(job);
  RT_TRY(args->starts
             ? rt_cpu_spread(device, append_to_page, job, job->new_keys * args->kv_heads, head_cost)
             : rt_cpu_spread(device, append_line, job, lines, (double)job->new_keys * head_cost));
  int64_t keys = 0;
  for (int64_t sequence = 0; sequence < args->batch; sequence++)
    keys = rt_max(keys, rt_places_of(job, sequence).end);
  return rt_cpu_spread(device, attend_tile, job,
                       args->kv_heads * rt_piece_count(RT_PACKING(args), cut_of(args)),
                       (double)(args->window ? rt_min(keys, args->window) : keys) * head_cost);
}
