/* Which matrices the fast kernels take. Dispatch goes by this, and so does onnx-to-hip --inspect.
 */
#ifndef RUNTIME_TABLES_FAST_PATH_H
#define RUNTIME_TABLES_FAST_PATH_H

#include <stdbool.h>

#include "formats.def"
#include "matmul_launch.h"
#include "tiles.h"

enum { RT_FORMAT_COUNT = RT_FORMATS(RT_PLUS_ONE), RT_NO_FORMAT = -1 };

typedef struct rt_format {
  int32_t bits, code_type, activation_type, scale_type, zp_type;
} rt_format;

#define RT_FORMAT_ROW(name, bits, ...) {bits, RT_FORMAT_TYPES(__VA_ARGS__)},
static const rt_format rt_fast_formats[] = {RT_FORMATS(RT_FORMAT_ROW)};

typedef enum rt_obstacle {
  RT_NO_OBSTACLE,
  RT_OBSTACLE_ACTIVATIONS, /* No format has their type. */
  RT_OBSTACLE_CODES,       /* None has these codes beside them. */
  RT_OBSTACLE_BLOCK_INDEX,
  RT_OBSTACLE_SMALL_BLOCKS,
  RT_OBSTACLE_PART_CHUNK,
} rt_obstacle;

static inline bool rt_admits(int32_t listed, int32_t type) {
  return listed == RT_TYPE_ANY || listed == type;
}

/* The first of the fast formats that suits, or RT_NO_FORMAT. */
static inline int32_t rt_find_format(rt_format wanted) {
  for (int32_t i = 0; i < RT_FORMAT_COUNT; i++) {
    const rt_format *listed = &rt_fast_formats[i];
    if (listed->bits == wanted.bits && listed->code_type == wanted.code_type &&
        listed->activation_type == wanted.activation_type &&
        rt_admits(listed->scale_type, wanted.scale_type) &&
        rt_admits(listed->zp_type, wanted.zp_type))
      return i;
  }
  return RT_NO_FORMAT;
}

static inline bool rt_has_fast_activations(rt_format format) {
  for (int32_t i = 0; i < RT_FORMAT_COUNT; i++)
    if (rt_fast_formats[i].activation_type == format.activation_type) return true;
  return false;
}

/* The fast kernels load whole chunks, each with one scale, or with the two of NVFP4. They also need
 * aligned addresses, which a model's own weights always have. A block_size of 0 is a whole row. */
static inline rt_obstacle rt_find_obstacle(rt_format format, int64_t k, int64_t block_size,
                                           bool has_block_index) {
  if (rt_find_format(format) == RT_NO_FORMAT)
    return rt_has_fast_activations(format) ? RT_OBSTACLE_CODES : RT_OBSTACLE_ACTIVATIONS;
  if (has_block_index) return RT_OBSTACLE_BLOCK_INDEX;
  if (block_size && block_size < RT_CHUNK_CODES && format.code_type != RT_TYPE_FLOAT4E2M1)
    return RT_OBSTACLE_SMALL_BLOCKS;
  return k % RT_CHUNK_CODES ? RT_OBSTACLE_PART_CHUNK : RT_NO_OBSTACLE;
}

#endif
