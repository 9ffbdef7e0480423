#include "blocks.h"

#include <stdlib.h>

/* Kept blocks form a ring through one more, past the last, in the order in which they will go.
 * Empty ones are a stack, through `later`. */
typedef struct rt_block {
  rt_prefix_key key;
  int32_t holders, earlier, later, next_in_bucket;
  bool has_key;
} rt_block;

bool rt_open_blocks(rt_blocks *pool, int32_t count) {
  uint32_t buckets = 1;
  while (buckets < (uint32_t)count) buckets *= 2;
  *pool = (rt_blocks){calloc((size_t)count + 1, sizeof(rt_block)),
                      malloc(buckets * sizeof(int32_t)), count, .bucket_mask = buckets - 1};
  if (!pool->blocks || !pool->buckets) return false;
  for (uint32_t i = 0; i < buckets; i++) pool->buckets[i] = RT_NO_BLOCK;
  for (int32_t i = 0; i < count; i++) pool->blocks[i].later = i + 1;
  pool->blocks[count].earlier = pool->blocks[count].later = count;
  return true;
}

void rt_close_blocks(rt_blocks *pool) {
  free(pool->blocks);
  free(pool->buckets);
}

/* What points at the block of this key, or the end of its bucket. */
static int32_t *link_to(const rt_blocks *pool, rt_prefix_key key) {
  int32_t *link = &pool->buckets[key.low & pool->bucket_mask];
  while (*link != RT_NO_BLOCK && !rt_keys_match(pool->blocks[*link].key, key))
    link = &pool->blocks[*link].next_in_bucket;
  return link;
}

int32_t rt_find_block(const rt_blocks *pool, rt_prefix_key key) { return *link_to(pool, key); }

void rt_key_block(rt_blocks *pool, int32_t block, rt_prefix_key key) {
  int32_t *link = link_to(pool, key);
  if (*link != RT_NO_BLOCK) return;
  *link = block;
  pool->blocks[block].key = key;
  pool->blocks[block].has_key = true;
  pool->blocks[block].next_in_bucket = RT_NO_BLOCK;
}

void rt_hold_block(rt_blocks *pool, int32_t block) {
  rt_block *own = &pool->blocks[block];
  if (own->holders++) return;
  pool->held++;
  if (!own->has_key) return;
  pool->blocks[own->earlier].later = own->later;
  pool->blocks[own->later].earlier = own->earlier;
}

int32_t rt_take_block(rt_blocks *pool) {
  if (pool->held == pool->count) return RT_NO_BLOCK;
  const bool has_empty = pool->first_empty != pool->count;
  const int32_t block = has_empty ? pool->first_empty : pool->blocks[pool->count].later;
  rt_block *own = &pool->blocks[block];
  rt_hold_block(pool, block);
  if (has_empty)
    pool->first_empty = own->later;
  else
    *link_to(pool, own->key) = own->next_in_bucket;
  own->has_key = false;
  return block;
}

void rt_release_block(rt_blocks *pool, int32_t block, bool is_worth_keeping) {
  rt_block *own = &pool->blocks[block];
  if (--own->holders) return;
  pool->held--;
  if (!own->has_key) {
    own->later = pool->first_empty;
    pool->first_empty = block;
    return;
  }
  own->earlier = is_worth_keeping ? pool->blocks[pool->count].earlier : pool->count;
  own->later = pool->blocks[own->earlier].later;
  pool->blocks[own->earlier].later = pool->blocks[own->later].earlier = block;
}
