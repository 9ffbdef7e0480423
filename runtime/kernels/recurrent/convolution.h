/* A causal convolution with a state. A thread takes a run of channels at a few places, of the
 * output and then of the present. */
#ifndef RUNTIME_KERNELS_RECURRENT_CONVOLUTION_H
#define RUNTIME_KERNELS_RECURRENT_CONVOLUTION_H

#include "kernels/common/workgroup.h"

class Convolution {
public:
  RT_METHOD Convolution(const rt_convolution_args &job, int64_t sequence, int64_t first)
      : job(job), tokens(rt_tokens_of(RT_PACKING(&job), sequence)), slots(RT_SLOTS(&job, sequence)),
        first(first), count(static_cast<int>(least<int64_t>(RT_RUN, job.channels - first))) {}

  RT_METHOD void convolve(int start) const {
    const Run bias = job.bias ? Run::load({job.bias, job.type, first}, count) : Run{};
    Run sums[RT_CONVOLUTION_SPAN];
    RT_UNROLL
    for (Run &sum : sums) sum = bias;
    for (int tap = 0; tap < job.taps; tap++) {
      const Run weights = load({{job.weights, job.type, first * job.taps + tap}, job.taps});
      RT_UNROLL
      for (int i = 0; i < RT_CONVOLUTION_SPAN; i++) {
        if (start + i >= tokens.count) continue;
        const Run values = inputsAt(start + i - stateLength + tap * static_cast<int>(job.dilation));
        RT_UNROLL
        for (int j = 0; j < RT_RUN; j++) sums[i].at[j] += weights.at[j] * values.at[j];
      }
    }
    RT_UNROLL
    for (int i = 0; i < RT_CONVOLUTION_SPAN; i++) {
      RT_UNROLL
      for (float &sum : sums[i].at) sum *= job.applies_silu ? rt_sigmoid(sum) : 1;
      if (start + i < tokens.count) store(sums[i], placeIn(job.output, -1, start + i));
    }
  }

  RT_METHOD void keep(int place) const {
    store(inputsAt(tokens.count - stateLength + place), placeIn(job.present, slots.present, place));
  }

private:
  struct Place {
    Elements elements;
    int64_t stride;
  };

  const rt_convolution_args &job;
  const rt_tokens tokens;
  const rt_slots slots;
  const int64_t first;
  const int count, stateLength = static_cast<int>((job.taps - 1) * job.dilation);

  /* Among the tokens, or in the state of a slot. */
  RT_METHOD Place placeIn(const void *tensor, int64_t slot, int time) const {
    const bool isState = slot >= 0;
    const int64_t length = isState ? stateLength : job.length;
    const bool channelsLast = isState ? job.state_channels_last : job.channels_last;
    const int64_t stride = channelsLast ? 1 : length;
    return {{tensor, job.type,
             (isState ? slot * length : tokens.first) * job.channels + first * stride +
                 time * (channelsLast ? job.channels : 1)},
            stride};
  }

  RT_METHOD Run load(const Place &from) const {
    if (from.stride == 1) return Run::load(from.elements, count);
    uint32_t bits[RT_RUN];
    RT_UNROLL
    for (int i = 0; i < RT_RUN; i++)
      bits[i] = loadBits(from.elements.from(least(i, count - 1) * from.stride).bytes, 0, job.type);
    Run run;
    RT_UNROLL
    for (int i = 0; i < RT_RUN; i++) run.at[i] = floatOf(bits[i], job.type);
    return run;
  }

  RT_METHOD void store(const Run &run, const Place &to) const {
    if (to.stride == 1) return run.store(to.elements, count);
    RT_UNROLL
    for (int i = 0; i < RT_RUN; i++)
      if (i < count) to.elements.from(i * to.stride).store(0, run.at[i]);
  }

