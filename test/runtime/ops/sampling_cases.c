/* Drawing tokens, against a reference that sorts. Only an engine makes these jobs, so here they go
 * straight to the back end. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/context.h"
#include "op_trials.h"

static const rt_row_rules greedy = {.top_p = 1, .given = -1, .alternatives = -1};

static void *copy_to_device(const void *data, size_t bytes) {
  tensor *raw = blank(I64, (int64_t)bytes / 8 + 1);
  memcpy(host_data(raw), data, bytes);
  return (void *)on_device(raw);
}

static const rt_drawn *draw(tensor *logits, int32_t type, const rt_row_rules *rules, int32_t rows,
                            int32_t width) {
  const int64_t tallies = 2 * (int64_t)rows * rt_tally_count(width);
  tensor *drawn = blank(I64, rows * (int64_t)sizeof(rt_drawn) / 8 + 1);
  const rt_sampling job = {on_device(logits),
                           copy_to_device(rules, (size_t)rows * sizeof *rules),
                           as_output(drawn),
                           as_output(blank(I64, tallies * (int64_t)sizeof(rt_tally) / 8)),
                           type,
                           rows,
                           width,
                           2};
  const rt_status status =
      context->backend->tally(context->device, &(rt_tally_job){tallies, NULL, job});
  finish(status == RT_OK ? context->backend->draw(context->device, &job) : status, NULL);
  return host_data(drawn);
}

enum { AT_THE_END, TIED, AMONG_NANS, ONLY_NANS, NAN_THEN_LOWEST, NEGATIVE, BOTH_ZEROS, BEST_ROWS };

static double best_candidate(int kind, int64_t column, int64_t width, double random) {
  const int64_t winner = width * 2 / 3;
  const double values[] = {[AT_THE_END] = column == width - 1 ? 50 : random,
                           [TIED] = column >= winner && column % 3 != 1 ? INFINITY : random,
                           [AMONG_NANS] = column % 2 ? random : copysign(NAN, random),
                           [ONLY_NANS] = NAN,
                           [NAN_THEN_LOWEST] = column < winner ? NAN : -INFINITY,
                           [NEGATIVE] = -1 - fabs(random),
                           [BOTH_ZEROS] = column < winner    ? -1
                                          : column == winner ? -0.0
                                                             : 0.0};
  return values[kind];
}

static void test_best(int32_t width, int32_t type) {
  if (!begin_case(false, "draw, the best of %d, %s", width, rt_type_name(type))) return;
  tensor *values = noise(type, (int64_t)BEST_ROWS * width, 1);
  rt_row_rules rules[BEST_ROWS];
  for (int64_t i = 0; i < (int64_t)BEST_ROWS * width; i++) {
    set(values, i, best_candidate((int)(i / width), i % width, width, get(values, i)));
    rules[i / width] = greedy;
  }
  const rt_drawn *drawn = draw(values, type, rules, BEST_ROWS, width);
  for (int64_t row = 0; row < BEST_ROWS; row++) {
    int32_t best = -1;
    bool has_nan = false;
    for (int32_t i = 0; i < width; i++) {
      const double value = get(values, row * width + i);
      has_nan |= isnan(value);
      if (!isnan(value) && (best < 0 || value > get(values, row * width + best))) best = i;
    }
    expect(drawn[row].token == best, "row %d gives %d, expected %d", (int)row, drawn[row].token,
           best);
    expect(drawn[row].is_sound == (!has_nan && isfinite(get(values, row * width + best))),
           "row %d is judged wrongly", (int)row);
  }
  end_case();
}

typedef struct sampling_case {
  const char *name;
  float temperature;
  int32_t top_k;
  float top_p, min_p;
  bool adjusts, masks, ties;
} sampling_case;

static const sampling_case sampling_cases[] = {
    {"plain", 1, 0, 1},
    {"hot", 3, 0, 1},
    {"top-k", 1.5F, 7, 1},
    {"top-p", 1, 0, 0.6F},
    {"min-p", 2, 0, 1, 0.2F},
    {"top-p within top-k", 2, 20, 0.7F},
    {"ties at every limit", 2, 13, 0.8F, .ties = true},
    {"more top-k than tokens", 1, 5000, 0.9F},
    {"everything", 0.7F, 30, 0.95F, 0.02F, true, true},
    {"nearly greedy", 1e-20F, 0, 0.5F, 1, true},
};

typedef struct candidate {
  double score, share;
  int32_t token;
} candidate;

static int by_rank(const void *a, const void *b) {
  const candidate *left = a, *right = b;
  if (left->score == right->score) return left->token - right->token;
  return left->score > right->score ? -1 : 1;
}

/* Sorts them, and gives each its share among those that transformers' filters keep. */
static void filter(const sampling_case *test, candidate *all, int32_t count) {
  qsort(all, (size_t)count, sizeof *all, by_rank);
  double in_top_k = 0, before = 0, kept = 0;
  for (int32_t i = 0; i < count; i++)
    in_top_k += all[i].share = test->top_k && i >= test->top_k
                                   ? 0
                                   : exp((all[i].score - all[0].score) / test->temperature);
  for (int32_t i = 0; i < count; i++) {
    const double weight = all[i].share;
    if ((test->top_p < 1 && before >= test->top_p * in_top_k) || weight < test->min_p)
      all[i].share = 0;
    before += weight;
    kept += all[i].share;
  }
  for (int32_t i = 0; i < count; i++) all[i].share /= kept;
}

