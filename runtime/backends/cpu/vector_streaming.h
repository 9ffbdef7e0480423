/* A panel times a few rows, which is bound by memory. Transposing the weights would not pay, so
 * here they stream through as they lie, and the inputs are put in their order.
 *
 * In each step, a lane sums the products of its word's codes, takes the zero point off as zero
 * point * the sum of its inputs, and is then scaled. */
#ifndef RUNTIME_BACKENDS_CPU_VECTOR_STREAMING_H
#define RUNTIME_BACKENDS_CPU_VECTOR_STREAMING_H

#include "vector_lookahead.h"
#include "vector_patch.h"
#include "vector_steps.h"

/* A line is a row of inputs. */
enum { MOST_LINES = RT_CPU_STREAMED_ROWS, MOST_WEIGHT_ROWS = 4 };
enum { BYTES_AHEAD = 8192 }; /* Enough to hide the memory's delay, and little of the L1 cache. */

/* A panel's scales and zero points as floats, in the order of their tensors. */
typedef struct stream {
  const rt_cpu_tile *tile;
  const float *scales, *zero_points; /* The second may be NULL. */
  float zero_point;                  /* Without them. */
  int32_t first_row, rows;
  lookahead ahead;
} stream;

static void load_byte_scales(const uint8_t *codes, int32_t type, int64_t count, floats *to) {
  for (int64_t at = 0; at < count; at += LANES) {
    uint8_t end[LANES] = {0};
    const uint8_t *from = count - at < LANES ? memcpy(end, codes + at, count - at) : codes + at;
    *to++ = byte_scale_at(type, load_bytes(from), 0);
  }
}

/* It fills whole vectors. */
static void unpack_integers(const uint8_t *codes, int32_t bits, int64_t count, floats *to) {
  words first_bits;
  for (int lane = 0; lane < LANES; lane++) first_bits[lane] = lane * bits;
  const int64_t bytes = rt_ceil_div(count * bits, 8);
  const floats *end = to + in_vectors(count);
  for (int64_t at = 0; at < bytes; at += sizeof(words)) {
    float packed[LANES] = {0};
    if (bytes - at < (int64_t)sizeof packed)
      memcpy(packed, codes + at, (size_t)(bytes - at));
    else
      memcpy(packed, codes + at, sizeof packed);
    for (uint32_t bit = 0; bit < 32 * LANES && to < end; bit += bits * LANES) {
      const words own = (words)pick_lanes(packed, (ints)((first_bits + bit) / 32));
      *to++ = __builtin_convertvector((ints)(own >> (first_bits + bit) % 32 & ((1U << bits) - 1)),
                                      floats);
    }
  }
}

/* Even one zero point a row starts at a byte here: a panel's first row is a multiple of the panel,
 * or that far past FC2's k. */
static void load_zero_points(const rt_matrix *matrix, int64_t first, int64_t count, floats *to) {
  if (matrix->zp_type == RT_TYPE_UINT8)
    unpack_integers(matrix->zero_points + first * matrix->bits / 8, matrix->bits, count, to);
  else
    load_run(matrix->zero_points, matrix->zp_type, first, (float *)to, count);
}

