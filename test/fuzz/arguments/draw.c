#include "draw.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/types.h"

#define COUNT(array) ((int32_t)(sizeof(array) / sizeof *(array)))

enum { MOST_BYTES = 1 << 17, MOST_BLOCKS = 64, LEAST_WILD_BYTE = 252 };

static struct {
  const uint8_t *at, *end;
  void *blocks[MOST_BLOCKS];
  int32_t block_count;
  bool too_much;
} source;

void start_drawing(const uint8_t *data, size_t size) {
  source.at = data;
  source.end = data + size;
  source.too_much = false;
}

void finish_drawing(void) {
  while (source.block_count) free(source.blocks[--source.block_count]);
}

static uint8_t next_byte(void) { return source.at < source.end ? *source.at++ : 0; }
static bool goes_wild(void) { return next_byte() >= LEAST_WILD_BYTE; }

int32_t draw_choice(int32_t count) { return next_byte() % count; }

/* At or beside a power of two, which is where all limits and overflows lie. */
static int64_t wild_integer(void) {
  const uint64_t power = UINT64_C(1) << draw_choice(64);
  const uint64_t value = power + (uint64_t)draw_choice(3) - 1;
  return (int64_t)(draw_choice(8) == 7 ? -value : value);
}

int64_t draw_usually(int64_t value) { return goes_wild() ? wild_integer() : value; }

int64_t draw_size(int32_t least, int32_t most) {
  return draw_usually(least + draw_choice(most - least + 1));
}

int32_t draw_type(int32_t usual) { return goes_wild() ? draw_choice(27) - 1 : usual; }

int32_t draw_float_type(void) {
  static const int32_t types[] = {RT_TYPE_FLOAT16, RT_TYPE_BFLOAT16, RT_TYPE_FLOAT32};
  return draw_type(types[draw_choice(COUNT(types))]);
}

int32_t draw_integer_type(void) { return draw_type(draw_flag() ? RT_TYPE_INT32 : RT_TYPE_INT64); }

int32_t draw_number_type(void) { return draw_flag() ? draw_integer_type() : draw_float_type(); }

int32_t draw_value_type(void) { return draw_choice(6) ? draw_number_type() : RT_TYPE_BOOL; }

int32_t draw_switch(void) { return (int32_t)draw_size(0, 1); }

float draw_float(float usual) {
  static const float wild[] = {0, -1, 1e-45f, 3e38f, -3e38f, INFINITY, -INFINITY, NAN};
  return goes_wild() ? wild[draw_choice(COUNT(wild))] : usual;
}

int64_t product_of(const int64_t *factors, size_t count) {
  int64_t product = 1;
  for (size_t i = 0; i < count; i++) {
    if (factors[i] < 0) return -1;
    if (__builtin_mul_overflow(product, factors[i], &product)) product = INT64_MAX;
  }
  return product;
}

int64_t quotient(int64_t value, int64_t divisor) {
  return value > 0 && divisor > 0 ? (value - 1) / divisor + 1 : 0;
}

int64_t sum(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }

int64_t packed_bytes(int64_t codes, int64_t bits) { return quotient(PRODUCT(codes, bits), 8); }

static uint8_t *allocate(size_t bytes) {
  uint8_t *block = calloc(bytes, 1); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
  if (!block || source.block_count == MOST_BLOCKS) abort();
  source.blocks[source.block_count++] = block;
  return block;
}

/* The masks give any bits at all, small positive floats, and zeros. */
__attribute__((no_sanitize("coverage", "address", "undefined"))) static void
fill(uint8_t *data, int64_t bytes, uint32_t state) {
  static const uint8_t masks[] = {0xff, 0x3f, 0};
  const uint8_t mask = masks[state % COUNT(masks)];
  for (int64_t i = 0; i < bytes; i++) {
    state = state * 1664525 + 1013904223;
    data[i] = (uint8_t)(state >> 24) & mask;
  }
}

void *draw_tensor(int32_t type, int64_t count) {
  const bool wild = goes_wild();
  if (wild && draw_flag()) return NULL;
  int64_t bytes = PRODUCT(count, (int64_t)rt_type_size(type));
  source.too_much |= bytes > MOST_BYTES;
  if (bytes < 0 || bytes > MOST_BYTES) bytes = 0;
  /* AddressSanitizer rounds an empty block up to a byte, so an empty tensor ends a longer one. */
  const size_t offset = wild ? 1 : bytes ? 0 : sizeof(int64_t);
  uint8_t *data = allocate(offset + (size_t)bytes) + offset;
  fill(data, bytes, next_byte());
  return data;
}

void *draw_optional(int32_t type, int64_t count) {
  return draw_flag() ? draw_tensor(type, count) : NULL;
}

void *draw_integers(int32_t type, int64_t count, int32_t least, int32_t most) {
  uint8_t *data = draw_tensor(type, count);
  if (!data || source.too_much || !rt_is_integer(type)) return data;
  for (int64_t i = 0; i < count; i++) {
    const int64_t value = draw_size(least, most);
    memcpy(data + rt_bytes_of(type, i), &value, rt_type_size(type));
  }
  return data;
}

const int64_t *draw_sizes(int64_t count, int32_t least, int32_t most) {
  int64_t *sizes = (int64_t *)allocate((size_t)count * sizeof *sizes);
  for (int64_t i = 0; i < count; i++) sizes[i] = draw_size(least, most);
  return sizes;
}

bool drew_too_much(void) { return source.too_much; }

const void *draw_sized(const void *whole, uint32_t size) {
  const uint32_t claimed = goes_wild() ? sizeof size + next_byte() : size;
  uint8_t *copy = allocate(claimed);
  memcpy(copy, whole, claimed < size ? claimed : size);
  memcpy(copy, &claimed, sizeof claimed);
  if (claimed > size) copy[claimed - 1] = draw_flag();
  return copy;
}