/* The drawn ranks follow the shares, by Kolmogorov's test at a level of 1e-4. */
static void expect_distribution(const candidate *all, int32_t count, const rt_drawn *drawn,
                                int32_t rows) {
  double found = 0, expected = 0;
  for (int32_t i = 0; i < count; i++) {
    int32_t hits = 0;
    for (int32_t row = 0; row < rows; row++) hits += drawn[row].token == all[i].token;
    expect(!hits || all[i].share > 0, "token %d, of rank %d, is drawn", all[i].token, i);
    found += (double)hits / rows;
    expected += all[i].share;
    expect(fabs(found - expected) < 2.23 / sqrt(rows), "the first %d ranks get %.3f, expected %.3f",
           i + 1, found, expected);
  }
}

/* Each row's token has the best noisy score among those kept. */
static void expect_winners(const candidate *all, int32_t count, const rt_row_rules *rules,
                           const rt_drawn *drawn, int32_t rows) {
  for (int32_t row = 0; row < rows; row++) {
    double best = -INFINITY, own = -INFINITY;
    for (int32_t i = 0; i < count && all[i].share > 0; i++) {
      const double noisy = (all[i].score - all[0].score) / rules[row].temperature +
                           rt_gumbel(rules[row].noise, all[i].token);
      best = fmax(best, noisy);
      if (all[i].token == drawn[row].token) own = noisy;
    }
    expect(drawn[row].is_sound && own > best - 1e-4, "row %d gives %d, which loses by %g", row,
           drawn[row].token, best - own);
  }
}

