/* Who holds the blocks of one pool, such as its pages. A block that has a key keeps its contents
 * after the last holder has gone, until its room is needed. */
#ifndef RUNTIME_ENGINE_BLOCKS_H
#define RUNTIME_ENGINE_BLOCKS_H

#include <stdbool.h>
#include <stdint.h>

enum { RT_NO_BLOCK = -1 };

/* Stands for all tokens up to some page's end. */
typedef struct rt_prefix_key {
  uint64_t low, high;
} rt_prefix_key;

typedef struct rt_blocks {
  struct rt_block *blocks;
  int32_t *buckets;
  int32_t count, held;
  uint32_t bucket_mask;
  int32_t first_empty;
} rt_blocks;

/* False if there is no memory. */
bool rt_open_blocks(rt_blocks *pool, int32_t count);
void rt_close_blocks(rt_blocks *pool);

/* An empty block, or else the kept one that matters least. RT_NO_BLOCK if all are held. */
int32_t rt_take_block(rt_blocks *pool);
void rt_hold_block(rt_blocks *pool, int32_t block);
/* One that is worth keeping outlasts all that are kept now, and any other goes first. */
void rt_release_block(rt_blocks *pool, int32_t block, bool is_worth_keeping);

/* The block must be held, and never be written again. If another has the key, that one stays. */
void rt_key_block(rt_blocks *pool, int32_t block, rt_prefix_key key);
int32_t rt_find_block(const rt_blocks *pool, rt_prefix_key key);

static inline bool rt_keys_match(rt_prefix_key a, rt_prefix_key b) {
  return a.low == b.low && a.high == b.high;
}

#endif