static stream open_stream(const rt_cpu_tile *tile, int32_t first_row, lookahead ahead) {
  const rt_matrix *matrix = &tile->matrix;
  const code_meaning meaning = meaning_of(matrix, tile->planes);
  const int32_t rows = rt_min(matrix->n - first_row, PANEL), shift = matrix->scale_row_shift;
  const int64_t first = (int64_t)(first_row >> shift) * matrix->blocks;
  const int64_t count = (int64_t)(((first_row + rows - 1) >> shift) + 1) * matrix->blocks - first;
  floats *scales = tile->terms;
  if (!matrix->scales)
    for (int32_t i = 0; i < in_vectors(count); i++) scales[i] = splat(1);
  else if (RT_WITH_FP4 && rt_type_size(matrix->scale_type) == 1)
    load_byte_scales(matrix->scales + first, matrix->scale_type, count, scales);
  else
    load_padded(matrix->scales, matrix->scale_type, first, (float *)scales, count,
                in_vectors(count) * LANES);
  for (int32_t i = 0; meaning.unit != 1 && i < in_vectors(count); i++) scales[i] *= meaning.unit;
  floats *zero_points = matrix->zero_points ? scales + in_vectors(count) : NULL;
  if (zero_points)
    load_zero_points(matrix, (int64_t)first_row * matrix->zp_pitch,
                     (int64_t)rows * matrix->zp_pitch, zero_points);
  return (stream){tile, (float *)scales, (float *)zero_points, meaning.zero_point, first_row, rows,
                  ahead};
}

typedef struct streaming {
  code_format format;
  int planes, lines, weight_rows;
} streaming;

typedef floats step_sums[MOST_LINES][MOST_WEIGHT_ROWS];

/* The body is for each weight row and each line, which take turns so that none waits for itself. */
#define EACH_ROW_AND_LINE(as)                                                                      \
  UNROLLED for (int row = 0; row < (as).weight_rows; row++)                                        \
      UNROLLED for (int line = 0; line < (as).lines; line++)

#if HAS_BYTE_DOTS
ALWAYS_INLINE ints add_plane(code_format format, ints dots, words codes, const floats *inputs) {
  const int parts = word_codes(format) / 4;
  UNROLLED for (int part = 0; part < parts; part += 2) {
    const words pair[2] = {codes_as_bytes(format, codes, part),
                           codes_as_bytes(format, codes, part + 1)};
    dots = add_byte_dots(dots, pair, (const words *)inputs + part, parts > 1 ? 2 : 1);
  }
  return dots;
}

ALWAYS_INLINE void add_plane_products(const streaming as, const words *codes, const floats *slots,
                                      step_sums partial) {
  const int64_t count = slot_count(as.format, as.planes);
  ints dots[MOST_LINES][MOST_WEIGHT_ROWS];
  UNROLLED for (int plane = 0; plane < as.planes; plane++) {
    const floats *inputs = slots + INT8_SLOTS + plane * (word_codes(as.format) / 4);
    EACH_ROW_AND_LINE(as) {
      const ints higher = plane ? (ints)((words)dots[line][row] << 8) : (ints){0};
      dots[line][row] = add_plane(as.format, higher, codes[row], inputs + line * count);
    }
  }
  EACH_ROW_AND_LINE(as) {
    partial[line][row] = multiply_add(__builtin_convertvector(dots[line][row], floats),
                                      slots[line * count + SCALE_SLOT], partial[line][row]);
  }
}
#endif

ALWAYS_INLINE void add_products(const streaming as, const words *codes, const floats *slots,
                                step_sums partial) {
#if HAS_BYTE_DOTS
  if (!holds_floats(as.format, as.planes, slots)) {
    add_plane_products(as, codes, slots, partial);
    return;
  }
#endif
  const int64_t count = slot_count(as.format, as.planes);
  UNROLLED for (int i = 0; i < word_codes(as.format); i++) {
    EACH_ROW_AND_LINE(as) {
      partial[line][row] = multiply_add(raw_code_at(as.format, codes[row], i),
                                        slots[line * count + FLOAT_SLOTS + i], partial[line][row]);
    }
  }
}

/* Adds up the lanes of each weight row's sums. */
static void add_lanes(const floats lanes[PANEL], panel_floats outputs) {
  for (int strip = 0; strip < STRIPS; strip++, lanes += LANES) {
    const uint8_t *rows[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) rows[i] = (const uint8_t *)&lanes[i];
    floats total = {0};
    UNROLLED for (int at = 0; at < LANES; at += OCTET) {
      words octet[OCTET];
      transpose_octet(rows, at * (int64_t)sizeof(float), octet);
      UNROLLED for (int i = 0; i < rt_min(OCTET, LANES); i++) total += (floats)octet[i];
    }
    outputs[strip] += total;
  }
}