static void test_sampling(const sampling_case *test, int32_t rows, int32_t width, int32_t type) {
  enum { ADJUSTED = 9 };
  if (!begin_case(false, "draw, %s, %d rows of %d, %s", test->name, rows, width,
                  rt_type_name(type)))
    return;
  tensor *logits = noise(type, (int64_t)rows * width, 2);
  for (int64_t i = 0; i < (int64_t)rows * width; i++)
    set(logits, i,
        i % width == 2 ? -INFINITY
        : test->ties   ? round(get(logits, i % width))
                       : get(logits, i % width));
  candidate *all = (candidate *)doubles(3 * (int64_t)width);
  uint32_t *mask = (uint32_t *)doubles(rt_tally_count(width));
  rt_adjustment adjustments[ADJUSTED];
  for (int32_t i = 0; i < width; i++) {
    const bool is_allowed = !test->masks || (i % 3 && i / 32 != 1);
    mask[i / 32] |= (uint32_t)is_allowed << i % 32;
    all[i] = (candidate){is_allowed ? get(logits, i) : -INFINITY, 0, i};
  }
  for (int32_t i = 0; i < ADJUSTED; i++) {
    const rt_adjustment by = adjustments[i] =
        (rt_adjustment){i * (width - 1) / (ADJUSTED - 1), 1.5F, (float)i - 2};
    double *score = &all[by.token].score;
    if (test->adjusts) *score = (*score < 0 ? *score * by.penalty : *score / by.penalty) + by.shift;
  }
  const rt_row_rules shared = {
      0,
      test->masks ? copy_to_device(mask, (size_t)rt_tally_count(width) * sizeof *mask) : NULL,
      copy_to_device(adjustments, sizeof adjustments),
      test->adjusts ? ADJUSTED : 0,
      test->temperature,
      test->top_p,
      test->min_p,
      test->top_k,
      -1,
      -1};
  rt_row_rules *rules = (rt_row_rules *)doubles(rows * (int64_t)sizeof *rules / 8);
  for (int32_t row = 0; row < rows; row++) {
    rules[row] = shared;
    rules[row].noise = rt_mix_bits((uint64_t)row + 1);
  }
  const rt_drawn *drawn = draw(logits, type, rules, rows, width);
  filter(test, all, width);
  expect_winners(all, width, rules, drawn, rows);
  expect_distribution(all, width, drawn, rows);
  end_case();
}

static void test_logprobs(int32_t width, int32_t type) {
  enum { ROWS = 3 };
  if (!begin_case(false, "draw, log-probabilities of %d, %s", width, rt_type_name(type))) return;
  tensor *logits = noise(type, (int64_t)ROWS * width, 3);
  const rt_adjustment bias = {1, 1, 100};
  rt_row_rules rules[ROWS] = {greedy, greedy, greedy};
  rules[0].alternatives = RT_MAX_ALTERNATIVES;
  rules[1] = (rt_row_rules){
      7, NULL, copy_to_device(&bias, sizeof bias), 1, 0.5F, 1, .given = -1, .alternatives = 2};
  rules[2].given = width - 1;
  rules[2].alternatives = 0;
  const rt_drawn *drawn = draw(logits, type, rules, ROWS, width);
  expect(drawn[1].token == 1 && drawn[2].token == width - 1,
         "the biased or the given token is not taken");
  candidate *all = (candidate *)doubles(3 * (int64_t)width);
  for (int64_t row = 0; row < ROWS; row++) {
    for (int32_t i = 0; i < width; i++) all[i] = (candidate){get(logits, row * width + i), 0, i};
    filter(&sampling_cases[0], all, width);
    for (int32_t i = 0; i < rt_max(width, rules[row].alternatives); i++) {
      const bool is_listed = i < rules[row].alternatives;
      expect(!is_listed || drawn[row].alternatives[i] == (i < width ? all[i].token : -1),
             "alternative %d is wrong", i);
      if (i >= width) continue;
      const double logprob = log(all[i].share);
      expect(!is_listed || fabs(drawn[row].logprobs[i] - logprob) < 1e-5, "alternative %d is off",
             i);
      expect(all[i].token != drawn[row].token || fabs(drawn[row].logprob - logprob) < 1e-5,
             "row %d is off", (int)row);
    }
  }
  end_case();
}

void test_draws(void) {
  static const int32_t widths[] = {1, 7, 256, 1001, 40968};
  const int32_t many_rows = context->device->family ? 40 : 4000;
  for (int t = 0; t < FLOAT_TYPES; t++) {
    const int32_t type = value_types[t];
    for (int i = 0; i < COUNT(widths); i++) test_best(widths[i], type);
    test_logprobs(t ? 5 : 2100, type);
    for (int i = t; i < COUNT(sampling_cases); i += FLOAT_TYPES) {
      test_sampling(&sampling_cases[i], many_rows, 101, type);
      test_sampling(&sampling_cases[i], 3, 2100, type);
    }
  }
}
