/* Choosing a token from each row of logits, written once for every back end, and without sorting.
 *
 * A first job tallies each block of tokens. A second has a team of threads for each row, which
 * sweeps those tallies, and goes back to the logits only of blocks that a threshold cuts through.
 *
 * A draw is a race: each token's score gets Gumbel noise that depends only on the seed, the
 * position and the token, and the highest among those allowed wins. So a seed gives the same token
 * in any batch, and the filters only have to say whether a winner is allowed. */
#ifndef RUNTIME_TABLES_SAMPLING_JOB_H
#define RUNTIME_TABLES_SAMPLING_JOB_H

#include "element_job.h"
#include "float_functions.h"
#include "onnx-to-hip/limits.h"

enum { RT_TALLY_TOKENS = 32 }; /* One word of a mask. */

/* A logit is divided by the penalty, or multiplied if negative, and then shifted. */
typedef struct rt_adjustment {
  int32_t token;
  float penalty, shift;
} rt_adjustment;

typedef struct rt_row_rules {
  uint64_t noise;
  const uint32_t *allowed;          /* A bit for each token, or NULL. */
  const rt_adjustment *adjustments; /* By rising token. */
  int32_t adjustment_count;
  float temperature, top_p, min_p;
  int32_t top_k;
  int32_t given;        /* A token to take, or -1. */
  int32_t alternatives; /* The likeliest tokens to list, or -1 for no log-probabilities at all. */
} rt_row_rules;

/* Log-probabilities are those of the logits as they are. */
typedef struct rt_drawn {
  int32_t token;    /* -1 if each is NaN or not allowed. */
  int32_t is_sound; /* No allowed logit is NaN, and the best is finite. */
  float logprob;
  int32_t alternatives[RT_MAX_ALTERNATIVES]; /* -1 past the last token. */
  float logprobs[RT_MAX_ALTERNATIVES];
} rt_drawn;

/* Of the tokens that rank above some floor. A rank orders by score and then by the lower token, and
 * none is 0. */
typedef struct rt_tally {
  uint64_t best, worst, winner;
  uint64_t below; /* The best of the others. */
  float noisy;    /* The winner's score with its noise. */
  float mass;     /* In units of the best one's. */
  int32_t count, has_nan;
} rt_tally;

typedef struct rt_sampling {
  const void *logits; /* [rows, width] */
  const rt_row_rules *draws;
  rt_drawn *drawn;
  rt_tally *tallies; /* [rows, views, blocks]. The second view is of the logits as they are. */
  int32_t type, rows, width, views;
} rt_sampling;

RT_PORTABLE uint64_t rt_mix_bits(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31;
}

RT_PORTABLE uint64_t rt_rank_of_score(float score, int32_t token) {
  const uint32_t bits = rt_float_bits(score == 0 ? 0 : score);
  return (uint64_t)(bits >> 31 ? ~bits : bits | 0x80000000U) << 32 | ~(uint32_t)token;
}

RT_PORTABLE float rt_score_of_rank(uint64_t rank) {
  const uint32_t ordered = (uint32_t)(rank >> 32);
  return rt_float_from_bits(ordered >> 31 ? ordered ^ 0x80000000U : ~ordered);
}

RT_PORTABLE int32_t rt_token_of_rank(uint64_t rank) { return (int32_t)~(uint32_t)rank; }

/* The floor that just lets this score through. */
RT_PORTABLE uint64_t rt_floor_at(float score) { return rt_rank_of_score(score, -1); }

/* Of one token, if a better one weighs 1. */
RT_PORTABLE float rt_weight_of(uint64_t rank, uint64_t better, float temperature) {
  if (rank >> 32 == better >> 32) return 1;
  return exponential((rt_score_of_rank(rank) - rt_score_of_rank(better)) * reciprocal(temperature));
}

/* Its upper tail decides the race, and comes from small shares, whose digits the series keeps. */
RT_PORTABLE float rt_gumbel(uint64_t noise, int32_t token) {
  uint32_t bits = (uint32_t)token * 0x9e3779b9U + (uint32_t)noise;
  bits = ((bits ^ bits >> 16) * 0x85ebca6bU) ^ (uint32_t)(noise >> 32);
  bits = (bits ^ bits >> 13) * 0xc2b2ae35U;
  const float share = ((float)(bits ^ bits >> 16) + 0.5F) * 0x1.fffffep-33F;
  return -logarithm(share < 0x1p-5F ? share * (1 + share * (0.5F + share * (1.F / 3)))
                                    : -logarithm(1 - share));
}

RT_PORTABLE rt_tally rt_join_tallies(rt_tally a, rt_tally b, float temperature) {
  rt_tally all = a.best > b.best ? a : b;
  const rt_tally other = a.best > b.best ? b : a;
  all.below = a.below > b.below ? a.below : b.below;
  all.has_nan = a.has_nan | b.has_nan;
  if (!other.count) return all;
  all.count += other.count;
  if (other.worst < all.worst) all.worst = other.worst;
  if (temperature == 0) return all;
  all.mass += other.mass * rt_weight_of(other.best, all.best, temperature);
  if (other.noisy > all.noisy || (other.noisy == all.noisy && other.winner > all.winner)) {
    all.noisy = other.noisy;
    all.winner = other.winner;
  }
  return all;
}