ALWAYS_INLINE void stream_rows(const streaming as, const bool has_zero_points, const stream *from,
                               panel_floats *outputs) {
  const rt_cpu_tile *tile = from->tile;
  const rt_matrix *matrix = &tile->matrix;
  const int32_t end = row_words(matrix), lines = as.lines, rows = as.weight_rows;
  const int32_t word_shift = matrix->block_shift - __builtin_ctz(word_codes(as.format));
  const int64_t row_bytes = matrix->row_bytes, count = slot_count(as.format, as.planes);
  const int64_t scale_bytes = scale_row_bytes(matrix), zp_bits = zero_point_row_bits(matrix);
  const int32_t sharing = matrix->scale_row_shift;
  /* A group's rows lie apart, since some cores read several places at once faster than one. */
  const bool is_spaced = from->rows == PANEL && !sharing;
  const int64_t groups = PANEL / rows, spacing = is_spaced ? groups : 1;
  const int64_t groups_ahead = rt_min(rt_ceil_div(BYTES_AHEAD, rows * row_bytes), groups);
  floats lanes[MOST_LINES][PANEL + MOST_WEIGHT_ROWS];
  if (from->rows < PANEL) memset(lanes, 0, sizeof lanes);
  for (int64_t done = 0, step = 1; done < from->rows; done += step ? rows : 1) {
    const int64_t first = is_spaced ? done / rows : done, top = from->first_row + first;
    /* Rows that fill no group, at the end of the panel or of a square block, go one by one. */
    step = spacing * (done + rows <= from->rows &&
                      (!sharing || top >> sharing == (top + rows - 1) >> sharing));
    const int64_t scale_row = (top >> sharing) - (from->first_row >> sharing);
    const int64_t weight_pitch = step * row_bytes, zero_point_pitch = step * matrix->zp_pitch,
                  scale_pitch = sharing ? 0 : step * matrix->blocks;
    const uint8_t *weights = matrix->weights + top * row_bytes;
    const float *scales = from->scales + scale_row * matrix->blocks;
    const float *zero_points =
        has_zero_points ? from->zero_points + first * matrix->zp_pitch : NULL;
    const lookahead *ahead = &from->ahead;
    prefetch_bytes(ahead->scales + (sharing ? scale_row : done) * scale_bytes, rows * scale_bytes);
    prefetch_bytes(ahead->zero_points + done * zp_bits / 8, rows * zp_bits / 8);
    const int64_t group_bytes = (is_spaced ? 1 : rows) * row_bytes;
    const int64_t coming = done / rows + groups_ahead;
    const uintptr_t later = coming < groups ? (uintptr_t)weights + groups_ahead * group_bytes
                                            : ahead->weights + (coming - groups) * group_bytes;
    step_sums sums;
    EACH_ROW_AND_LINE(as) sums[line][row] = splat(0);
    const floats *slots = tile->staged;
    for (int32_t next_word = 0; next_word < end; next_word += LANES, slots += lines * count) {
      const int64_t word = first_word_of_step(next_word, end), block = word >> word_shift;
      const ints picks = (ints)slots[PICKS_SLOT];
      words codes[MOST_WEIGHT_ROWS];
      UNROLLED for (int i = 0; i < rows; i++) {
        prefetch(later + i * weight_pitch + word * 4);
        codes[i] = load_words(weights + i * weight_pitch + word * 4);
      }
      step_sums partial;
      EACH_ROW_AND_LINE(as) {
        const floats zero_point =
            has_zero_points ? pick_lanes(zero_points + row * zero_point_pitch + block, picks)
                            : splat(from->zero_point);
        partial[line][row] = zero_point * slots[line * count + MINUS_TOTAL_SLOT];
      }
      add_products(as, codes, slots, partial);
      EACH_ROW_AND_LINE(as) {
        sums[line][row] =
            multiply_add(partial[line][row], pick_lanes(scales + row * scale_pitch + block, picks),
                         sums[line][row]);
      }
    }
    EACH_ROW_AND_LINE(as) lanes[line][first + row * spacing] = sums[line][row];
  }
  for (int32_t line = 0; line < lines; line++) add_lanes(lanes[line], outputs[line]);
}

