/* Appends the new tokens to the cache, then attends with a running softmax. */
#include "cpu_ops.h"
#include "onnx-to-hip/limits.h"

/* A row is one head of one token. A tile's rows share a key head, and so its conversion. */
enum { TILE_ROWS = 16, LANES = 8 };
static_assert(RT_MAX_HEAD_SIZE % LANES == 0, "heads are padded to whole lanes");

static int64_t total_length(const rt_attention_args *args) {
  return args->past_length + args->length;
}

/* The position of a sequence's first new token. It stays within the cache after a fault. */
static int64_t start_of(const rt_attention_args *args, int64_t sequence) {
  const int64_t start = (int64_t)args->last_positions[sequence] + 1 - args->length;
  return rt_min(rt_max(start, 0), args->past_length);
}

static bool is_all_zero(const void *tensor, int32_t type, int64_t first, int64_t count) {
  for (int64_t i = first; i < first + count; i++)
    if (rt_load_float(tensor, type, i) != 0) return false;
  return true;
}

/* Whether the new token's place in the past holds what a padded prompt left there. */
static bool follows_padding(const rt_attention_args *args, int64_t sequence) {
  const int64_t start = start_of(args, sequence), size = args->head_size;
  const int64_t first = (sequence * args->kv_heads * args->past_length + start) * size;
  return args->length == 1 && start < args->past_length &&
         is_all_zero(args->past_key, args->type, first, size) &&
         is_all_zero(args->past_value, args->type, first, size);
}

static void check_mask(const rt_attention_job *job, int64_t sequence) {
  const rt_attention_args *args = &job->args;
  int64_t first_gap = args->mask_width, last_token = -1;
  bool is_binary = true;
  for (int64_t column = 0, at = sequence * args->mask_width; column < args->mask_width;
       column++, at++) {
    const float value = rt_is_float(args->mask_type)
                            ? rt_load_float(args->mask, args->mask_type, at)
                            : (float)rt_load_integer(args->mask, args->mask_type, at);
    if (value != 1) first_gap = rt_min(first_gap, column);
    if (value != 0) last_token = column;
    is_binary &= value == 0 || value == 1;
  }
  if (last_token < first_gap) return;
  if (!is_binary || !first_gap || last_token < args->mask_width - 1 ||
      !follows_padding(args, sequence))
    rt_cpu_fault(job->fault, (rt_fault){args->name, sequence, first_gap, RT_FAULT_MASK});
}

static void find_faults(const rt_attention_job *job) {
  const rt_attention_args *args = &job->args;
  const int64_t total = total_length(args);
  if (args->total_length && *args->total_length != total)
    rt_cpu_fault(job->fault,
                 (rt_fault){args->name, *args->total_length, total, RT_FAULT_TOTAL_LENGTH});
  for (int64_t sequence = 0; sequence < args->batch; sequence++) {
    if (args->mask && sequence < args->mask_rows) check_mask(job, sequence);
    const int64_t last = args->last_positions[sequence];
    if (last < 0 || last >= total)
      rt_cpu_fault(job->fault, (rt_fault){args->name, last, total, RT_FAULT_POSITION});
    if (args->past_key != args->present_key && args->length > 1 && last != total - 1)
      rt_cpu_fault(job->fault, (rt_fault){args->name, last, total - 1, RT_FAULT_PADDING});
    const int64_t furthest = start_of(args, sequence) + args->length - 1;
    if (args->cosines && furthest >= args->rotary_positions)
      rt_cpu_fault(job->fault,
                   (rt_fault){args->name, furthest, args->rotary_positions, RT_FAULT_ROTARY});
  }
}

/* Reads one head, and writes it turned to its position and rounded to the type. */
static void rotate(const rt_attention_args *args, const void *from, int64_t first, int64_t position,
                   float gain, void *to) {
  float head[RT_MAX_HEAD_SIZE] = {0};
  rt_load_floats(from, args->type, first, 1, head, args->head_size);
  const int64_t pairs = args->rotary_width / 2;
  const int64_t angles = rt_min(position, args->rotary_positions - 1) * pairs;
  for (int64_t pair = 0; pair < pairs; pair++) {
    const int64_t a = args->rotary_interleaved ? 2 * pair : pair;
    const int64_t b = args->rotary_interleaved ? a + 1 : a + pairs;
    const float cosine = rt_load_float(args->cosines, args->type, angles + pair);
    const float sine = rt_load_float(args->sines, args->type, angles + pair);
    const float x = head[a], y = head[b];
    head[a] = x * cosine - y * sine;
    head[b] = y * cosine + x * sine;
  }
  for (int64_t i = 0; i < args->head_size; i++) head[i] *= gain;
  rt_store_floats(to, args->type, 0, head, args->head_size);
}

/* A line is one key head of one sequence. Gives where its new tokens go. */
static char *carry_over(const rt_attention_args *args, const char *past, char *present,
                        int64_t line, int64_t start) {
  const int64_t bytes = rt_bytes_of(args->type, args->head_size), end = start + args->length;
  char *to = present + line * total_length(args) * bytes;
  if (past != present) {
    memcpy(to, past + line * args->past_length * bytes, (size_t)(start * bytes));
    memset(to + end * bytes, 0, (size_t)((total_length(args) - end) * bytes));
  }
  return to + start * bytes;
}

