/* Where a call's sequences lie among its tokens. Without starts, each has `length` of them. With
 * starts they are packed: sequence s has the tokens from starts[s] up to starts[s + 1], and
 * `length` counts them all. Wrong starts still give tokens that exist. */
#ifndef RUNTIME_TABLES_PACKING_H
#define RUNTIME_TABLES_PACKING_H

#include <stdbool.h>

#include "base/arithmetic.h"

/* A kernel may read these lists before its turn, and so has declared its own way. */
#ifndef RT_HAS_LIST_LOADS
RT_PORTABLE int32_t loadListed(const int32_t *entry) { return *entry; }
#endif

typedef struct rt_packing {
  const int32_t *starts;
  int64_t batch, length;
} rt_packing;
/* Of the arguments of an attention, a convolution or a recurrence. */
#define RT_PACKING(args) rt_packing_of((args)->starts, (args)->batch, (args)->length)

RT_PORTABLE rt_packing rt_packing_of(const int32_t *starts, int64_t batch, int64_t length) {
  const rt_packing packing = {starts, batch, length};
  return packing;
}

RT_PORTABLE int64_t rt_token_count(rt_packing packing) {
  return packing.starts ? packing.length : packing.batch * packing.length;
}

typedef struct rt_tokens {
  int64_t first;
  int32_t count;
} rt_tokens;

RT_PORTABLE int64_t rt_start_of(rt_packing packing, int64_t sequence) {
  return rt_min(rt_max(loadListed(packing.starts + sequence), 0), packing.length);
}

RT_PORTABLE rt_tokens rt_tokens_of(rt_packing packing, int64_t sequence) {
  rt_tokens tokens = {sequence * packing.length, (int32_t)packing.length};
  if (!packing.starts) return tokens;
  tokens.first = rt_start_of(packing, sequence);
  tokens.count = (int32_t)rt_max(rt_start_of(packing, sequence + 1) - tokens.first, 0);
  return tokens;
}

/* Work is dealt out in pieces that never span two sequences: a token has so many rows, and a piece
 * at most `size`, a power of two. A packed sequence may end in one piece that is empty. */
typedef struct rt_cut {
  int32_t rows, size;
} rt_cut;

/* How many pieces come before a sequence that starts at this token. */
RT_PORTABLE int64_t rt_pieces_before(rt_packing packing, rt_cut cut, int64_t sequence,
                                     int64_t token) {
  if (!packing.starts) return sequence * rt_ceil_div(packing.length * cut.rows, cut.size);
  const int64_t most_unused = cut.size - rt_min(cut.rows & -cut.rows, cut.size);
  return (int64_t)((uint64_t)(token * cut.rows + sequence * most_unused) / (uint32_t)cut.size);
}

RT_PORTABLE int64_t rt_piece_count(rt_packing packing, rt_cut cut) {
  return rt_pieces_before(packing, cut, packing.batch, packing.length);
}

typedef struct rt_piece {
  int64_t sequence;
  rt_tokens tokens;  /* All of that sequence's. */
  int64_t first_row; /* Within the sequence. */
  int32_t rows;
} rt_piece;

RT_PORTABLE bool rt_starts_by(rt_packing packing, rt_cut cut, int64_t sequence, int64_t piece) {
  return rt_pieces_before(packing, cut, sequence, rt_start_of(packing, sequence)) <= piece;
}

/* The last sequence that starts at this piece or before it. */
RT_PORTABLE int32_t rt_find_sequence(rt_packing packing, rt_cut cut, int64_t piece) {
  int32_t low = 0, high = (int32_t)packing.batch - 1;
  /* Most sequences are one piece, so the search starts where that would put it. */
  for (int32_t probe = (int32_t)rt_min(piece, high), tries = 0; low < high; tries++) {
    if (rt_starts_by(packing, cut, probe, piece))
      low = probe;
    else
      high = probe - 1;
    probe = tries ? (low + high + 1) / 2 : low + 1;
  }
  return low;
}

RT_PORTABLE rt_piece rt_piece_at(rt_packing packing, rt_cut cut, int64_t index) {
  rt_piece piece = {index, {0, 0}, 0, 0};
  if (packing.starts)
    piece.sequence = rt_find_sequence(packing, cut, index);
  else
    rt_take_remainder(&piece.sequence, rt_ceil_div(packing.length * cut.rows, cut.size));
  piece.tokens = rt_tokens_of(packing, piece.sequence);
  const int64_t before = rt_pieces_before(packing, cut, piece.sequence, piece.tokens.first);
  piece.first_row = rt_max(index - before, 0) * cut.size;
  piece.rows = (int32_t)rt_max(
      rt_min((int64_t)piece.tokens.count * cut.rows - piece.first_row, cut.size), 0);
  return piece;
}

/* One token, as a piece of its sequence. */
RT_PORTABLE rt_piece rt_token_at(rt_packing packing, int64_t token) {
  const rt_cut single = {1, 1};
  return rt_piece_at(packing, single, token);
}

/* Which of a call's states a sequence reads, or -1 if it starts from zeros, and which it writes. */
typedef struct rt_slots {
  int64_t past, present;
} rt_slots;
/* Of the arguments of a convolution or a recurrence. */
#define RT_SLOTS(args, sequence)                                                                   \
  rt_slots_of((args)->slots, (args)->slot_count, (args)->past != 0, sequence)

RT_PORTABLE rt_slots rt_slots_of(const int32_t *listed, int64_t count, bool has_past,
                                 int64_t sequence) {
  rt_slots slots = {has_past ? sequence : -1, sequence};
  if (!listed) return slots;
  if (has_past) slots.past = rt_min(loadListed(listed + 2 * sequence), count - 1);
  slots.present = rt_min(rt_max(loadListed(listed + 2 * sequence + 1), 0), count - 1);
  return slots;
}

#endif