/* One loop for both would run out of registers. */
ALWAYS_INLINE void stream_panel(const streaming as, const stream *from, panel_floats *outputs) {
  if (as.format != E2M1 && as.format != E4M3 && from->zero_points)
    stream_rows(as, true, from, outputs);
  else
    stream_rows(as, false, from, outputs);
}

ALWAYS_INLINE void stream_lines(code_format format, int planes, const stream *from,
                                panel_floats *outputs) {
  const int32_t lines = from->tile->rows;
  if (lines == 1) stream_panel((streaming){format, planes, 1, MOST_WEIGHT_ROWS}, from, outputs);
  if (planes == RT_CPU_FULL_PLANES) return;
  if (lines == 2) stream_panel((streaming){format, planes, 2, 2}, from, outputs);
  if (planes > 1) return;
  if (lines == 3) stream_panel((streaming){format, planes, 3, 2}, from, outputs);
  if (lines == 4) stream_panel((streaming){format, planes, MOST_LINES, 2}, from, outputs);
}

#define STREAM_KERNEL(name, format)                                                                \
  static __attribute__((noinline, unused)) void name(const stream *from, panel_floats *outputs) {  \
    const int32_t planes = HAS_BYTE_DOTS && (format) != E4M3 ? from->tile->planes : 0;             \
    if (planes == 0) stream_lines(format, 0, from, outputs);                                       \
    if (planes == 1) stream_lines(format, 1, from, outputs);                                       \
    if (planes == 2) stream_lines(format, 2, from, outputs);                                       \
    if (planes == RT_CPU_FULL_PLANES && ((format) == CRUMBS || (format) == NIBBLES))               \
      stream_lines(format, RT_CPU_FULL_PLANES, from, outputs);                                     \
  }
STREAM_KERNEL(stream_crumbs, CRUMBS)
STREAM_KERNEL(stream_nibbles, NIBBLES)
STREAM_KERNEL(stream_bytes, BYTES)
STREAM_KERNEL(stream_e2m1, E2M1)
STREAM_KERNEL(stream_e4m3, E4M3)

static bool can_stream(const rt_cpu_tile *tile) {
  const rt_matrix *matrix = &tile->matrix;
  if (tile->rows > (tile->planes > 1 ? RT_CPU_PLANED_ROWS : MOST_LINES) || tile->batch_invariant)
    return false;
  if (matrix->bits == 3 || matrix->block_index) return false;
  /* Past the last column, an FP8 code might be a NaN. */
  if (stored_format(matrix) == E4M3 && matrix->k % 4) return false;
  /* Rows are whole words, and no step may leave the tensor. */
  return row_words(matrix) >= LANES && row_words(matrix) * 4 <= matrix->row_bytes;
}

static void multiply_streaming(const rt_cpu_tile *tile, int32_t first_row, lookahead ahead,
                               panel_floats *sums) {
  const stream from = open_stream(tile, first_row, ahead);
  const code_format format = stored_format(&tile->matrix);
  if (format == CRUMBS) stream_crumbs(&from, sums);
  if (format == NIBBLES) stream_nibbles(&from, sums);
  if (format == BYTES) stream_bytes(&from, sums);
  if (RT_WITH_FP4 && format == E2M1) stream_e2m1(&from, sums);
  if (RT_WITH_FP8 && format == E4M3) stream_e4m3(&from, sums);
}

#endif