  /* A negative time is in the past. */
  RT_METHOD Run inputsAt(int time) const {
    if (time < 0 && slots.past < 0) return {};
    return load(time < 0 ? placeIn(job.past, slots.past, time + stateLength)
                         : placeIn(job.input, -1, time));
  }
};

RT_DEVICE void convolution(const rt_convolution_args &job, const Grid &grid) {
  const rt_cut cut = {1, RT_CONVOLUTION_SPAN};
  const int64_t runs = (job.channels + RT_RUN - 1) / RT_RUN, kept = (job.taps - 1) * job.dilation,
                spans = rt_piece_count(RT_PACKING(&job), cut);
  for (int64_t item = grid.firstThread(); item < (spans + job.batch * kept) * runs;
       item += grid.allThreads()) {
    int64_t index = item;
    const int64_t first = rt_take_remainder(&index, runs) * RT_RUN;
    if (index < spans) {
      const rt_piece span = rt_piece_at(RT_PACKING(&job), cut, index);
      Convolution(job, span.sequence, first).convolve(static_cast<int>(span.first_row));
    } else {
      int64_t sequence = index - spans;
      const auto place = static_cast<int>(rt_take_remainder(&sequence, kept));
      Convolution(job, sequence, first).keep(place);
    }
  }
}

/* For a few tokens, whose time is that of the loads: a thread takes one element, and waits once. */
RT_DEVICE void convolution_step(const rt_convolution_args &job, const Grid &grid) {
  const int taps = static_cast<int>(job.taps), state = taps - 1;
  for (int64_t item = grid.firstThread(); item < rt_token_count(RT_PACKING(&job)) * job.channels;
       item += grid.allThreads()) {
    int64_t token = item;
    const int64_t channel = rt_take_remainder(&token, job.channels);
    const rt_piece own = rt_token_at(RT_PACKING(&job), token);
    const rt_slots slots = RT_SLOTS(&job, own.sequence);
    const auto now = static_cast<int>(own.first_row);
    const auto inState = [&](const void *tensor, int64_t slot, int time) RT_LAMBDA {
      return Elements(tensor, job.type,
                      slot * job.channels * state + (job.state_channels_last
                                                         ? time * job.channels + channel
                                                         : channel * state + time));
    };
    const auto inTokens = [&](const void *tensor, int time) RT_LAMBDA {
      return Elements(tensor, job.type,
                      own.tokens.first * job.channels + (job.channels_last
                                                             ? time * job.channels + channel
                                                             : channel * job.length + time));
    };
    arch::warm(Elements(job.weights, job.type, channel * taps).bytes);
    if (slots.past >= 0 && state) arch::warm(inState(job.past, slots.past, 0).bytes);
    takeTurn();
    if (!own.rows) continue;
    uint32_t inputs[RT_MOST_STEP_TAPS] = {}, weights[RT_MOST_STEP_TAPS] = {};
    RT_UNROLL
    for (int tap = 0; tap < RT_MOST_STEP_TAPS; tap++) {
      const int time = now - state + tap;
      if (tap >= taps) continue;
      weights[tap] = loadBits(Elements(job.weights, job.type, channel * taps).bytes, tap, job.type);
      if (time < 0 && slots.past < 0) continue;
      const Elements from =
          time < 0 ? inState(job.past, slots.past, time + state) : inTokens(job.input, time);
      inputs[tap] = loadBits(from.bytes, 0, job.type);
    }
    float sum = job.bias ? Elements(job.bias, job.type, channel).load() : 0;
    RT_UNROLL
    for (int tap = 0; tap < RT_MOST_STEP_TAPS; tap++) {
      const float value = floatOf(inputs[tap], job.type);
      sum += floatOf(weights[tap], job.type) * value;
      if (now == own.tokens.count - 1 && tap > 0 && tap < taps)
        inState(job.present, slots.present, tap - 1).store(0, value);
    }
    inTokens(job.output, now).store(0, job.applies_silu ? sum * rt_sigmoid(sum) : sum);
  }
}

#endif
