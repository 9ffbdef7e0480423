/* Searches each block of a matrix for the scale and zero point with the least squared error.
 * Eight rows go side by side, one to a lane, so that no sum crosses lanes. */
#include <float.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/arithmetic.h"

#define INLINE static inline __attribute__((always_inline))

enum { LANES = 8 };
typedef float lanes __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t lane_bits __attribute__((vector_size(sizeof(lanes))));

typedef enum zero_point_kind { MIDDLE_CODE, WHOLE_NUMBER, FLOAT16_NUMBER } zero_point_kind;

/* The numbers that a float type holds. */
typedef struct float_grid {
  double epsilon, least, most;
} float_grid;

/* rounding.py has the same fields. */
typedef struct rounding_job {
  int64_t rows, columns, block;
  int32_t bits, zero_point_kind;
  float_grid scale_type;
  const float *weights;        /* [rows, columns], all finite. */
  const float *importance;     /* [columns]: what each one's squared error counts for, from 1. */
  uint8_t *codes;              /* [rows, columns] */
  float *scales, *zero_points; /* [rows, blocks] */
  double squared_error, squared_norm;
} rounding_job;

typedef struct choice {
  lanes scale, zero_point, error;
} choice;

/* A lane's weights and scales are in a unit of its own, which keeps their squares in range. */
typedef struct search {
  const rounding_job *job;
  lanes *weights;
  const float *importance;
  float inverse_importance; /* Of their sum. */
  int64_t size;
  float top_code;
  lanes unit, low, high, least_scale, most_weight;
  choice best;   /* As it would be stored. */
  choice fitted; /* The best least-squares fit to any codes so far. */
} search;

INLINE lanes all(float value) { return (lanes){0} + value; }

INLINE lanes pick(lane_bits mask, lanes yes, lanes no) {
  return (lanes)((mask & (lane_bits)yes) | (~mask & (lane_bits)no));
}

INLINE lanes larger(lanes a, lanes b) {
#pragma omp simd
  for (int i = 0; i < LANES; i++) a[i] = a[i] > b[i] ? a[i] : b[i];
  return a;
}

INLINE lanes smaller(lanes a, lanes b) {
#pragma omp simd
  for (int i = 0; i < LANES; i++) a[i] = a[i] < b[i] ? a[i] : b[i];
  return a;
}

INLINE lanes clamp(lanes value, float least, float most) {
  return smaller(larger(value, all(least)), all(most));
}

INLINE lanes magnitude(lanes value) { return (lanes)((lane_bits)value & INT32_MAX); }

INLINE lanes signed_like(lanes size, lanes sign) {
  return (lanes)((lane_bits)size | ((lane_bits)sign & INT32_MIN));
}

INLINE lanes power_of_two_below(lanes value) { return (lanes)((lane_bits)value & 0x7f800000); }

/* To a whole number, from 0 to 2^23. */
INLINE lanes nearest(lanes value) { return value + 0x1p23f - 0x1p23f; }

INLINE lanes on_grid(lanes size, float epsilon, lanes least_step) {
  const lanes step = larger(power_of_two_below(size) * epsilon, least_step);
  return nearest(size / step) * step;
}

INLINE void keep_better(choice *kept, choice offered) {
  const lane_bits better = offered.error < kept->error;
  kept->scale = pick(better, offered.scale, kept->scale);
  kept->zero_point = pick(better, offered.zero_point, kept->zero_point);
  kept->error = pick(better, offered.error, kept->error);
}

