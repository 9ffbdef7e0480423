/* What the codes in a vector of words stand for, as floats and as unsigned bytes. */
#ifndef RUNTIME_BACKENDS_CPU_VECTOR_CODES_H
#define RUNTIME_BACKENDS_CPU_VECTOR_CODES_H

#include "vector_floats.h"

/* Integers of 2, 4 and 8 bits, and floats. */
typedef enum code_format { CRUMBS, NIBBLES, BYTES, E2M1, E4M3 } code_format;
enum { MOST_WORD_CODES = 16 };

/* Not for 3 bits, which fill no word. */
static code_format stored_format(const rt_matrix *matrix) {
  if (matrix->code_type != RT_TYPE_NONE) return matrix->bits == 4 ? E2M1 : E4M3;
  if (matrix->bits == 2) return CRUMBS;
  return matrix->bits == 4 ? NIBBLES : BYTES;
}

ALWAYS_INLINE int word_codes(code_format format) {
  if (format == CRUMBS) return MOST_WORD_CODES;
  return format == NIBBLES || format == E2M1 ? 8 : 4;
}

/* Through float16, which also has the subnormals. */
ALWAYS_INLINE floats e4m3_at(words codes, int position) {
  const words high = (position % 2 ? codes : codes << 8) & 0xff00ff00;
  const words magnitudes = high >> 1 & 0x3f803f80;
  /* Only a NaN's seven ones carry into the exponent's top bit, which makes it a float16 NaN. */
  const words carries = (magnitudes + 0x00800080) & 0x40004000;
  floats values[2];
  split_halves((high & 0x80008000) | magnitudes | carries, values);
  return values[position / 2] * 0x1p8F;
}

/* Of FP4's blocks: E8M0 or E4M3. */
ALWAYS_INLINE floats byte_scale_at(int32_t type, words codes, int position) {
  if (type != RT_TYPE_FLOAT8E8M0) return e4m3_at(codes, position);
  const ints code = (ints)(codes >> 8 * position & 0xff);
  return (floats)((ints)((words)code << 23) | ((code == 0) & 0x00400000) | (code == 0xff));
}

ALWAYS_INLINE floats code_at(code_format format, words codes, int position) {
  if (format == CRUMBS) return nibble_at(codes >> position % 2 * 2 & 0x33333333, position / 2);
  if (format == NIBBLES) return nibble_at(codes, position);
  if (format == BYTES) return byte_at(codes, position);
  if (format == E2M1) return e2m1_at(codes, position);
  return e4m3_at(codes, position);
}

#if HAS_BYTE_DOTS
/* A word has as many parts as a byte has codes. Each takes one code of every byte. */
ALWAYS_INLINE words codes_as_bytes(code_format format, words codes, int part) {
  /* Twice the value of an E2M1 code is an integer, and 12 more is not negative. */
  static const uint8_t e2m1[16] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};
  if (format == BYTES) return codes;
  if (format == CRUMBS) return codes >> 2 * part & 0x03030303;
  const words nibbles = codes >> 4 * part & 0x0f0f0f0f;
  if (format == E2M1) return look_up_bytes(e2m1, nibbles);
  return nibbles;
}
#endif

/* weight = (code - zero point) * unit * scale, if the matrix has no zero points of its own. */
typedef struct code_meaning {
  float zero_point, unit;
} code_meaning;

/* Applied to a sum, the global scale would come too late to keep it in range. */
static code_meaning meaning_of(const rt_matrix *matrix, bool as_bytes) {
  if (matrix->code_type == RT_TYPE_NONE) return (code_meaning){(float)(1 << (matrix->bits - 1)), 1};
  const float global = matrix->global_scales ? *matrix->global_scales : 1;
  return as_bytes ? (code_meaning){12, global / 2} : (code_meaning){0, global};
}

#endif
