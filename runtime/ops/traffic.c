#include "traffic.h"

#include <stdlib.h>

#include "backends/cpu/route.h"
#include "base/arithmetic.h"
#include "base/integers.h"
#include "matrix.h"
#include "onnx-to-hip/limits.h"
#include "operands.h"

/* The caller frees the copy, after a failure too. */
static rt_status fetch(rt_context *context, const void *tensor, int32_t type, int64_t count,
                       void **copy) {
  const size_t bytes = (size_t)rt_bytes_of(type, count);
  *copy = malloc(bytes + 1);
  if (!*copy) return rt_out_of_host_memory(&context->error);
  return rt_copy_to_host(context, *copy, tensor, bytes);
}

static int64_t if_given(const void *tensor, int64_t count) { return tensor ? count : 0; }

static int64_t bytes_of_one_group(const rt_matrix *matrix) {
  return matrix->weight_stride + matrix->scale_stride + matrix->zp_stride +
         rt_bytes_of(matrix->bias_type, matrix->n) +
         rt_bytes_of(RT_TYPE_FLOAT32, if_given(matrix->global_scales, 1)) +
         rt_bytes_of(RT_TYPE_INT32, if_given(matrix->block_index, matrix->k));
}

/* Every back end chooses as the CPU does, and a fused kernel leaves no record of its choice. */
static int64_t count_chosen_experts(const rt_qmoe_args *args, const void *logits) {
  const rt_routing routing = {.logits = logits,
                              .logit_type = args->router_type,
                              .experts = (int32_t)args->experts,
                              .top_k = (int32_t)args->top_k};
  bool is_chosen[RT_MAX_EXPERTS] = {0};
  int64_t count = 0;
  for (int64_t token = 0; token < args->tokens && count < args->experts; token++) {
    int32_t chosen[RT_MAX_TOP_K];
    float mix[RT_MAX_TOP_K];
    rt_cpu_route(&routing, token, chosen, mix);
    for (int32_t slot = 0; slot < routing.top_k; slot++) {
      count += !is_chosen[chosen[slot]];
      is_chosen[chosen[slot]] = true;
    }
  }
  return count;
}

static rt_status describe_qmoe(rt_context *context, const rt_qmoe_args *args, rt_call *call) {
  const rt_fc *fcs[] = {args->fc1, args->fc2, args->fc3};
  int64_t expert_bytes = 0;
  for (int32_t i = 0; i < (args->fc3 ? 3 : 2); i++) {
    rt_matrix matrix;
    RT_TRY(rt_read_matrix(&context->error, "fc", fcs[i], args->experts, RT_ROWS_TIGHT, &matrix));
    expert_bytes += bytes_of_one_group(&matrix);
  }
  const int64_t routes = args->tokens * args->experts;
  void *logits = NULL;
  const rt_status status = fetch(context, args->router_logits, args->router_type, routes, &logits);
  const int64_t experts = status == RT_OK ? count_chosen_experts(args, logits) : 0;
  free(logits);
  const int64_t mixes = if_given(args->router_weights, args->tokens * args->top_k);
  *call = (rt_call){args->name, "QMoE",
                    .bytes = experts * expert_bytes +
                             rt_bytes_of(args->type, 2 * args->tokens * args->fc1->k) +
                             rt_bytes_of(args->router_type, routes) +
                             rt_bytes_of(args->router_weights_type, mixes)};
  return status;
}

static rt_status describe_matmul_nbits(rt_context *context, const rt_matmul_nbits_args *args,
                                       rt_call *call) {
  rt_matrix matrix;
  RT_TRY(rt_read_matrix(&context->error, "fc", args->fc, 1, RT_ROWS_PADDED, &matrix));
  *call = (rt_call){args->name, "MatMulNBits",
                    .bytes = (args->rows ? bytes_of_one_group(&matrix) : 0) +
                             rt_bytes_of(args->type, args->rows * (matrix.k + matrix.n))};
  return RT_OK;
}

/* The positions of one sequence that are written to the present, and read from it or the past. */
static int64_t cache_positions(const rt_attention_args *args, int64_t last_position) {
  const bool copies = args->past_key != args->present_key;
  if (!args->length) return copies ? 2 * args->past_length : 0;
  const int64_t start = rt_min(rt_max(last_position + 1 - args->length, 0), args->past_length);
  const int64_t seen = (args->window ? rt_min(start, args->window - 1) : start) + args->length;
  return seen + args->length + (copies ? start + args->past_length : 0);
}

static rt_status describe_attention(rt_context *context, const rt_attention_args *args,
                                    rt_call *call) {
  void *last = NULL;
  const rt_status status = fetch(context, args->last_positions, RT_TYPE_INT32, args->batch, &last);
  int64_t positions = 0;
  for (int64_t i = 0; status == RT_OK && i < args->batch; i++)
    positions += cache_positions(args, ((const int32_t *)last)[i]);
  free(last);
  const int64_t tokens = args->batch * args->length;
  const int64_t heads = 2 * (tokens * args->heads + (tokens + positions) * args->kv_heads);
  const int64_t elements =
      heads * args->head_size + tokens * args->rotary_width + if_given(args->sinks, args->heads);
  *call = (rt_call){args->name, "attention", .bytes = rt_bytes_of(args->type, elements)};
  return status;
}

