/* The digest that binds a compiled model to a constant's bytes in a data file. It is part of the
 * compiled format: the sum of the XXH3 hashes of its blocks, each seeded with its index. So threads
 * can take blocks in any order. */
#ifndef RUNTIME_TABLES_DIGEST_H
#define RUNTIME_TABLES_DIGEST_H

#include <stdint.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { RT_DIGEST_BLOCK = 64 << 10 };

/* The share of some bytes that start at a block's start, and end at a block's end or the
 * constant's. */
static inline uint64_t rt_digest_part(const uint8_t *data, uint64_t offset, uint64_t bytes) {
  uint64_t sum = 0;
  for (uint64_t at = 0; at < bytes; at += RT_DIGEST_BLOCK) {
    const uint64_t left = bytes - at, block = RT_DIGEST_BLOCK;
    sum += XXH3_64bits_withSeed(data + at, left < block ? left : block, (offset + at) / block);
  }
  return sum;
}

#endif
