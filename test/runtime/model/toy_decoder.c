#include "toy_decoder.h"

#include <math.h>

#include "base/error.h"
#include "base/types.h"
#include "tables/calls.h"

enum { F32 = RT_TYPE_FLOAT32, I32 = RT_TYPE_INT32, ANY = RT_DYNAMIC, QKV = 4 * TOY_HEAD };
enum {
  TOKEN_ROWS,
  POSITION_ROWS,
  SUMS,
  LENGTHS,
  ONE,
  LAST_POSITIONS,
  CONVOLVED,
  RECALLED,
  ATTENDED,
  SLOTS
};

_Thread_local int64_t toy_passes;

static rt_status embed(rt_frame *frame, int32_t input, int64_t table_rows, int32_t slot,
                       void **rows) {
  const rt_tensor *ids = &frame->inputs[input];
  const int64_t shape[] = {ids->shape[ids->rank - 2] * ids->shape[ids->rank - 1], QKV};
  const int64_t last_stream = ids->rank == 3 ? (TOY_STREAMS - 1) * shape[0] : 0;
  const void *indices = (const char *)ids->data + rt_bytes_of(ids->type, last_stream);
  RT_TRY(rt_frame_buffer(frame, slot, F32, 2, shape, rows));
  const float *table = (const float *)frame->constants[0] + input;
  const rt_gather_args args = {sizeof args, F32,   "embed", 1,     table_rows, QKV,
                               shape[0],    table, indices, *rows, ids->type};
  return rt_op_gather(frame->context, &args);
}

static rt_status combine(rt_frame *frame, int32_t function, int32_t type, void *const *inputs,
                         const int64_t *counts, void *result) {
  const rt_map_args args = {
      sizeof args,          function, "map", type, type, 1, 0, {inputs[0], inputs[1]},
      {counts, counts + 1}, result,   counts};
  return rt_op_map(frame->context, &args);
}

static rt_status find_last_positions(rt_frame *frame, void **last_positions) {
  const rt_tensor *mask = &frame->inputs[TOY_MASK];
  const int64_t counts[] = {mask->shape[0], 1};
  void *terms[2] = {0};
  RT_TRY(rt_frame_buffer(frame, LENGTHS, I32, 1, &counts[0], &terms[0]));
  RT_TRY(rt_frame_buffer(frame, ONE, I32, 1, &counts[1], &terms[1]));
  const rt_axis_args sum = {sizeof sum,     RT_AXIS_SUM,    "sum", I32,        0,
                            mask->shape[0], mask->shape[1], 1,     mask->data, terms[0]};
  const rt_fill_args one = {sizeof one, I32, "one", 1, &counts[1], terms[1]};
  RT_TRY(rt_op_axis(frame->context, &sum));
  RT_TRY(rt_op_fill(frame->context, &one));
  RT_TRY(rt_frame_buffer(frame, LAST_POSITIONS, I32, 1, counts, last_positions));
  return combine(frame, RT_MAP_Sub, I32, terms, counts, *last_positions);
}

/* Gives the embeddings, and the memory of the logits. */
static rt_status begin(rt_frame *frame, void **qkv, void **logits) {
  const int64_t batch = frame->inputs[TOY_IDS].shape[0], length = frame->inputs[TOY_IDS].shape[1];
  const int64_t counts[] = {batch * length * QKV, batch * length * QKV};
  toy_passes++;
  void *terms[2] = {0};
  RT_TRY(embed(frame, TOY_IDS, TOY_VOCABULARY, TOKEN_ROWS, &terms[0]));
  RT_TRY(embed(frame, TOY_POSITION_IDS, TOY_POSITIONS, POSITION_ROWS, &terms[1]));
  RT_TRY(rt_frame_buffer(frame, SUMS, F32, 1, counts, qkv));
  RT_TRY(combine(frame, RT_MAP_Add, F32, terms, counts, *qkv));
  return rt_frame_output(frame, TOY_LOGITS, (int64_t[]){batch, length, TOY_VOCABULARY}, logits);
}

static rt_status attend(rt_frame *frame, const void *qkv, void *output) {
  const rt_tensor *in = frame->inputs;
  const int64_t batch = in[TOY_IDS].shape[0], length = in[TOY_IDS].shape[1],
                past = in[TOY_PAST_KEY].shape[2];
  RT_TRY(rt_frame_require_equal(frame, "the mask's width", in[TOY_MASK].shape[1], past + length));
  void *last_positions = 0;
  RT_TRY(find_last_positions(frame, &last_positions));
  rt_attention_args args = {.struct_size = sizeof args,
                            .type = F32,
                            .name = "attend",
                            .batch = batch,
                            .length = length,
                            .past_length = past,
                            .heads = 2,
                            .kv_heads = 1,
                            .head_size = TOY_HEAD,
                            .query = qkv,
                            .past_key = in[TOY_PAST_KEY].data,
                            .past_value = in[TOY_PAST_VALUE].data,
                            .last_positions = last_positions,
                            .output = output,
                            .scale = 0.5f};
  const int64_t present[] = {batch, 1, past + length, TOY_HEAD};
  RT_TRY(rt_frame_output(frame, TOY_PRESENT_KEY, present, &args.present_key));
  RT_TRY(rt_frame_output(frame, TOY_PRESENT_VALUE, present, &args.present_value));
  return rt_op_attention(frame->context, &args);
}

