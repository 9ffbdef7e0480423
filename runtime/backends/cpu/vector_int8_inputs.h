/* A panel times inputs that are rounded to int8, with a scale for each span of 32, or of 16 where
 * blocks are that short. A second plane of int8 holds what the first has lost.
 *
 * Within a span the sums are integers. Nothing depends on the rows that are beside a row. */
#ifndef RUNTIME_BACKENDS_CPU_VECTOR_INT8_INPUTS_H
#define RUNTIME_BACKENDS_CPU_VECTOR_INT8_INPUTS_H

#include "vector_panel.h"
#include "vector_products.h"

enum { SHORTEST_SPAN = 16, MOST_SPANS = CHUNK / SHORTEST_SPAN };

typedef struct int8_chunk {
  int8_t values[CHUNK];
  float scales[MOST_SPANS], totals[MOST_SPANS]; /* A total is the sum of a span's values. */
} int8_chunk;
static_assert(2 * sizeof(int8_chunk) <= CHUNK * sizeof(float), "both planes fit the floats' room");

/* They are staged as [chunk][plane][row]. */
static int8_chunk *staged_int8(const rt_cpu_tile *tile, int32_t column, int32_t plane) {
  return (int8_chunk *)tile->staged + ((int64_t)column / CHUNK * tile->planes + plane) * tile->rows;
}

static int32_t span_of(const rt_matrix *matrix) {
  return rt_min(1 << matrix->block_shift, LONGEST_SPAN);
}

/* Inputs below it count as that large, so that the inverse of their scale is finite. */
#define SMALLEST_INT8_RANGE 0x1p-119F

/* Gives it in the low bytes, adds it to the total, and leaves what is lost in place of the input.
 * An infinity or a NaN makes the total a NaN. */
ALWAYS_INLINE words round_to_int8(floats *input, floats scale, floats inverse, floats *total) {
  const floats rounded = multiply_add(*input, inverse, splat(ROUNDER)), whole = rounded - ROUNDER;
  *total += whole;
  *input = multiply_add(whole, -scale, *input);
  return (words)rounded;
}

/* Leaves what is lost in place of the inputs. */
ALWAYS_INLINE void round_spans(const int span, const uint8_t *order, floats *inputs,
                               int8_chunk *to) {
  for (int i = 0; i < CHUNK / span; i++, inputs += span / LANES) {
    floats largest = splat(SMALLEST_INT8_RANGE), total = {0};
    UNROLLED for (int v = 0; v < span / LANES; v++) largest =
        larger(magnitudes(inputs[v]), largest);
    const float scale = largest_lane(largest) * (1.F / INT8_MAX);
    UNROLLED for (int v = 0; v < span / LANES; v++) {
      store_low_bytes(to->values + i * span + v * LANES,
                      round_to_int8(&inputs[v], splat(scale), splat(1 / scale), &total), order);
    }
    to->scales[i] = scale;
    to->totals[i] = sum_of_lanes(total);
  }
}

static void stage_int8(const rt_cpu_tile *tile, int32_t row, int32_t column, floats *inputs) {
  /* Masking a word of nibbles yields its even codes, and then its odd ones. */
  static const uint8_t orders[2][16] = {{0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15},
                                        {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}};
  const uint8_t *order = orders[tile->matrix.bits == 8];
  for (int32_t plane = 0; plane < tile->planes; plane++) {
    int8_chunk *to = staged_int8(tile, column, plane) + row;
    if (span_of(&tile->matrix) == LONGEST_SPAN)
      round_spans(LONGEST_SPAN, order, inputs, to);
    else
      round_spans(SHORTEST_SPAN, order, inputs, to);
  }
}

/* Word i of the result goes with inputs 4 * i to 4 * i + 3. */
static panel_words *chunk_as_bytes(panel *panel, panel_words *room) {
  const code_format format = panel_format(panel->matrix);
  if (format == BYTES) return panel->codes;
  const int32_t count = ((panel->columns + LONGEST_SPAN - 1) & -LONGEST_SPAN) / 8;
  for (int32_t word = 0; word < count; word++) UNROLLED for (int n = 0; n < 2 * STRIPS; n++) {
      room[2 * word + n % 2][n / 2] =
          codes_as_bytes(format == E2M1 ? E2M1 : NIBBLES, panel->codes[word][n / 2], n % 2);
    }
  return room;
}

ALWAYS_INLINE words splat_four(const int8_t *bytes) {
  uint32_t four;
  memcpy(&four, bytes, sizeof four);
  return (words){0} + four;
}

ALWAYS_INLINE void multiply_spans(const int rows, const panel *panel, panel_words *codes,
                                  const int8_chunk *inputs, panel_floats *sums) {
  const int32_t span = span_of(panel->matrix), shift = panel->matrix->block_shift;
  const int32_t column = panel->column, columns = panel->columns;
  const block_terms *all_terms = panel->terms;
  for (int64_t at = 0, i = 0; at < columns; i++) {
    const block_terms *terms = all_terms + ((column + at) >> shift);
    ints dots[BYTE_PASS_ROWS][STRIPS];
    UNROLLED for (int row = 0; row < rows; row++) dots[row][0] = dots[row][1] = (ints){0};
    const int64_t end = at + span;
    do {
      UNROLLED for (int row = 0; row < rows; row++) {
        const words eight[2] = {splat_four(inputs[row].values + at),
                                splat_four(inputs[row].values + at + 4)};
        UNROLLED for (int strip = 0; strip < STRIPS; strip++) {
          const words own[2] = {codes[0][strip], codes[1][strip]};
          dots[row][strip] = add_byte_dots(dots[row][strip], own, eight, 2);
        }
      }
      codes += 2;
    } while ((at += 8) < end);
    const block_terms own = *terms;
    UNROLLED for (int row = 0; row < rows; row++) {
      const floats scale = splat(inputs[row].scales[i]), total = splat(inputs[row].totals[i]);
      UNROLLED for (int strip = 0; strip < STRIPS; strip++) {
        const floats unscaled = multiply_add(__builtin_convertvector(dots[row][strip], floats),
                                             own.scales[strip], own.offsets[strip] * total);
        sums[row][strip] = multiply_add(unscaled, scale, sums[row][strip]);
      }
    }
  }
}

static void multiply_plane(const panel *panel, panel_words *codes, const int8_chunk *inputs,
                           int32_t rows, panel_floats *sums) {
  for (int32_t row = 0, count; row < rows; row += count) {
    count = next_pass_rows(rows - row, BYTE_PASS_ROWS);
#define PASS_IF(known)                                                                             \
  if ((known) <= BYTE_PASS_ROWS && count == (known))                                               \
    multiply_spans(known, panel, codes, inputs + row, sums + row);
    EACH_PASS_ROWS(PASS_IF)
#undef PASS_IF
  }
}

static void multiply_by_int8(const rt_cpu_tile *tile, int32_t first_row, lookahead ahead,
                             panel_floats *sums) {
  panel panel;
  open_panel(&panel, tile, first_row, ahead);
  while (read_next_chunk(&panel)) {
    panel_words room[CHUNK_WORDS], *codes = chunk_as_bytes(&panel, room);
    for (int32_t plane = 0; plane < tile->planes; plane++)
      multiply_plane(&panel, codes, staged_int8(tile, panel.column, plane), tile->rows, sums);
  }
}

#endif
