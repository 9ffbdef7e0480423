/* What the operators that go along a sequence of tokens refuse. */
#include "spoiled_ops.h"

static const int32_t last_position = 4;
static const rt_attention_args attention = {.struct_size = sizeof attention,
                                            .type = HALF,
                                            .name = "node",
                                            .batch = 1,
                                            .length = 2,
                                            .past_length = 3,
                                            .heads = 4,
                                            .kv_heads = 2,
                                            .head_size = 8,
                                            .query = zeros,
                                            .past_key = zeros,
                                            .past_value = zeros,
                                            .present_key = out[1],
                                            .present_value = out[2],
                                            .last_positions = &last_position,
                                            .cosines = zeros,
                                            .sines = zeros,
                                            .rotary_positions = 5,
                                            .rotary_width = 8,
                                            .sinks = zeros,
                                            .output = out[0],
                                            .scale = 1};

static const rt_rotary_args rotary = {sizeof rotary, HALF,  "node", 1,      2,     3, 8, 6, 5,
                                      zeros,         zeros, zeros,  out[0], zeros, 3, 1, 1};
static const rt_convolution_args convolution = {
    sizeof convolution, HALF, "node", 2, 3, 5, 4, 1, zeros, zeros, zeros, zeros, out[0], out[1]};
static const rt_recurrence_args recurrence = {sizeof recurrence,
                                              HALF,
                                              "node",
                                              1,
                                              2,
                                              2,
                                              2,
                                              4,
                                              4,
                                              3,
                                              zeros,
                                              zeros,
                                              zeros,
                                              zeros,
                                              zeros,
                                              zeros,
                                              zeros,
                                              zeros,
                                              out[0],
                                              out[1],
                                              HALF,
                                              HALF,
                                              1};

static void test_attention(void) {
  TEST_ENTRY(attention);
  REFUSED(attention, a.struct_size = offsetof(rt_attention_args, mask) - 8, INVALID, "struct_size");
  REFUSED(attention, a.mask = zeros, INVALID, "mask_type is none");
  REFUSED(attention, a.type = INT32, UNSUPPORTED, "type is int32");
  REFUSED(attention, a.batch = 65536, UNSUPPORTED, "batch is 65536");
  REFUSED(attention, a.past_length = RT_MAX_SEQUENCE - 1, UNSUPPORTED, "past_length is 16777215");
  REFUSED(attention, a.kv_heads = 0, INVALID, "kv_heads is 0");
  REFUSED(attention, a.kv_heads = 3, INVALID, "heads is 4, expected a multiple of 3");
  REFUSED(attention, a.head_size = 513, UNSUPPORTED, "head_size is 513, expected 1 to 512");
  REFUSED(attention, a.key = zeros, INVALID, "one of key and value is NULL");
  REFUSED(attention, a.sines = NULL, INVALID, "one of cosines and sines is NULL");
  REFUSED(attention, a.rotary_width = 10, INVALID, "rotary_width is 10, expected 2 to 8");
  REFUSED(attention, a.rotary_width = 3, INVALID, "rotary_width is 3, expected a multiple of 2");
  REFUSED(attention, a.rotary_positions = 0, INVALID, "rotary_positions is 0");
  REFUSED(attention, a.window = -1, INVALID, "window is -1");
  REFUSED(attention, a.softcap = -1, INVALID, "softcap is -1");
  REFUSED(attention, a.scale = INFINITY, INVALID, "scale is inf");
  REFUSED(attention, a.past_key = a.present_key, INVALID, "expected both or neither");
  REFUSED(attention, a.past_key = out[1] + 16, INVALID, "present_key overlaps past_key");
  REFUSED(attention, a.past_value = NULL, INVALID, "past_value is NULL");
}