/* Rounds the weights, notes the fit to their codes, and returns their squared error. */
INLINE lanes measure(search *s, lanes scale, lanes zero, const bool fits_zero) {
  /* A level is a code less the zero point, and a miss is what it lacks, in steps of the scale. */
  lanes misses = {0}, levels = {0}, miss_squares = {0}, level_squares = {0}, mixed = {0};
  const lanes inverse = 1 / scale, lowest = -zero, highest = s->top_code - zero;
  for (int64_t i = 0; i < s->size; i++) {
    const lanes steps = s->weights[i] * inverse, held = smaller(larger(steps, lowest), highest);
    const lanes level = fits_zero ? nearest(held + zero) - zero : held + 0x1.8p23f - 0x1.8p23f;
    const lanes miss = steps - level;
    const lanes counted_miss = miss * s->importance[i], counted_level = level * s->importance[i];
    miss_squares += counted_miss * miss;
    level_squares += counted_level * level;
    mixed += counted_miss * level;
    if (fits_zero) misses += counted_miss, levels += counted_level;
  }
  const lanes mean_miss = misses * s->inverse_importance,
              mean_level = levels * s->inverse_importance;
  const lanes covariance = mixed - mean_miss * levels;
  const lanes variance = larger(level_squares - mean_level * levels, all(1));
  const lanes stretch = clamp(covariance / variance, -0.5f, 1);
  const lanes left = miss_squares - stretch * covariance - mean_miss * misses;
  const lanes moved = fits_zero ? zero - (mean_miss - stretch * mean_level) / (1 + stretch) : zero;
  keep_better(&s->fitted, (choice){scale * (1 + stretch), moved, left * scale * scale});
  return miss_squares * scale * scale;
}

/* With a zero point that can be stored, and a scale that is not zero. */
INLINE choice try_choice(search *s, lanes scale, lanes zero) {
  scale = signed_like(larger(magnitude(scale), s->least_scale), scale);
  zero = clamp(zero, 0, s->top_code);
  if (s->job->zero_point_kind != FLOAT16_NUMBER)
    return (choice){scale, nearest(zero), measure(s, scale, nearest(zero), false)};
  zero = on_grid(zero, 0x1p-10f, all(0x1p-24f));
  return (choice){scale, zero, measure(s, scale, zero, true)};
}

/* With a scale that can be stored too, and that decodes no code to infinity. */
INLINE void offer(search *s, choice offered) {
  lanes zero = clamp(offered.zero_point, 0, s->top_code);
  if (s->job->zero_point_kind != FLOAT16_NUMBER) zero = nearest(zero);
  const lanes most = s->most_weight / larger(zero, s->top_code - zero);
  const lanes size = on_grid(smaller(magnitude(offered.scale), most),
                             (float)s->job->scale_type.epsilon, s->least_scale);
  keep_better(&s->best, try_choice(s, signed_like(size, offered.scale), zero));
}

/* The codes span `share` of the weights' range. */
INLINE choice spanning(const search *s, float share) {
  if (s->job->zero_point_kind == MIDDLE_CODE) {
    /* There is one more code below the middle than above; the scale's sign puts it to use. */
    const float middle = (s->top_code + 1) / 2;
    const lanes far = pick(s->high > -s->low, s->high, s->low);
    return (choice){.scale = far * (-share / middle), .zero_point = all(middle)};
  }
  const lanes range = larger(s->high - s->low, all(FLT_MIN));
  return (choice){.scale = range * (share / s->top_code),
                  .zero_point = s->top_code * (0.5f - (s->low / range + 0.5f) * (1 / share))};
}

/* Clipping pays with few codes and many weights. A wider scale may fit few weights by luck. */
static const struct sweep {
  int32_t bits;
  int64_t most_weights;
  float first_share, last_share;
  int32_t steps;
} sweeps[] = {
    {4, 64, 0.82f, 1.22f, 11},  {4, 256, 0.66f, 1.14f, 13},      {4, INT64_MAX, 0.35f, 1.13f, 14},
    {8, 256, 0.99f, 1.06f, 15}, {8, INT64_MAX, 0.88f, 1.02f, 8},
};

INLINE void run_search(search *s) {
  const struct sweep *sweep = sweeps;
  while (sweep->bits != s->job->bits || s->size > sweep->most_weights) sweep++;
  choice plain = spanning(s, 1);
  plain.error = all(FLT_MAX);
  s->best = s->fitted = plain;
  offer(s, plain);
  /* The nearest scale can clip badly if it is subnormal or a bfloat16. The next one up cannot, and
   * with a whole zero point it keeps 0, for weights that are below every scale. */
  const lanes step =
      larger(magnitude(plain.scale) * (float)s->job->scale_type.epsilon, s->least_scale);
  offer(s, (choice){.scale = plain.scale + signed_like(step / 2, plain.scale),
                    .zero_point = nearest(plain.zero_point)});
  const float stride = (sweep->last_share - sweep->first_share) / (float)(sweep->steps - 1);
  for (int32_t i = 0; i < sweep->steps; i++) {
    const choice next = spanning(s, sweep->first_share + stride * (float)i);
    try_choice(s, next.scale, next.zero_point);
  }
  for (int refits = 0; refits < 2; refits++) offer(s, s->fitted);
}

