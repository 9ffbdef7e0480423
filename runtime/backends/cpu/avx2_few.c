/* The kernel for a few rows. It sums over a span of columns that share a scale, then scales.
 *
 * Its variants differ in what they multiply. "Raw" takes the codes as they are cheapest to get:
 * the inputs make up for their units, and the zero point comes off as zero point * the sum of the
 * inputs. That cancels digits, too many for float32 or for 8-bit integers. So those are "centered"
 * first, which costs one more instruction. */
#include "avx2.h"

enum { FEW_ROWS = 4 };

/* The columns of a chunk that share a scale. */
static int32_t span_of(const rt_matrix *matrix) {
  return rt_min(1 << matrix->block_shift, RT_CPU_CHUNK);
}

/* Independent sums hide a multiply-add's latency, so with one or two rows each has two chains. */
typedef strip_floats partial_sums[FEW_ROWS];

ALWAYS_INLINE int chains_for(int rows) { return rows <= 2 ? 2 : 1; }

typedef struct variant {
  code_format format;
  bool centered;
  int rows;
} variant;

ALWAYS_INLINE void multiply_words(const variant is, const strip_words words,
                                  const strip_floats zero_points, const float *inputs,
                                  partial_sums partial) {
  const int rows = is.rows, count = word_codes(is.format);
  UNROLLED for (int i = 0; i < count; i++) {
    UNROLLED for (int strip = 0; strip < STRIPS; strip++) {
      const __m256 codes = is.centered
                               ? centered_code(is.format, words[strip], i, zero_points[strip])
                               : raw_code(is.format, words[strip], i);
      UNROLLED for (int row = 0; row < rows; row++) {
        __m256 *sum = &partial[i % chains_for(rows) * rows + row][strip];
        *sum = _mm256_fmadd_ps(codes, _mm256_set1_ps(inputs[row * RT_CPU_STAGED_PITCH + i]), *sum);
      }
    }
  }
}

ALWAYS_INLINE void start_from_zero_points(const int rows, const strip_floats zero_points,
                                          const float *span_sums, partial_sums partial) {
  UNROLLED for (int row = 0; row < rows; row++) {
    const __m256 input_sum = _mm256_set1_ps(span_sums[row * RT_CPU_STAGED_PITCH]);
    UNROLLED for (int strip = 0; strip < STRIPS; strip++) {
      partial[row][strip] = _mm256_mul_ps(zero_points[strip], input_sum);
    }
  }
}

ALWAYS_INLINE void add_scaled(const int rows, partial_sums partial, const strip_floats scales,
                              float *sums) {
  const int chains = chains_for(rows);
  UNROLLED for (int i = 0; i < rows * STRIPS; i++) {
    const int row = i / STRIPS, strip = i % STRIPS;
    __m256 total = partial[row][strip];
    UNROLLED for (int chain = 1; chain < chains; chain++) {
      total = _mm256_add_ps(total, partial[chain * rows + row][strip]);
    }
    float *sum = sums + row * RT_CPU_SUMS_PITCH + strip * LANES;
    _mm256_storeu_ps(sum, _mm256_fmadd_ps(total, scales[strip], _mm256_loadu_ps(sum)));
  }
}

ALWAYS_INLINE void multiply_few(const variant is, const rt_cpu_tile *tile, int32_t first,
                                float *sums) {
  const int32_t k = tile->matrix.k, span = span_of(&tile->matrix);
  const int64_t span_scale_bytes = rt_bytes_of(tile->matrix.scale_type, RT_CPU_PANEL);
  lookahead ahead = next_panel(&tile->matrix, first);
  panel panel;
  rt_avx2_open_panel(&panel, &tile->matrix, first);
  for (int32_t column = 0; column < k; column += RT_CPU_CHUNK) {
    int64_t block = rt_avx2_load_chunk(&panel, column);
    strip_words *words = panel.words;
    const float *inputs = rt_cpu_staged(tile, 0, column), *span_sums = inputs + RT_CPU_CHUNK;
    const float *end = inputs + rt_min(k - column, RT_CPU_CHUNK);
    for (; inputs < end; block++, span_sums++) {
      partial_sums partial = {0};
      if (is_integer(is.format) && !is.centered)
        start_from_zero_points(is.rows, panel.zero_points[block], span_sums, partial);
      if (is.format != FP8) prefetch(&ahead.scales, span_scale_bytes);
      const float *span_end = end - inputs < span ? end : inputs + span;
      do {
        prefetch(&ahead.codes, CACHE_LINE);
        multiply_words(is, *words++, panel.zero_points[block], inputs, partial);
      } while ((inputs += word_codes(is.format)) < span_end);
      add_scaled(is.rows, partial, panel.scales[block], sums);
    }
  }
}