static int ascending(const void *left, const void *right) {
  const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
  return (a > b) - (a < b);
}

static rt_status count_distinct_rows(rt_context *context, const rt_gather_args *args,
                                     const void *indices, int64_t *count) {
  int64_t *rows = calloc((size_t)args->index_count + 1, sizeof *rows);
  if (!rows) return rt_out_of_host_memory(&context->error);
  for (int64_t i = 0; i < args->index_count; i++) {
    const int64_t index = rt_load_integer(indices, args->index_type, i);
    rows[i] = index < 0 ? index + args->length : index;
  }
  qsort(rows, (size_t)args->index_count, sizeof *rows, ascending);
  for (int64_t i = 0; i < args->index_count; i++) *count += !i || rows[i] != rows[i - 1];
  free(rows);
  return RT_OK;
}

static int64_t table_bytes(const rt_gather_args *args, int64_t entries) {
  if (!args->bits || !entries) return rt_bytes_of(args->type, entries);
  const int64_t blocks = entries / args->row_width * rt_ceil_div(args->row_width, args->block_size);
  const int64_t codes = entries + if_given(args->zero_points, blocks);
  return rt_ceil_div(codes * args->bits, 8) + rt_bytes_of(args->type, blocks);
}

static rt_status describe_gather(rt_context *context, const rt_gather_args *args, rt_call *call) {
  void *indices = NULL;
  int64_t rows = 0;
  rt_status status = fetch(context, args->indices, args->index_type, args->index_count, &indices);
  if (status == RT_OK) status = count_distinct_rows(context, args, indices, &rows);
  free(indices);
  const int64_t results = rt_elements(args->outer, args->index_count, args->inner);
  *call = (rt_call){args->name, "Gather",
                    .bytes = table_bytes(args, rt_elements(args->outer, rows, args->inner)) +
                             rt_bytes_of(args->index_type, args->index_count) +
                             rt_bytes_of(args->type, results)};
  return status;
}

static rt_call describe_norm(const rt_norm_args *args) {
  const int64_t rows = 2 * args->rows + if_given(args->sum, args->rows) +
                       if_given(args->skip, args->skip_rows) + if_given(args->bias, 1);
  const int64_t bytes = rt_bytes_of(args->type, rows * args->width) +
                        rt_bytes_of(args->gain_type, (args->shift ? 2 : 1) * args->width);
  return (rt_call){args->name, "norm", .bytes = args->rows ? bytes : 0};
}

static rt_call describe_map(const rt_map_args *args) {
  const rt_map_traits *function = &rt_map_functions[args->function];
  const int64_t results = rt_product(args->output_shape, args->rank);
  int64_t bytes = rt_bytes_of(args->output_type, results);
  for (int32_t i = 0; results && i < function->inputs; i++)
    bytes += rt_bytes_of(args->input_type, rt_product(args->input_shapes[i], args->rank));
  return (rt_call){args->name, function->name, .bytes = bytes};
}

static rt_call describe_axis(const rt_axis_args *args) {
  const bool sums = args->function == RT_AXIS_SUM;
  const int64_t elements = args->outer * args->inner * (args->length + (sums ? 1 : args->length));
  return (rt_call){args->name, sums ? "ReduceSum" : "Softmax",
                   .bytes = rt_bytes_of(args->type, elements)};
}

static rt_call describe_dense(const rt_dense_args *args) {
  const int64_t results = rt_elements(args->batch, args->rows, args->n);
  const int64_t factors = results ? args->batch * (args->rows + args->n) * args->k : 0;
  return (rt_call){args->name, "MatMul", .bytes = rt_bytes_of(args->type, results + factors)};
}

static rt_call describe_fill(const rt_fill_args *args) {
  return (rt_call){args->name, "fill", .bytes = rt_bytes_of(args->type, args->count)};
}

static rt_call describe_copy(const rt_copy_args *args) {
  return (rt_call){args->name, "copy", .bytes = 2 * (int64_t)args->bytes};
}

rt_status rt_describe_call(rt_context *context, rt_call_kind kind, const void *args,
                           rt_call *call) {
  switch (kind) {
  case RT_CALL_qmoe:
    RT_TRY(describe_qmoe(context, args, call));
    break;
  case RT_CALL_matmul_nbits:
    RT_TRY(describe_matmul_nbits(context, args, call));
    break;
  case RT_CALL_attention:
    RT_TRY(describe_attention(context, args, call));
    break;
  case RT_CALL_gather:
    RT_TRY(describe_gather(context, args, call));
    break;
  case RT_CALL_norm:
    *call = describe_norm(args);
    break;
  case RT_CALL_map:
    *call = describe_map(args);
    break;
  case RT_CALL_axis:
    *call = describe_axis(args);
    break;
  case RT_CALL_dense:
    *call = describe_dense(args);
    break;
  case RT_CALL_fill:
    *call = describe_fill(args);
    break;
  case RT_CALL_copy:
    *call = describe_copy(args);
    break;
  }
  if (!call->name) call->name = "";
  return RT_OK;
}