/* Nothing decays, so a token that is lost or taken twice shows for good. */
static rt_status recur(rt_frame *frame, int32_t input, int32_t first_present, const void *qkv,
                       void *output) {
  const rt_tensor *pasts = &frame->inputs[input];
  const int64_t batch = frame->inputs[TOY_IDS].shape[0], length = frame->inputs[TOY_IDS].shape[1];
  rt_convolution_args convolution = {sizeof convolution,
                                     F32,
                                     "convolve",
                                     batch,
                                     length,
                                     QKV,
                                     TOY_TAPS,
                                     1,
                                     qkv,
                                     frame->constants[0],
                                     .past = pasts[0].data,
                                     .channels_last = 1};
  RT_TRY(rt_frame_buffer(frame, CONVOLVED, F32, 3, (int64_t[]){batch, length, QKV},
                         &convolution.output));
  RT_TRY(rt_frame_output(frame, first_present, pasts[0].shape, &convolution.present));
  RT_TRY(rt_op_convolution(frame->context, &convolution));
  rt_recurrence_args args = {sizeof args,
                             F32,
                             "recur",
                             batch,
                             length,
                             1,
                             1,
                             1,
                             TOY_HEAD,
                             TOY_VOCABULARY,
                             convolution.output,
                             .past = pasts[1].data,
                             .output = output,
                             .state_type = F32,
                             .scale = 0.05f,
                             .normalizes = 1};
  RT_TRY(rt_frame_output(frame, first_present + 1, pasts[1].shape, &args.present));
  return rt_op_recurrence(frame->context, &args);
}

static rt_status run_attention(rt_frame *frame) {
  void *qkv = 0, *logits = 0;
  RT_TRY(begin(frame, &qkv, &logits));
  return attend(frame, qkv, logits);
}

static rt_status run_recurrence(rt_frame *frame) {
  void *qkv = 0, *logits = 0;
  RT_TRY(begin(frame, &qkv, &logits));
  return recur(frame, TOY_PAST_KEY, TOY_PRESENT_KEY, qkv, logits);
}

static rt_status run_both(rt_frame *frame) {
  const int64_t *shape = frame->inputs[TOY_IDS].shape, count = shape[0] * shape[1] * TOY_VOCABULARY;
  void *qkv = 0, *logits = 0, *terms[2] = {0};
  RT_TRY(begin(frame, &qkv, &logits));
  RT_TRY(rt_frame_buffer(frame, RECALLED, F32, 1, &count, &terms[0]));
  RT_TRY(rt_frame_buffer(frame, ATTENDED, F32, 1, &count, &terms[1]));
  RT_TRY(recur(frame, TOY_INPUTS, TOY_OUTPUTS, qkv, terms[0]));
  RT_TRY(attend(frame, qkv, terms[1]));
  return combine(frame, RT_MAP_Add, F32, terms, (int64_t[]){count, count}, logits);
}

// clang-format off
#define FEEDS(...)                                                                                 \
  {"input_ids", RT_TYPE_INT64, 2, {ANY, ANY}}, {"attention_mask", I32, 2, {ANY, ANY}},             \
  {"position_ids", I32, __VA_ARGS__}
#define CACHES(time)                                                                               \
  {time ".key", F32, 4, {ANY, 1, ANY, TOY_HEAD}}, {time ".value", F32, 4, {ANY, 1, ANY, TOY_HEAD}}
#define STATES(time)                                                                               \
  {time ".conv", F32, 3, {ANY, QKV, TOY_TAPS - 1}},                                                \
  {time ".recurrent", F32, 4, {ANY, 1, TOY_HEAD, TOY_VOCABULARY}}
#define LOGITS {"logits", F32, 3, {ANY, ANY, TOY_VOCABULARY}}
// clang-format on

rt_program toy_decoder(void) {
  static const rt_tensor_info inputs[] = {FEEDS(2, {ANY, ANY}), CACHES("past")};
  static const rt_tensor_info outputs[] = {CACHES("present"), LOGITS};
  static const rt_program_cache caches[] = {{TOY_PAST_KEY, TOY_PRESENT_KEY},
                                            {TOY_PAST_VALUE, TOY_PRESENT_VALUE}};
  static float table[(TOY_POSITIONS + 1) * QKV];
  static const rt_program_constant constant = {"table", table, RT_EMBEDDED, 0, sizeof table};
  for (int64_t i = 0; i < (int64_t)(sizeof table / sizeof *table); i++)
    table[i] = (float)sin((double)(i * i));
  return (rt_program){RT_ABI_VERSION,
                      TOY_INPUTS,
                      TOY_OUTPUTS,
                      1,
                      0,
                      SLOTS,
                      inputs,
                      outputs,
                      &constant,
                      .run = run_attention,
                      .caches = caches,
                      .cache_count = 2};
}

rt_program toy_recurrent_decoder(bool attends) {
  static const rt_tensor_info inputs[][TOY_INPUTS + TOY_STATES] = {
      {FEEDS(3, {TOY_STREAMS, ANY, ANY}), STATES("past")},
      {FEEDS(3, {TOY_STREAMS, ANY, ANY}), CACHES("past"), STATES("past")}};
  static const rt_tensor_info outputs[][TOY_OUTPUTS + TOY_STATES] = {
      {STATES("present"), LOGITS}, {CACHES("present"), LOGITS, STATES("present")}};
  static const rt_program_cache states[] = {{TOY_INPUTS, TOY_OUTPUTS},
                                            {TOY_INPUTS + 1, TOY_OUTPUTS + 1}};
  rt_program program = toy_decoder();
  program.inputs = inputs[attends];
  program.outputs = outputs[attends];
  program.run = attends ? run_both : run_recurrence;
  program.states = attends ? states : program.caches;
  program.state_count = TOY_STATES;
  if (attends) {
    program.input_count += TOY_STATES;
    program.output_count += TOY_STATES;
  } else {
    program.caches = NULL;
    program.cache_count = 0;
  }
  return program;
}
