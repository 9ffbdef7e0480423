/* Stages a few rows of inputs in the order of the weights' codes, for vector_streaming.h.
 *
 * A step is one vector of a weight row's words. Inputs that become integers have a scale for each
 * of its lanes, and their planes are the integers' digits to the base 256. */
#ifndef RUNTIME_BACKENDS_CPU_VECTOR_STEPS_H
#define RUNTIME_BACKENDS_CPU_VECTOR_STEPS_H

#include "vector_codes.h"

#define SMALLEST_STREAMED 0x1p-70F
#define LARGEST_STREAMED 0x1p100F

/* An integer is cheapest where it stands in its word, and its input makes up for that. */
ALWAYS_INLINE int raw_code_bit(code_format format, int position) {
  const int each = word_codes(format);
  return position == each - 1 ? 0 : 32 / each * position;
}

ALWAYS_INLINE floats raw_code_at(code_format format, words codes, int position) {
  if (format == E2M1 || format == E4M3) return code_at(format, codes, position);
  const int bits = 32 / word_codes(format);
  if (position == word_codes(format) - 1)
    return __builtin_convertvector((ints)(codes >> (32 - bits)), floats);
  return __builtin_convertvector((ints)(codes & ((1U << bits) - 1) << bits * position), floats);
}

static int32_t row_words(const rt_matrix *matrix) {
  return rt_ceil_div(matrix->k, word_codes(stored_format(matrix)));
}

/* A row's last step ends with the row, and has zeros for the inputs that it takes a second time. */
ALWAYS_INLINE int32_t first_word_of_step(int32_t word, int32_t words) {
  return word < words - LANES ? word : words - LANES;
}

/* Inputs are staged as [step][row][slot]. The picks say which of the step's blocks each lane is
 * in. The last slots have the inputs at each position of the words, or for each plane from the
 * highest, those that go with each part of codes_as_bytes. */
enum { PICKS_SLOT, MINUS_TOTAL_SLOT, FLOAT_SLOTS, SCALE_SLOT = FLOAT_SLOTS, INT8_SLOTS };

ALWAYS_INLINE int64_t slot_count(code_format format, int32_t planes) {
  if (planes == RT_CPU_FULL_PLANES) return FLOAT_SLOTS + word_codes(format) + 1;
  return planes ? INT8_SLOTS + planes * (word_codes(format) / 4) : FLOAT_SLOTS + word_codes(format);
}

/* With full planes a step has room for floats, and then a slot that is 1 if it holds those. */
ALWAYS_INLINE bool holds_floats(code_format format, int32_t planes, const floats *slots) {
  if (planes != RT_CPU_FULL_PLANES) return !planes;
  return ((ints)slots[slot_count(format, planes) - 1])[0];
}

/* With full planes it is a power of two, by which nearly all 16-bit inputs are whole. */
ALWAYS_INLINE floats scale_for(floats largest, int32_t planes) {
  largest = larger(largest, splat(SMALLEST_STREAMED));
  if (planes == RT_CPU_FULL_PLANES) return (floats)((words)largest & 0x7f800000) * 0x1p-21F;
  return largest / (float)(INT8_MAX << 8 * (planes - 1));
}

/* Returns whether any was rounded. An infinity or a NaN makes the total a NaN. */
ALWAYS_INLINE bool stage_planes(const int each, const floats *inputs, floats scale, int32_t planes,
                                floats *slots) {
  const floats inverse = 1 / scale;
  floats total = {0};
  words digits[MOST_WORD_CODES];
  ints differs = {0};
  UNROLLED for (int i = 0; i < each; i++) {
    const floats rounded = multiply_add(inputs[i], inverse, splat(ROUNDER));
    total += rounded - ROUNDER;
    differs |= (rounded - ROUNDER) * scale != inputs[i];
    digits[i] = ((words)rounded - (words)splat(ROUNDER) + 0x808080) ^ 0x808080;
  }
  slots[SCALE_SLOT] = scale;
  slots[MINUS_TOTAL_SLOT] = -total * scale;
  slots += INT8_SLOTS;
  for (int32_t shift = 8 * (planes - 1); shift >= 0; shift -= 8) {
    UNROLLED for (int part = 0; part < each / 4; part++) {
      words bytes = {0};
      UNROLLED for (int byte = 0; byte < 4; byte++) {
        bytes |= (digits[part + byte * (each / 4)] >> shift & 0xff) << 8 * byte;
      }
      *slots++ = (floats)bytes;
    }
  }
  return any_lane(differs);
}

