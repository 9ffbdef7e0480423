/* The second job of sampling_job.h. Each member of a team runs it, and all take the same branches.
 * A back end has declared joinTeam by now, which gives every member the tally of all. */
#ifndef RUNTIME_TABLES_DRAWING_H
#define RUNTIME_TABLES_DRAWING_H

#include "sampling_job.h"

typedef struct rt_team {
  int32_t member, size;
} rt_team;

RT_PORTABLE rt_tally joinTeam(rt_team team, rt_tally own, float temperature);

RT_PORTABLE rt_tally rt_sweep(const rt_scores *scores, rt_team team, uint64_t floor) {
  rt_tally tally = {0, 0, 0, 0, 0, 0, 0, 0};
  for (int32_t block = team.member; block < rt_tally_count(scores->job->width);
       block += team.size) {
    rt_tally part = scores->tallies[block];
    if (part.best <= floor) {
      const rt_tally none = {0, 0, 0, part.best, 0, 0, 0, part.has_nan};
      part = none;
    } else if (part.worst <= floor) {
      part = rt_tally_block(scores, block, floor);
    }
    tally = rt_join_tallies(tally, part, scores->draw.temperature);
  }
  return joinTeam(team, tally, scores->draw.temperature);
}

/* It bisects, but gallops down from the top first, since a low floor cuts through every block. */
RT_PORTABLE float rt_mass_of_top_k(const rt_scores *scores, rt_team team, const rt_tally *all) {
  const int32_t k = scores->draw.top_k;
  if (!k || k >= all->count) return all->mass;
  uint64_t low = all->worst, high = all->best;
  for (float stride = 1;; stride *= 2) {
    const uint64_t middle = low + (high - low) / 2,
                   near = rt_floor_at(rt_score_of_rank(high) - stride);
    const rt_tally above = rt_sweep(scores, team, near > middle && near < high ? near : middle);
    if (above.count == k) return above.mass;
    if (above.count > k)
      low = above.worst;
    else
      high = above.below;
  }
}

/* A winner that the filters leave out ranks below all that they keep, so the race goes on among
 * those above it. Each miss halves their mass on average. */
RT_PORTABLE uint64_t rt_race(const rt_scores *scores, rt_team team, const rt_tally *all) {
  const rt_row_rules *draw = &scores->draw;
  const float least_score =
      rt_score_of_rank(all->best) + draw->temperature * logarithm(draw->min_p);
  const uint64_t least = draw->min_p > 0 ? rt_floor_at(least_score) : 0;
  float nucleus = -1;
  for (uint64_t winner = all->winner; winner != all->best;) {
    const bool is_likely = winner > least;
    if (is_likely && !draw->top_k && draw->top_p == 1) return winner;
    const rt_tally above = rt_sweep(scores, team, is_likely ? winner : least);
    if (!above.count) break;
    if (is_likely && (!draw->top_k || above.count < draw->top_k)) {
      const float with_it = above.mass + rt_weight_of(winner, all->best, draw->temperature);
      if (draw->top_p == 1 || above.mass < draw->top_p * with_it) return winner;
      if (nucleus < 0) nucleus = draw->top_p * rt_mass_of_top_k(scores, team, all);
      if (above.mass < nucleus) return winner;
    }
    winner = above.winner;
  }
  return all->best;
}

RT_PORTABLE bool rt_is_sound(const rt_tally *all) {
  return all->count && !all->has_nan &&
         __builtin_fabsf(rt_score_of_rank(all->best)) < __builtin_huge_valf();
}

RT_PORTABLE void rt_report_logprobs(const rt_sampling *job, int64_t row, rt_team team,
                                    int32_t token) {
  const rt_scores scores = rt_view_of(job, row, true);
  rt_drawn *drawn = &job->drawn[row];
  float top = 0, total = 0;
  uint64_t rank = 0;
  for (int32_t i = 0; i < rt_max(job->draws[row].alternatives, 1); i++) {
    const rt_tally above = rt_sweep(&scores, team, i && rank ? rank - 1 : 0);
    rank = i ? above.below : above.best;
    if (team.member) continue;
    if (!i) {
      top = rt_score_of_rank(rank);
      total = logarithm(above.mass);
      drawn->is_sound &= rt_is_sound(&above);
      drawn->logprob =
          rt_load_float(job->logits, job->type, row * job->width + token) - top - total;
    }
    drawn->alternatives[i] = rt_token_of_rank(rank);
    drawn->logprobs[i] = rt_score_of_rank(rank) - top - total;
  }
}

RT_PORTABLE void rt_draw_row(const rt_sampling *job, int64_t row, rt_team team) {
  const rt_scores scores = rt_view_of(job, row, false);
  int32_t token = scores.draw.given;
  bool is_sound = true;
  if (token < 0) {
    const rt_tally all = rt_sweep(&scores, team, 0);
    is_sound = rt_is_sound(&all);
    token = rt_token_of_rank(is_sound && scores.races ? rt_race(&scores, team, &all) : all.best);
  }
  if (!team.member) {
    job->drawn[row].token = token;
    job->drawn[row].is_sound = is_sound;
  }
  if (is_sound && scores.draw.alternatives >= 0) rt_report_logprobs(job, row, team, token);
}

#endif