static void append_line(const void *argument, int64_t line) {
  const rt_attention_job *job = argument;
  const rt_attention_args *args = &job->args;
  const int64_t sequence = line / args->kv_heads, start = start_of(args, sequence);
  const int64_t bytes = rt_bytes_of(args->type, args->head_size);
  char *keys = carry_over(args, args->past_key, args->present_key, line, start);
  char *values = carry_over(args, args->past_value, args->present_value, line, start);
  for (int64_t token = 0; token < args->length; token++) {
    const int64_t first =
        (sequence * args->length + token) * job->kv_pitch + line % args->kv_heads * args->head_size;
    rotate(args, args->key, first, start + token, 1, keys + token * bytes);
    memcpy(values + token * bytes, (const char *)args->value + rt_bytes_of(args->type, first),
           (size_t)bytes);
    if (!args->mask || start + token <= args->last_positions[sequence]) continue;
    memset(keys + token * bytes, 0, (size_t)bytes); /* For follows_padding. */
    memset(values + token * bytes, 0, (size_t)bytes);
  }
}

typedef struct query_row {
  int64_t first_key, last_key, output;
  float largest, total; /* Of the logits so far, and of their exponentials relative to it. */
  float query[RT_MAX_HEAD_SIZE], sums[RT_MAX_HEAD_SIZE];
} query_row;

static void begin_row(const rt_attention_job *job, int64_t line, int64_t index, query_row *row) {
  const rt_attention_args *args = &job->args;
  const int64_t group = args->heads / args->kv_heads, sequence = line / args->kv_heads;
  const int64_t head = line % args->kv_heads * group + index % group;
  const int64_t token = sequence * args->length + index / group;
  const int64_t position = start_of(args, sequence) + index / group;
  *row = (query_row){.first_key = args->window ? rt_max(position + 1 - args->window, 0) : 0,
                     .last_key = position,
                     .output = (token * args->heads + head) * args->head_size,
                     .largest = -INFINITY};
  if (args->sinks || args->smooth_softmax) {
    row->largest = args->sinks ? rt_load_float(args->sinks, args->type, head) : 0;
    row->total = 1;
  }
  /* The row's place in the output holds its rounded query meanwhile. */
  char *rounded = (char *)args->output + rt_bytes_of(args->type, row->output);
  rotate(args, args->query, token * job->query_pitch + head * args->head_size, position,
         job->query_gain, rounded);
  rt_load_floats(rounded, args->type, 0, 1, row->query, args->head_size);
}

/* Separate sums let the compiler use vectors. Both operands are padded with zeros. */
static float dot(const float *a, const float *b, int64_t count) {
  float sums[LANES] = {0}, sum = 0;
  for (int64_t first = 0; first < count; first += LANES)
    for (int32_t i = 0; i < LANES; i++) sums[i] += a[first + i] * b[first + i];
  for (int32_t i = 0; i < LANES; i++) sum += sums[i];
  return sum;
}

static void absorb(const rt_attention_args *args, const float *key, const float *value,
                   query_row *row) {
  float logit = dot(row->query, key, args->head_size) * args->scale;
  if (args->softcap != 0) logit = args->softcap * tanhf(logit / args->softcap);
  if (logit == -INFINITY) return;
  if (logit > row->largest) {
    const float shrink = expf(row->largest - logit);
    for (int64_t i = 0; i < args->head_size; i++) row->sums[i] *= shrink;
    row->total *= shrink;
    row->largest = logit;
  }
  const float weight = expf(logit - row->largest);
  for (int64_t i = 0; i < args->head_size; i++) row->sums[i] += weight * value[i];
  row->total += weight;
}

static int64_t rows_in_line(const rt_attention_args *args) {
  return args->length * (args->heads / args->kv_heads);
}

static void attend_tile(const void *argument, int64_t task) {
  const rt_attention_job *job = argument;
  const rt_attention_args *args = &job->args;
  const int64_t tiles = rt_ceil_div(rows_in_line(args), TILE_ROWS), size = args->head_size;
  const int64_t line = task / tiles, first_row = task % tiles * TILE_ROWS;
  const int64_t count = rt_min(TILE_ROWS, rows_in_line(args) - first_row);
  query_row rows[TILE_ROWS];
  begin_row(job, line, first_row, &rows[0]);
  for (int64_t r = 1; r < count; r++) begin_row(job, line, first_row + r, &rows[r]);

  float key[RT_MAX_HEAD_SIZE] = {0}, value[RT_MAX_HEAD_SIZE] = {0};
  for (int64_t position = rows[0].first_key; position <= rows[count - 1].last_key; position++) {
    const int64_t first = (line * total_length(args) + position) * size;
    rt_load_floats(args->present_key, args->type, first, 1, key, size);
    rt_load_floats(args->present_value, args->type, first, 1, value, size);
    for (query_row *row = rows; row < rows + count; row++)
      if (position >= row->first_key && position <= row->last_key) absorb(args, key, value, row);
  }
  for (query_row *row = rows; row < rows + count; row++) {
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
  RT_TRY(rt_cpu_spread(device, append_line, job, lines, (double)args->length * head_cost));
  int64_t keys = 0;
  for (int64_t sequence = 0; sequence < args->batch; sequence++)
    keys = rt_max(keys, start_of(args, sequence) + args->length);
  return rt_cpu_spread(device, attend_tile, job, lines * rt_ceil_div(rows_in_line(args), TILE_ROWS),
                       (double)(args->window ? rt_min(keys, args->window) : keys) * head_cost);
}
