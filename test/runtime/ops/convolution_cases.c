/* Causal convolutions. A GPU has a kernel for up to 8 tokens and 4 adjacent taps, and a general
 * one. */
#include <inttypes.h>
#include <math.h>

#include "op_trials.h"

typedef struct convolution_case {
  int64_t batch, length, channels, taps, dilation;
  bool no_past, plain, unaligned; /* A plain one has neither a bias nor SiLU. */
} convolution_case;

static const convolution_case convolution_cases[] = {
    {1, 1, 264, 4, 1},
    {2, 2, 13, 4, 1, .no_past = true},
    {2, 8, 16, 3, 1, .plain = true},
    {2, 3, 5, 1, 1},
    {2, 9, 16, 4, 1},
    {1, 38, 77, 4, 1, .no_past = true, .plain = true},
    {1, 12, 24, 2, 1, .unaligned = true},
    {2, 1, 8, 5, 1},
    {2, 4, 11, 3, 3},
    {1, 10, 8, 1, 1},
    {2, 0, 9, 4, 1},
    {0, 3, 8, 4, 1},
};

/* Of a tensor [batch, channels, length], or with its channels last. */
static int64_t place_of(const convolution_case *test, int64_t line, int64_t time, int64_t length,
                        bool channels_last) {
  if (!channels_last) return line * length + time;
  return (line / test->channels * length + time) * test->channels + line % test->channels;
}

static void test_convolution(const convolution_case *test, bool last, bool state_last,
                             int32_t type) {
  const int64_t length = test->length, taps = test->taps, kept = (taps - 1) * test->dilation;
  const int64_t lines = test->batch * test->channels;
  if (!begin_case(test->unaligned,
                  "convolution, %" PRId64 " tokens, %" PRId64 " taps, channels %s and %s, %s",
                  length, taps, last ? "last" : "first", state_last ? "last" : "first",
                  rt_type_name(type)))
    return;
  tensor *input = noise(type, lines * length, 1),
         *weights = noise(type, test->channels * taps, 0.5);
  tensor *bias = test->plain ? NULL : noise(type, test->channels, 1);
  tensor *past = test->no_past ? NULL : noise(type, lines * kept, 1);
  tensor *output = blank(type, lines * length), *present = blank(type, lines * kept);
  double *expected = doubles(lines * length), *state = doubles(lines * kept),
         *all = doubles(kept + length);
  for (int64_t line = 0; line < lines; line++) {
    const int64_t channel = line % test->channels;
    for (int64_t i = 0; i < kept; i++)
      all[i] = get(past, place_of(test, line, i, kept, state_last));
    for (int64_t i = 0; i < length; i++)
      all[kept + i] = get(input, place_of(test, line, i, length, last));
    for (int64_t i = 0; i < kept; i++)
      state[place_of(test, line, i, kept, state_last)] = all[length + i];
    for (int64_t i = 0; i < length; i++) {
      double sum = get(bias, channel);
      for (int64_t tap = 0; tap < taps; tap++)
        sum += get(weights, channel * taps + tap) * all[i + tap * test->dilation];
      expected[place_of(test, line, i, length, last)] = test->plain ? sum : sum / (1 + exp(-sum));
    }
  }
  const rt_convolution_args args = {sizeof args,
                                    type,
                                    "node",
                                    test->batch,
                                    length,
                                    test->channels,
                                    taps,
                                    test->dilation,
                                    on_device(input),
                                    on_device(weights),
                                    on_device(bias),
                                    on_device(past),
                                    as_output(output),
                                    as_output(present),
                                    last,
                                    state_last,
                                    !test->plain};
  finish(rt_op_convolution(context, &args), NULL);
  expect_close("output", output, expected, 3e-6);
  expect_equal("present", present, state);
  end_case();
}

void test_convolutions(void) {
  for (int type = 0; type < FLOAT_TYPES; type++)
    for (int i = 0; i < COUNT(convolution_cases); i++)
      for (int layout = 0; layout < 4; layout++)
        test_convolution(&convolution_cases[i], layout / 2, layout % 2, value_types[type]);
}