ALWAYS_INLINE void stage_floats(const code_format format, const floats *inputs, bool is_integer,
                                floats *slots) {
  floats total = {0};
  UNROLLED for (int i = 0; i < word_codes(format); i++) {
    slots[FLOAT_SLOTS + i] = inputs[i];
    if (is_integer) slots[FLOAT_SLOTS + i] /= (float)(1 << raw_code_bit(format, i));
    total += inputs[i];
  }
  slots[MINUS_TOTAL_SLOT] = -total;
}

ALWAYS_INLINE bool stage_steps(const code_format format, const rt_cpu_tile *tile, int32_t row,
                               int64_t first) {
  const int32_t each = word_codes(format), k = tile->matrix.k, shift = tile->matrix.block_shift;
  const int32_t planes = HAS_BYTE_DOTS ? tile->planes : 0, end = row_words(&tile->matrix);
  const int64_t count = slot_count(format, planes), pitch = tile->rows * count;
  floats *slots = (floats *)tile->staged + row * count;
  const bool is_integer = tile->matrix.code_type == RT_TYPE_NONE;
  float run[MOST_WORD_CODES * LANES + OCTET];
  const uint8_t *lanes[LANES];
  ints lane_columns, extreme = {0};
  UNROLLED for (int lane = 0; lane < LANES; lane++) {
    lanes[lane] = (const uint8_t *)(run + lane * each);
    lane_columns[lane] = lane * each;
  }
  for (int32_t word = 0; word < end; word += LANES, slots += pitch) {
    const int32_t column = first_word_of_step(word, end) * each, repeated = word * each - column;
    if (repeated) memset(run, 0, repeated * sizeof *run);
    load_padded(tile->job->input, tile->job->input_type, first + word * each, run + repeated,
                rt_min(k - word * each, each * LANES), each * LANES - repeated);
    floats inputs[MOST_WORD_CODES], largest = {0};
    UNROLLED for (int i = 0; i < each; i += OCTET) {
      transpose_octet(lanes, i * (int64_t)sizeof(float), (words *)inputs + i);
    }
    slots[PICKS_SLOT] = (floats)(((column + lane_columns) >> shift) - (column >> shift));
    UNROLLED for (int i = 0; i < each; i++) largest = larger(magnitudes(inputs[i]), largest);
    extreme |= ((largest > 0) & (largest < SMALLEST_STREAMED)) |
               ((largest > LARGEST_STREAMED) & (largest < INFINITY));
    const bool rounds =
        planes && stage_planes(each, inputs, scale_for(largest, planes), planes, slots);
    if (planes == RT_CPU_FULL_PLANES) slots[count - 1] = (floats)((ints){0} + (int32_t)rounds);
    if (holds_floats(format, planes, slots)) stage_floats(format, inputs, is_integer, slots);
  }
  return !any_lane(extreme);
}

/* False if the inputs of a word might underflow as they are staged, or their sum overflow before it
 * is scaled. */
static bool stage_for_streaming(const rt_cpu_tile *tile, int32_t row, int64_t first) {
  if (tile->matrix.bits == 2) return stage_steps(CRUMBS, tile, row, first);
  if (tile->matrix.bits == 4) return stage_steps(NIBBLES, tile, row, first);
  return stage_steps(BYTES, tile, row, first);
}

#endif