#define VARIANT(name, format, centered)                                                            \
  static void name(const rt_cpu_tile *tile, int32_t first, float *sums) {                          \
    if (tile->rows == 1) multiply_few((variant){format, centered, 1}, tile, first, sums);          \
    if (tile->rows == 2) multiply_few((variant){format, centered, 2}, tile, first, sums);          \
    if (tile->rows == 3) multiply_few((variant){format, centered, 3}, tile, first, sums);          \
    if (tile->rows == 4) multiply_few((variant){format, centered, 4}, tile, first, sums);          \
  }

VARIANT(raw_int2, INT2, false)
VARIANT(raw_int4, INT4, false)
VARIANT(centered_int2, INT2, true)
VARIANT(centered_int4, INT4, true)
VARIANT(centered_int8, INT8, true)
#if RT_WITH_FP4
VARIANT(raw_fp4, FP4, false)
#endif
#if RT_WITH_FP8
VARIANT(raw_fp8, FP8, false)
#endif

static const struct {
  rt_cpu_multiply *raw, *centered;
} variants[CODE_FORMATS] = {
    [INT2] = {raw_int2, centered_int2},
    [INT4] = {raw_int4, centered_int4},
    [INT8] = {NULL, centered_int8},
#if RT_WITH_FP4
    [FP4] = {raw_fp4, NULL},
#endif
#if RT_WITH_FP8
    [FP8] = {raw_fp8, NULL},
#endif
};

static bool any_between(__m256 magnitudes, float above, float below) {
  return _mm256_movemask_ps(
      _mm256_and_ps(_mm256_cmp_ps(magnitudes, _mm256_set1_ps(above), _CMP_GT_OQ),
                    _mm256_cmp_ps(magnitudes, _mm256_set1_ps(below), _CMP_LT_OQ)));
}

/* Whether an input times a unit might underflow, or a sum overflow before it is scaled. A tiny
 * input does not count beside a larger one in the same block, nor do infinities and NaNs. */
static bool has_extremes(const float *inputs) {
  const float tiny = 0x1p-70f, huge = 0x1p100f;
  for (int32_t at = 0; at < RT_CPU_CHUNK; at += LANES) {
    const __m256 magnitudes = _mm256_andnot_ps(_mm256_set1_ps(-0.0f), _mm256_load_ps(inputs + at));
    if (any_between(magnitudes, huge, INFINITY)) return true;
    if (!any_between(magnitudes, tiny, INFINITY) && any_between(magnitudes, 0, INFINITY))
      return true;
  }
  return false;
}

static float sum_lanes(__m256 lanes) {
  __m128 sum = _mm_add_ps(_mm256_castps256_ps128(lanes), _mm256_extractf128_ps(lanes, 1));
  sum = _mm_add_ps(sum, _mm_movehl_ps(sum, sum));
  return _mm_cvtss_f32(_mm_add_ss(sum, _mm_movehdup_ps(sum)));
}

/* Multiplies a chunk of inputs by the codes' units, and appends minus their sum over each span. */
static void ready_for_raw_codes(const rt_matrix *matrix, float *inputs) {
  float units[LANES];
  for (int i = 0; i < LANES; i++) units[i] = code_unit(format_of(matrix), i);
  const int32_t span = span_of(matrix);
  float *span_sum = inputs + RT_CPU_CHUNK;
  for (int32_t start = 0; start < RT_CPU_CHUNK; start += span) {
    __m256 sum = _mm256_setzero_ps();
    for (int32_t at = start; at < start + span; at += LANES) {
      const __m256 values = _mm256_load_ps(inputs + at);
      sum = _mm256_add_ps(sum, values);
      _mm256_store_ps(inputs + at, _mm256_mul_ps(values, _mm256_loadu_ps(units)));
    }
    *span_sum++ = -sum_lanes(sum);
  }
}

rt_cpu_multiply *rt_avx2_prepare_few(const rt_cpu_tile *tile) {
  if (tile->rows > FEW_ROWS) return NULL;
  const int64_t chunks = tile->rows * rt_ceil_div(tile->matrix.k, RT_CPU_CHUNK);
  for (int64_t i = 0; tile->input_type != RT_TYPE_FLOAT16 && i < chunks; i++)
    if (has_extremes(tile->staged + i * RT_CPU_STAGED_PITCH)) return NULL;

  const code_format format = format_of(&tile->matrix);
  if (is_integer(format) && (format == INT8 || tile->activation_type == RT_TYPE_FLOAT32))
    return variants[format].centered;
  for (int64_t i = 0; i < chunks; i++)
    ready_for_raw_codes(&tile->matrix, tile->staged + i * RT_CPU_STAGED_PITCH);
  return variants[format].raw;
}