INLINE void load(search *s, const float *const rows[LANES], int64_t column) {
  /* The range includes 0, which keeps zero points among the codes and serves constant blocks. */
  lanes low = {0}, high = {0};
  float importance = 0;
  s->importance = s->job->importance + column;
  for (int64_t i = 0, at = column; i < s->size; i++, at++) {
    const lanes weights = {rows[0][at], rows[1][at], rows[2][at], rows[3][at],
                           rows[4][at], rows[5][at], rows[6][at], rows[7][at]};
    s->weights[i] = weights;
    low = smaller(low, weights);
    high = larger(high, weights);
    importance += s->importance[i];
  }
  s->inverse_importance = 1 / importance;
  const float_grid *type = &s->job->scale_type;
  s->unit = power_of_two_below(clamp(larger(high, -low), (float)type->least, 0x1p126f));
  const lanes inverse = 1 / s->unit;
  for (int64_t i = 0; i < s->size; i++) s->weights[i] *= inverse;
  s->low = low * inverse;
  s->high = high * inverse;
  s->least_scale = (float)type->least * larger(inverse, all((float)(0x1p-40 / type->least)));
  s->most_weight = (float)(type->most * (1 - type->epsilon)) *
                   smaller(inverse, all((float)(0x1p40 / type->most)));
}

INLINE void store(const search *s, rounding_job *job, int64_t row, int used, int64_t block) {
  const int64_t blocks = (job->columns + job->block - 1) / job->block;
  lane_bits *codes = (lane_bits *)s->weights;
  lanes squares = {0}, errors = {0};
  for (int64_t i = 0; i < s->size; i++) {
    squares += s->weights[i] * s->weights[i];
    const lanes steps = s->weights[i] / s->best.scale;
    const lanes code = nearest(clamp(steps + s->best.zero_point, 0, s->top_code));
    const lanes miss = steps - (code - s->best.zero_point);
    errors += miss * miss;
    codes[i] = __builtin_convertvector(code, lane_bits);
  }
  errors *= s->best.scale * s->best.scale;
  for (int lane = 0; lane < used; lane++) {
    uint8_t *to = job->codes + (row + lane) * job->columns + block * job->block;
    for (int64_t i = 0, size = s->size; i < size; i++) to[i] = (uint8_t)codes[i][lane];
    job->scales[(row + lane) * blocks + block] = s->best.scale[lane] * s->unit[lane];
    job->zero_points[(row + lane) * blocks + block] = s->best.zero_point[lane];
    const double square_unit = (double)s->unit[lane] * s->unit[lane];
    job->squared_error += errors[lane] * square_unit;
    job->squared_norm += squares[lane] * square_unit;
  }
}

INLINE bool round_blocks(rounding_job *job) {
  search s = {.job = job,
              .weights = aligned_alloc(sizeof(lanes), (size_t)job->block * sizeof(lanes)),
              .top_code = (float)((1 << job->bits) - 1)};
  if (!s.weights) return false;
  for (int64_t row = 0; row < job->rows; row += LANES) {
    const int used = (int)rt_min(job->rows - row, LANES);
    const float *rows[LANES];
    for (int i = 0; i < LANES; i++) rows[i] = job->weights + (row + i % used) * job->columns;
    for (int64_t block = 0, column = 0; column < job->columns; block++, column += job->block) {
      s.size = rt_min(job->columns - column, job->block);
      load(&s, rows, column);
      run_search(&s);
      store(&s, job, row, used, block);
    }
  }
  free(s.weights);
  return true;
}

#ifdef __x86_64__
__attribute__((target("avx2,fma"))) static bool round_with_avx2(rounding_job *job) {
  return round_blocks(job);
}
#endif

/* False if there is no memory. */
bool onnx_to_hip_round(rounding_job *job) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return round_with_avx2(job);
#endif
  return round_blocks(job);
}