static void test_general_attention(void) {
  static const int64_t for_three_heads[] = {1, 3, 2, 5}, too_wide[] = {1, 1, 1, 6};
  REFUSED(attention, a.value_size = 513, UNSUPPORTED, "value_size is 513");
  REFUSED(attention, a.lookahead = -1, INVALID, "lookahead is -1");
  REFUSED(attention, a.extra_keys = INT64_MIN, INVALID, "extra_keys is -9223372036854775808");
  REFUSED(attention, a.extra_keys = -1, INVALID, "the number of new keys is 1, expected 2");
  REFUSED(attention, a.extra_keys = -2, INVALID, "extra_keys, without a key, is -2");
  REFUSED(attention, a.reused_room = 3, INVALID, "reused_room is 3, expected 0 to 2");
  REFUSED(attention, (a.reused_room = 1, a.last_positions = NULL), INVALID, "reused_room is 1");
  REFUSED(attention, (a.reused_room = 2, a.past_length = 1), INVALID,
          "length is 2, expected 0 to 1");
  REFUSED(attention, a.present_key = a.present_value = NULL, INVALID, "present_key is NULL");
  REFUSED(attention, a.key_gain = zeros, INVALID, "gain_type is none");
  REFUSED(attention, a.query_epsilon = -1, INVALID, "query_epsilon is -1");
  REFUSED(attention, a.key_counts = zeros + 4, INVALID, "key_counts is at");
  REFUSED(attention, a.score_stage = 4, UNSUPPORTED, "score_stage is 4");
  REFUSED(attention, a.scores = out[0] + 256, UNSUPPORTED, "scores is set");
  REFUSED(attention, a.bias = zeros, INVALID, "bias_type is none");
#define USE_BIAS(rank, sizes)                                                                      \
  (a.bias = zeros, a.bias_type = HALF, a.bias_rank = (rank), a.bias_shape = (sizes))
  REFUSED(attention, USE_BIAS(3, too_wide), INVALID, "bias_rank is 3, expected 4");
  REFUSED(attention, USE_BIAS(4, NULL), INVALID, "there is no array for a size of the bias");
  REFUSED(attention, USE_BIAS(4, for_three_heads), INVALID, "a size of the bias is 3, expected 4");
  REFUSED(attention, USE_BIAS(4, too_wide), INVALID, "the width of the bias is 6, expected 0 to 5");
}

static void test_rotary(void) {
  TEST_ENTRY(rotary);
  REFUSED(rotary, a.type = INT32, UNSUPPORTED, "type is int32");
  REFUSED(rotary, a.table_rows = -1, INVALID, "a size is -1");
  REFUSED(rotary, a.width = 10, INVALID, "width is 10, expected 2 to 8");
  REFUSED(rotary, a.width = 5, INVALID, "width is 5, expected a multiple of 2");
  REFUSED(rotary, a.streams = 4, UNSUPPORTED, "streams is 4");
  REFUSED(rotary, a.streams = 2, INVALID, "third_pairs is 1, expected 0");
  REFUSED(rotary, a.second_pairs = 4, INVALID, "second_pairs is 4, expected 0 to 3");
  REFUSED(rotary, a.sines = NULL, INVALID, "sines is NULL");
}

static void test_convolution(void) {
  TEST_ENTRY(convolution);
  REFUSED(convolution, a.type = INT32, UNSUPPORTED, "type is int32");
  REFUSED(convolution, a.channels = -1, INVALID, "batch or channels is -1");
  REFUSED(convolution, a.length = RT_MAX_SEQUENCE + 1, UNSUPPORTED, "length is 16777217");
  REFUSED(convolution, a.taps = 0, INVALID, "taps is 0");
  REFUSED(convolution, a.dilation = 0, INVALID, "dilation is 0");
  REFUSED(convolution, a.dilation = RT_MAX_SEQUENCE, UNSUPPORTED, "dilation is 16777216");
  REFUSED(convolution, a.present = NULL, INVALID, "present is NULL");
  REFUSED(convolution, a.past = a.present, INVALID, "present overlaps past");
}

static void test_recurrence(void) {
  TEST_ENTRY(recurrence);
  REFUSED(recurrence, a.state_type = INT32, UNSUPPORTED, "state_type is int32");
  REFUSED(recurrence, a.gate_type = 0, INVALID, "gate_type is none");
  REFUSED(recurrence, a.length = -1, INVALID, "length is -1");
  REFUSED(recurrence, a.key_heads = 0, INVALID, "key_heads is 0");
  REFUSED(recurrence, a.key_heads = 3, INVALID, "value_heads is 4, expected a multiple of 3");
  REFUSED(recurrence, a.query_heads = 6, INVALID, "value_heads is 6, expected a multiple of 4");
  REFUSED(recurrence, a.key_size = 257, UNSUPPORTED, "key_size is 257, expected 1 to 256");
  REFUSED(recurrence, a.value_size = 0, INVALID, "value_size is 0");
  REFUSED(recurrence, a.value = NULL, INVALID, "one of key and value is NULL");
  REFUSED(recurrence, a.decay_biases = NULL, INVALID,
          "one of decay_gains and decay_biases is NULL");
  REFUSED(recurrence, a.scale = NAN, INVALID, "scale is nan");
  REFUSED(recurrence, a.epsilon = -1, INVALID, "epsilon is -1");
  REFUSED(recurrence, a.past = a.present, INVALID, "present overlaps past");
}

int main(void) {
  open_cpu();
  test_attention();
  test_general_attention();
  test_rotary();
  test_convolution();
  test_recurrence();
  rt_context_destroy(context);
  return report_checks();
}
