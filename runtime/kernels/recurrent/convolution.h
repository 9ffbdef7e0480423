/* A causal convolution with a state. A thread takes a run of channels at a few places, of the
 * output and then of the present. */
#ifndef RUNTIME_KERNELS_RECURRENT_CONVOLUTION_H
#define RUNTIME_KERNELS_RECURRENT_CONVOLUTION_H

#include "kernels/common/workgroup.h"

class Convolution {
public:
  RT_METHOD Convolution(const rt_convolution_args &job, int64_t sequence, int64_t first)
      : job(job), sequence(sequence), first(first),
        count(static_cast<int>(least<int64_t>(RT_RUN, job.channels - first))) {}

  RT_METHOD void convolve(int start) const {
    const Run bias = job.bias ? Run::load({job.bias, job.type, first}, count) : Run{};
    Run sums[RT_CONVOLUTION_SPAN];
    RT_UNROLL
    for (Run &sum : sums) sum = bias;
    for (int tap = 0; tap < job.taps; tap++) {
      const Run weights = load({{job.weights, job.type, first * job.taps + tap}, job.taps});
      RT_UNROLL
      for (int i = 0; i < RT_CONVOLUTION_SPAN; i++) {
        if (start + i >= job.length) continue;
        const Run values = inputsAt(start + i - stateLength + tap * static_cast<int>(job.dilation));
        RT_UNROLL
        for (int j = 0; j < RT_RUN; j++) sums[i].at[j] += weights.at[j] * values.at[j];
      }
    }
    RT_UNROLL
    for (int i = 0; i < RT_CONVOLUTION_SPAN; i++) {
      RT_UNROLL
      for (float &sum : sums[i].at) sum *= job.applies_silu ? rt_sigmoid(sum) : 1;
      if (start + i < job.length) store(sums[i], placeIn(job.output, false, start + i));
    }
  }

  RT_METHOD void keep(int place) const {
    store(inputsAt(static_cast<int>(job.length) - stateLength + place),
          placeIn(job.present, true, place));
  }

private:
  struct Place {
    Elements elements;
    int64_t stride;
  };

  const rt_convolution_args &job;
  const int64_t sequence, first;
  const int count, stateLength = static_cast<int>((job.taps - 1) * job.dilation);

  RT_METHOD Place placeIn(const void *tensor, bool isState, int time) const {
    const int64_t length = isState ? stateLength : job.length;
    const bool channelsLast = isState ? job.state_channels_last : job.channels_last;
    const int64_t stride = channelsLast ? 1 : length;
    return {{tensor, job.type,
             sequence * job.channels * length + first * stride +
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
    if (time < 0 && !job.past) return {};
    return load(
        placeIn(time < 0 ? job.past : job.input, time < 0, time < 0 ? time + stateLength : time));
  }
};

RT_DEVICE void convolution(const rt_convolution_args &job, const Grid &grid) {
  const int64_t runs = (job.channels + RT_RUN - 1) / RT_RUN,
                spans = (job.length + RT_CONVOLUTION_SPAN - 1) / RT_CONVOLUTION_SPAN;
  const int64_t places = spans + (job.taps - 1) * job.dilation;
  for (int64_t item = grid.firstThread(); item < job.batch * places * runs;
       item += grid.allThreads()) {
    int64_t sequence = item;
    const int64_t run = rt_take_remainder(&sequence, runs),
                  place = rt_take_remainder(&sequence, places);
    const Convolution own(job, sequence, run * RT_RUN);
    if (place < spans)
      own.convolve(static_cast<int>(place) * RT_CONVOLUTION_SPAN);
    else
      own.keep(static_cast<int>(place - spans));
  }
}

/* For a few tokens, whose time is that of the loads: a thread takes one element, and waits once. */
RT_DEVICE void convolution_step(const rt_convolution_args &job, const Grid &grid) {
  const int taps = static_cast<int>(job.taps), state = taps - 1,
            length = static_cast<int>(job.length);
  const auto offset = [&](int64_t sequence, int64_t channel, int time, int size,
                          bool channelsLast) RT_LAMBDA {
    return sequence * job.channels * size +
           (channelsLast ? time * job.channels + channel : channel * size + time);
  };
  for (int64_t item = grid.firstThread(); item < job.batch * length * job.channels;
       item += grid.allThreads()) {
    int64_t sequence = item;
    const int64_t channel = rt_take_remainder(&sequence, job.channels);
    const auto now = static_cast<int>(rt_take_remainder(&sequence, length));
    arch::warm(Elements(job.weights, job.type, channel * taps).bytes);
    if (job.past && state)
      arch::warm(
          Elements(job.past, job.type, offset(sequence, channel, 0, state, job.state_channels_last))
              .bytes);
    takeTurn();
    uint32_t inputs[RT_MOST_STEP_TAPS] = {}, weights[RT_MOST_STEP_TAPS] = {};
    RT_UNROLL
    for (int tap = 0; tap < RT_MOST_STEP_TAPS; tap++) {
      const int time = now - state + tap;
      if (tap >= taps) continue;
      const void *from = time < 0 ? job.past : job.input;
      const int64_t at =
          time < 0 ? offset(sequence, channel, time + state, state, job.state_channels_last)
                   : offset(sequence, channel, time, length, job.channels_last);
      if (from) inputs[tap] = loadBits(Elements(from, job.type, at).bytes, 0, job.type);
      weights[tap] = loadBits(Elements(job.weights, job.type, channel * taps).bytes, tap, job.type);
    }
    float sum = job.bias ? Elements(job.bias, job.type, channel).load() : 0;
    RT_UNROLL
    for (int tap = 0; tap < RT_MOST_STEP_TAPS; tap++) {
      const float value = floatOf(inputs[tap], job.type);
      sum += floatOf(weights[tap], job.type) * value;
      if (now == length - 1 && tap > 0 && tap < taps)
        Elements(job.present, job.type,
                 offset(sequence, channel, tap - 1, state, job.state_channels_last))
            .store(0, value);
    }
    Elements(job.output, job.type, offset(sequence, channel, now, length, job.channels_last))
        .store(0, job.applies_silu ? sum * rt_sigmoid(sum) : sum);
  }
}

#endif
