/* Moves one head, and on the way may normalize and turn it. */
#ifndef RUNTIME_KERNELS_ATTENTION_HEAD_COPY_H
#define RUNTIME_KERNELS_ATTENTION_HEAD_COPY_H

#include "kernels/common/workgroup.h"

/* What is done to a head on its way. Values and old keys are only copied. */
struct HeadChange {
  const void *gains;
  float epsilon, factor;
  int width, position;
};

/* Without a source it becomes zeros. A size of 0 goes nowhere. */
struct HeadCopy {
  const void *from;
  int64_t first;
  Elements to;
  int size;
  HeadChange change;
};

RT_DEVICE int64_t firstAngle(const rt_attention_args &args, const HeadChange &change) {
  if (!change.width) return 0;
  return least<int64_t>(most(change.position, 0), args.rotary_positions - 1) * (change.width / 2);
}

/* Each of the head's lanes takes two units. */
RT_DEVICE void warmFor(const rt_attention_args &args, const HeadCopy &copy, int lanes) {
  const HeadChange &change = copy.change;
  const int first = (arch::lane() & (lanes - 1)) * 2 * RT_RUN;
  if (first >= copy.size) return;
  arch::warm(copy.to.from(first).bytes);
  if (change.gains) arch::warm(Elements(change.gains, args.gain_type, first).bytes);
  if (first >= change.width / 2) return;
  arch::warm(Elements(args.cosines, args.type, firstAngle(args, change) + first).bytes);
  arch::warm(Elements(args.sines, args.type, firstAngle(args, change) + first).bytes);
}

/* A lane takes the two elements that turn together, or past the width two others. All its loads go
 * out before the first is needed, since a step of one token waits for nothing else. */
template <int kPairs>
RT_DEVICE void copyHeadIn(const rt_attention_args &args, const Elements &to, const Elements &from,
                          int size, const HeadChange &change) {
  const int half = change.width / 2, rest = (size - change.width + 1) / 2;
  const int64_t angles = firstAngle(args, change);
  const Elements cosines(args.cosines, args.type, angles), sines(args.sines, args.type, angles);
  int places[kPairs][2];
  uint32_t bits[kPairs][2], gains[kPairs][2] = {}, turn[kPairs][2] = {};
  RT_UNROLL
  for (int i = 0; i < kPairs; i++) {
    const int pair = i * arch::kLanes + arch::lane();
    const bool turns = pair < half, neighbors = turns && args.rotary_interleaved;
    places[i][0] = neighbors ? 2 * pair : turns ? pair : pair < half + rest ? half + pair : size;
    places[i][1] = places[i][0] + (neighbors ? 1 : turns ? half : rest);
    RT_UNROLL
    for (int j = 0; j < 2; j++) {
      bits[i][j] = places[i][j] < size ? loadBits(from.bytes, places[i][j], args.type) : 0;
      if (change.gains)
        gains[i][j] = loadBits(change.gains, least(places[i][j], size - 1), args.gain_type);
      if (turns) turn[i][j] = loadBits((j ? sines : cosines).bytes, pair, args.type);
    }
  }
  float factor = change.factor, squares = 0;
  RT_UNROLL
  for (int i = 0; i < 2 * kPairs; i++)
    squares += floatOf(bits[i / 2][i % 2], args.type) * floatOf(bits[i / 2][i % 2], args.type);
  if (change.gains)
    factor *=
        arch::reciprocalRoot(arch::waveSum(squares) / static_cast<float>(size) + change.epsilon);
  RT_UNROLL
  for (int i = 0; i < kPairs; i++) {
    float x[2];
    RT_UNROLL
    for (int j = 0; j < 2; j++)
      x[j] = floatOf(bits[i][j], args.type) *
             (change.gains ? factor * floatOf(gains[i][j], args.gain_type) : factor);
    const bool turns = i * arch::kLanes + arch::lane() < half;
    const float cosine = floatOf(turn[i][0], args.type), sine = floatOf(turn[i][1], args.type);
    if (places[i][0] < size) to.store(places[i][0], turns ? x[0] * cosine - x[1] * sine : x[0]);
    if (places[i][1] < size) to.store(places[i][1], turns ? x[1] * cosine + x[0] * sine : x[1]);
  }
}