/* One row, as one view sees it. */
typedef struct rt_scores {
  const rt_sampling *job;
  int64_t row;
  rt_row_rules draw;
  rt_tally *tallies;
  bool races;
} rt_scores;

RT_PORTABLE int32_t rt_tally_count(int32_t width) {
  return (int32_t)rt_ceil_div(width, RT_TALLY_TOKENS);
}

RT_PORTABLE rt_scores rt_view_of(const rt_sampling *job, int64_t row, bool as_they_are) {
  rt_scores scores = {job,
                      row,
                      {0, NULL, NULL, 0, 1, 1, 0, 0, -1, -1},
                      job->tallies + (row * job->views + as_they_are) * rt_tally_count(job->width),
                      false};
  if (as_they_are) return scores;
  scores.draw = job->draws[row];
  scores.races = scores.draw.temperature != 0;
  return scores;
}

RT_PORTABLE int32_t rt_first_adjustment_from(const rt_row_rules *draw, int32_t token) {
  int32_t low = 0;
  for (int32_t high = draw->adjustment_count; low < high;) {
    const int32_t middle = (low + high) / 2;
    if (draw->adjustments[middle].token < token)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

/* -1 past the last. */
RT_PORTABLE int32_t rt_adjusted_token(const rt_row_rules *draw, int32_t place) {
  return draw->adjustments && place < draw->adjustment_count ? draw->adjustments[place].token : -1;
}

/* A tally while its tokens come in order. It compares floats, which is quicker than ranks. */
typedef struct rt_leader {
  float score;
  int32_t token; /* -1 for none yet. */
} rt_leader;

RT_PORTABLE rt_leader rt_leader_of(float score, int32_t token) {
  const rt_leader leader = {score, token};
  return leader;
}

RT_PORTABLE uint64_t rt_rank_of_leader(rt_leader leader) {
  return leader.token < 0 ? 0 : rt_rank_of_score(leader.score, leader.token);
}

RT_PORTABLE rt_tally rt_tally_block(const rt_scores *scores, int32_t block, uint64_t floor) {
  const rt_sampling *job = scores->job;
  const rt_row_rules *rules = &scores->draw;
  const int32_t first = block * RT_TALLY_TOKENS,
                count = (int32_t)rt_min(RT_TALLY_TOKENS, job->width - first);
  const uint32_t allowed = rules->allowed ? rules->allowed[block] : UINT32_MAX;
  const void *logits =
      (const char *)job->logits + rt_bytes_of(job->type, scores->row * job->width + first);
  const float sharpness = rules->temperature == 0 ? 0 : reciprocal(rules->temperature);
  int32_t next = rt_first_adjustment_from(rules, first);
  int32_t adjusted = rt_adjusted_token(rules, next);
  rt_leader best = {0, -1}, worst = best, winner = best;
  rt_tally tally = {0, 0, 0, 0, 0, 0, 0, 0};
  for (int32_t i = 0, token = first; allowed && i < count; i++, token++) {
    float score = rt_load_float(logits, job->type, i);
    if (rules->adjustments && token == adjusted) {
      const rt_adjustment by = rules->adjustments[next++];
      score = (score < 0 ? score * by.penalty : score / by.penalty) + by.shift;
      adjusted = rt_adjusted_token(rules, next);
    }
    if (!(allowed >> i & 1)) continue;
    tally.has_nan |= score != score;
    if (score != score) continue;
    if (floor && rt_rank_of_score(score, token) <= floor) {
      if (rt_rank_of_score(score, token) > tally.below)
        tally.below = rt_rank_of_score(score, token);
      continue;
    }
    const bool is_first = !tally.count++, leads = is_first || score > best.score;
    if (sharpness != 0) {
      const float ratio = is_first || score == best.score
                              ? 1
                              : exponential(-__builtin_fabsf(score - best.score) * sharpness);
      tally.mass = leads ? tally.mass * ratio + 1 : tally.mass + ratio;
    }
    if (leads) best = rt_leader_of(score, token);
    if (is_first || score <= worst.score) worst = rt_leader_of(score, token);
    if (!scores->races) continue;
    const float noisy = score + rules->temperature * rt_gumbel(rules->noise, token);
    if (is_first || noisy > tally.noisy) {
      tally.noisy = noisy;
      winner = rt_leader_of(score, token);
    }
  }
  tally.best = rt_rank_of_leader(best);
  tally.worst = rt_rank_of_leader(worst);
  tally.winner = rt_rank_of_leader(winner);
  return tally;
}

RT_ELEMENT_JOB(tally, rt_sampling sampling;) {
  const rt_sampling *own = &job->sampling;
  int64_t row = index;
  const int32_t block = (int32_t)rt_take_remainder(&row, rt_tally_count(own->width));
  const bool as_they_are = rt_take_remainder(&row, own->views);
  if (as_they_are ? own->draws[row].alternatives < 0 : own->draws[row].given >= 0)
    return RT_ALL_WELL;
  const rt_scores scores = rt_view_of(own, row, as_they_are);
  scores.tallies[block] = rt_tally_block(&scores, block, 0);
  return RT_ALL_WELL;
}

#endif
