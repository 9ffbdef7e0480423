#include "toy_decoder.h"

#include <math.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "tables/calls.h"

enum { F32 = RT_TYPE_FLOAT32, I32 = RT_TYPE_INT32, ANY = RT_DYNAMIC, QKV = 4 * TOY_HEAD };
enum { TOKEN_ROWS, POSITION_ROWS, SUMS, LENGTHS, ONE, LAST_POSITIONS, SLOTS };

_Thread_local int64_t toy_passes, toy_most_tokens;

static rt_status embed(rt_frame *frame, int32_t input, int64_t table_rows, int32_t slot,
                       void **rows) {
  const rt_tensor *ids = &frame->inputs[input];
  const int64_t shape[] = {ids->shape[0] * ids->shape[1], QKV};
  RT_TRY(rt_frame_buffer(frame, slot, F32, 2, shape, rows));
  const float *table = (const float *)frame->constants[0] + input;
  const rt_gather_args args = {sizeof args, F32,   "embed",   1,     table_rows, QKV,
                               shape[0],    table, ids->data, *rows, ids->type};
  return rt_op_gather(frame->context, &args);
}

static rt_status combine(rt_frame *frame, int32_t function, int32_t type, void *const *inputs,
                         const int64_t *counts, int32_t slot, void **result) {
  RT_TRY(rt_frame_buffer(frame, slot, type, 1, counts, result));
  const rt_map_args args = {
      sizeof args,          function, "map", type, type, 1, 0, {inputs[0], inputs[1]},
      {counts, counts + 1}, *result,  counts};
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
  return combine(frame, RT_MAP_Sub, I32, terms, counts, LAST_POSITIONS, last_positions);
}

static rt_status run(rt_frame *frame) {
  const rt_tensor *in = frame->inputs;
  const int64_t batch = in[TOY_IDS].shape[0], length = in[TOY_IDS].shape[1];
  const int64_t past = in[TOY_PAST_KEY].shape[2], count = batch * length * QKV;
  toy_passes++;
  toy_most_tokens = rt_max(toy_most_tokens, batch * length);
  RT_TRY(rt_frame_require_equal(frame, "the mask's width", in[TOY_MASK].shape[1], past + length));
  void *terms[2] = {0}, *qkv = 0, *last_positions = 0;
  RT_TRY(embed(frame, TOY_IDS, TOY_VOCABULARY, TOKEN_ROWS, &terms[0]));
  RT_TRY(embed(frame, TOY_POSITION_IDS, TOY_POSITIONS, POSITION_ROWS, &terms[1]));
  RT_TRY(combine(frame, RT_MAP_Add, F32, terms, (int64_t[]){count, count}, SUMS, &qkv));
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
                            .scale = 0.5f};
  const int64_t present[] = {batch, 1, past + length, TOY_HEAD};
  RT_TRY(rt_frame_output(frame, TOY_PRESENT_KEY, present, &args.present_key));
  RT_TRY(rt_frame_output(frame, TOY_PRESENT_VALUE, present, &args.present_value));
  RT_TRY(
      rt_frame_output(frame, TOY_LOGITS, (int64_t[]){batch, length, TOY_VOCABULARY}, &args.output));
  return rt_op_attention(frame->context, &args);
}

#define CACHE(name)                                                                                \
  {                                                                                                \
    name, F32, 4, { ANY, 1, ANY, TOY_HEAD }                                                        \
  }

rt_program toy_decoder(void) {
  static const rt_tensor_info inputs[] = {{"input_ids", RT_TYPE_INT64, 2, {ANY, ANY}},
                                          {"attention_mask", I32, 2, {ANY, ANY}},
                                          {"position_ids", I32, 2, {ANY, ANY}},
                                          CACHE("past.key"),
                                          CACHE("past.value")};
  static const rt_tensor_info outputs[] = {
      CACHE("present.key"), CACHE("present.value"), {"logits", F32, 3, {ANY, ANY, TOY_VOCABULARY}}};
  static const rt_program_cache caches[] = {{TOY_PAST_KEY, TOY_PRESENT_KEY},
                                            {TOY_PAST_VALUE, TOY_PRESENT_VALUE}};
  static float table[(TOY_POSITIONS + 1) * QKV];
  static const rt_program_constant constant = {"table", table, RT_EMBEDDED, 0, sizeof table};
  for (int64_t i = 0; i < (int64_t)(sizeof table / sizeof *table); i++)
    table[i] = (float)sin((double)(i * i));
  return (rt_program){
      RT_ABI_VERSION, TOY_INPUTS,       TOY_OUTPUTS,     1, 0, SLOTS, inputs, outputs, &constant,
      .run = run,     .caches = caches, .cache_count = 2};
}
