/* Gives each staged float16 row a gain, if it needs one. For nearly all, a look at its start is
 * enough. */
#ifndef RUNTIME_KERNELS_MOE_LEVELING_H
#define RUNTIME_KERNELS_MOE_LEVELING_H

#include "kernels/common/narrowing.h"

class LeveledRow {
public:
  RT_METHOD LeveledRow(const rt_level_job &job, uint32_t row)
      : units(job.pitch / 8), halves(static_cast<Words *>(job.halves) + row * units),
        spilled(job.spilled ? job.spilled + row * job.pitch : nullptr), gain(job.gains + row) {}

  /* The largest magnitude in one unit. */
  RT_METHOD float largestIn(uint32_t unit) const { return stored(unit).largest(); }

  RT_METHOD uint32_t gainBits() const { return arch::bitCast<uint32_t>(*gain); }

  RT_METHOD void warm() const {
    arch::warm(halves);
    arch::warm(gain);
  }

  /* By the whole wave. */
  RT_METHOD void level() const {
    float own = 0;
    RT_UNROLL_4
    for (uint32_t unit = arch::lane(); unit < units; unit += arch::kLanes)
      own = most(own, largestIn(unit));
    const auto largest = arch::bitCast<float>(arch::waveMax(arch::bitCast<uint32_t>(own)));
    const bool isFine = !arch::kFlushesSubnormals && largest >= kAmple && largest <= kMostFloat16;
    const float found = isFine ? 1 : rewrite(largest < kAmple);
    if (arch::lane() == 0) *gain = found;
  }

private:
  const uint32_t units;
  Words *const halves;
  const float *const spilled;
  float *const gain;

  RT_METHOD EightFloats stored(uint32_t unit) const {
    const Words pairs = halves[unit];
    EightFloats values;
    RT_UNROLL
    for (int i = 0; i < 8; i++) values.at[i] = Float16::toFloat(pairs.at[i / 2] >> (i % 2 * 16));
    return values;
  }

  /* FC1 has spilled all of a small row, and of any other what became infinite. */
  RT_METHOD EightFloats restored(uint32_t unit, bool isSmall) const {
    EightFloats values = stored(unit);
    RT_UNROLL
    for (int i = 0; i < 8; i++)
      if (spilled && (isSmall || magnitude(values.at[i]) > kMostFloat16))
        values.at[i] = spilled[unit * 8 + i];
    return values;
  }

  RT_METHOD float rewrite(bool isSmall) const {
    float largest = 0;
    for (uint32_t unit = arch::lane(); unit < units; unit += arch::kLanes)
      largest = most(largest, restored(unit, isSmall).largest());
    /* The caller's input fits float16 as it is, so that is only ever raised. */
    const Gain found = Gain::within(spilled ? largest : least(largest, 0x1p14F));
    bool hasSubnormals = false;
    for (uint32_t unit = arch::lane(); unit < units; unit += arch::kLanes) {
      const EightFloats values = restored(unit, isSmall);
      halves[unit] = {values.narrowed(0, 1, found), values.narrowed(2, 3, found),
                      values.narrowed(4, 5, found), values.narrowed(6, 7, found)};
      RT_UNROLL
      for (const float value : values.at)
        hasSubnormals |= isSubnormalFloat16(value * found.inverse);
    }
    if (spilled) return found.value;
    return found.value * (arch::anyLane(hasSubnormals) ? -kLevelLift : kLevelLift);
  }
};

/* FC2 starts only once all of this kernel's waves have, so there had better be few. Where
 * subnormals are flushed, each row needs a wave. */
RT_DEVICE void levelRows(const rt_level_job &job, int wave) {
  if (arch::kFlushesSubnormals) {
    arch::awaitPreviousKernel();
    if (wave < job.rows) LeveledRow(job, wave).level();
    return;
  }
  constexpr int kRowLanes = arch::kLanes / RT_LEVEL_WAVE_ROWS;
  const int first = wave * RT_LEVEL_WAVE_ROWS, own = first + arch::lane() / kRowLanes;
  const LeveledRow row(job, least(own, job.rows - 1));
  row.warm();
  arch::awaitPreviousKernel();
  const uint32_t before = row.gainBits();
  float largest = row.largestIn(arch::lane() % kRowLanes);
  RT_UNROLL
  for (int distance = 1; distance < kRowLanes; distance *= 2)
    largest = most(largest, arch::shuffle(largest, arch::lane() ^ distance));
  const bool isInDoubt = own < job.rows && (before == kOverflowMark || largest < kAmple);
  /* Mostly the last call has left a 1, and a kernel that stores nothing ends sooner. */
  if (own < job.rows && !isInDoubt && before != arch::bitCast<uint32_t>(1.0F) &&
      arch::lane() % kRowLanes == 0)
    job.gains[own] = 1;
  if (!arch::anyLane(isInDoubt)) return;
  RT_NO_UNROLL
  for (int i = 0; i < RT_LEVEL_WAVE_ROWS; i++)
    if (arch::broadcast(int{isInDoubt}, i * kRowLanes)) LeveledRow(job, first + i).level();
}

#endif