RT_DEVICE void copyByWave(const rt_attention_args &args, const HeadCopy &copy) {
  const Elements from(copy.from, args.type, copy.first);
  if (!copy.from)
    for (int i = arch::lane(); i < copy.size; i += arch::kLanes) copy.to.store(i, 0);
  else if (copy.size <= RT_MOST_TILED_HEAD)
    copyHeadIn<RT_MOST_TILED_HEAD / 2 / arch::kLanes>(args, copy.to, from, copy.size, copy.change);
  else
    copyHeadIn<RT_MAX_HEAD_SIZE / 2 / arch::kLanes>(args, copy.to, from, copy.size, copy.change);
}

/* The same in whole units of a 16-bit type, by a few neighboring lanes, of which this is one. */
RT_DEVICE void copyByUnits(const rt_attention_args &args, const HeadCopy &copy, int lanes) {
  const HeadChange &change = copy.change;
  const int pair = arch::lane() & (lanes - 1), units = copy.size / RT_RUN;
  const int half = change.width / (2 * RT_RUN), rest = (units - 2 * half + 1) / 2;
  const bool turns = pair < half, neighbors = turns && args.rotary_interleaved;
  int places[2] = {neighbors ? 2 * pair : turns ? pair : pair < half + rest ? half + pair : units};
  places[1] = places[0] + (neighbors ? 1 : turns ? half : rest);
  const int64_t angle = firstAngle(args, change) + pair * RT_RUN;
  Words bits[2] = {}, turn[2] = {};
  Run gains[2] = {};
  RT_UNROLL
  for (int j = 0; j < 2; j++) {
    if (places[j] >= units) continue;
    if (copy.from) bits[j] = Elements(copy.from, args.type, copy.first + places[j] * RT_RUN).unit();
    if (turns) turn[j] = Elements(j ? args.sines : args.cosines, args.type, angle).unit();
    if (change.gains)
      gains[j] = Run::load({change.gains, args.gain_type, places[j] * RT_RUN}, RT_RUN);
  }
  Run x[2] = {Run::of(bits[0], args.type), Run::of(bits[1], args.type)};
  float factor = change.factor, squares = 0;
  if (args.query_gain || args.key_gain) {
    RT_UNROLL
    for (int i = 0; i < 2 * RT_RUN; i++)
      squares += x[i / RT_RUN].at[i % RT_RUN] * x[i / RT_RUN].at[i % RT_RUN];
    for (int distance = 1; distance < lanes; distance *= 2)
      squares += arch::shuffle(squares, arch::lane() ^ distance);
  }
  if (change.gains)
    factor *= arch::reciprocalRoot(squares / static_cast<float>(copy.size) + change.epsilon);
  RT_UNROLL
  for (int i = 0; i < 2 * RT_RUN; i++)
    x[i / RT_RUN].at[i % RT_RUN] *=
        change.gains ? factor * gains[i / RT_RUN].at[i % RT_RUN] : factor;

  const Run cosines = Run::of(turn[0], args.type), sines = Run::of(turn[1], args.type);
  const auto rotate = [&](int i, float &a, float &b) RT_LAMBDA {
    const float first = a;
    a = first * cosines.at[i] - b * sines.at[i];
    b = b * cosines.at[i] + first * sines.at[i];
  };
  RT_UNROLL
  for (int i = 0; i < RT_RUN; i++) {
    Run &whole = x[2 * i / RT_RUN];
    if (neighbors)
      rotate(i, whole.at[2 * i % RT_RUN], whole.at[2 * i % RT_RUN + 1]);
    else if (turns)
      rotate(i, x[0].at[i], x[1].at[i]);
  }
  RT_UNROLL
  for (int j = 0; j < 2; j++)
    if (places[j] < units)
      reinterpret_cast<Words *>(copy.to.bytes)[places[j]] = x[j].unit(args.type);
}

#endif
