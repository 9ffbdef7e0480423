/* The promises of decoder.h for models with recurrent states, beside a KV cache and without one.
 *
 *   states-test BACKEND */
#include "chats.h"

enum { STATE_BYTES = sizeof(float) * (4 * TOY_HEAD * (TOY_TAPS - 1) + TOY_HEAD * TOY_VOCABULARY) };

static void test_one_sequence(chat *c) {
  CHECK(open_chat(c, 1, 30) == RT_OK);
  CHECK(c->info->cache_bytes ==
        2 * STATE_BYTES + sizeof(float) * program.cache_count * 30 * TOY_HEAD);
  CHECK(APPENDS(c, 12) && APPENDS(c, 1) && APPENDS(c, 1) && APPENDS(c, 1) && APPENDS(c, 1));
  /* A longer step takes one turn, so each graph then follows a step that it did not before. */
  CHECK(APPENDS(c, 1) && APPENDS(c, 2) && APPENDS(c, 1) && APPENDS(c, 1) && APPENDS(c, 9));
}

static void test_rewind(chat *c) {
  CHECK(open_chat(c, 2, 30) == RT_OK && APPENDS(c, 5, 5) && APPENDS(c, 1, 1) && APPENDS(c, 1, 1));
  CHECK(rt_decoder_rewind(c->decoder, 1, 6) == RT_OK && APPENDS(c, 1, 1));
  CHECK(rt_decoder_rewind(c->decoder, 1, 7) == RT_OK && APPENDS(c, 1, 1));
  for (int64_t turn = 0; turn < 4; turn++) {
    CHECK(rt_decoder_rewind(c->decoder, (int32_t)turn % 2, 0) == RT_OK);
    CHECK(APPENDS(c, 1, 1 + turn / 2) && APPENDS(c, 1, 1) && APPENDS(c, 1, 1));
  }
}

static void test_ragged_batch(chat *c) {
  CHECK(open_chat(c, 3, 24) == RT_OK);
  CHECK(APPENDS(c, 15, 1, 4) && APPENDS(c, 1, 1, 1) && APPENDS(c, 1, 1, 1) && APPENDS(c, 2, 1, 2));
  CHECK(APPENDS(c, 1, 1, 1) && APPENDS(c, 3, 3, 3));
  CHECK(APPENDS(c, 1, 16, 9));
}

/* The toy has no embedding for a position of TOY_POSITIONS. */
static bool runs_out_of_positions(chat *c, int64_t first_count, int64_t second_count) {
  const int64_t before[] = {c->info->lengths[0], c->info->lengths[1]};
  return !APPENDS(c, first_count, second_count) &&
         strstr(rt_context_error(context), "embed: an index is 800") &&
         c->info->lengths[0] == before[0] && c->info->lengths[1] == before[1];
}

static void test_failed_steps(chat *c) {
  CHECK(open_chat(c, 2, LONGEST) == RT_OK && APPENDS(c, TOY_POSITIONS - 6, 3));
  CHECK(runs_out_of_positions(c, 7, 3) && APPENDS(c, 1, 1));
  CHECK(runs_out_of_positions(c, 6, 6) && APPENDS(c, 3, 2) && APPENDS(c, 1, 1) && APPENDS(c, 1, 1));
  CHECK(runs_out_of_positions(c, 1, 1) && runs_out_of_positions(c, 1, 1));
  CHECK(rt_decoder_rewind(c->decoder, 0, 0) == RT_OK && APPENDS(c, 1, 1));
}

static void test_growth_after_recording(chat *c) {
  static chat other;
  CHECK(open_chat(c, 1, 100) == RT_OK && APPENDS(c, 1) && APPENDS(c, 1) && APPENDS(c, 1));
  CHECK(open_chat(&other, 2, 50) == RT_OK && APPENDS(&other, 1, 1) && APPENDS(c, 1));
  CHECK(APPENDS(&other, 30, 30) && APPENDS(c, 1) && APPENDS(&other, 1, 1) && APPENDS(c, 1));
  rt_decoder_destroy(other.decoder);
  CHECK(APPENDS(c, 1) && APPENDS(c, 1));
}

static void test_cost_of_a_steady_step(chat *c) {
  CHECK(open_chat(c, 1, 100) == RT_OK && APPENDS(c, 9) && APPENDS(c, 1) && APPENDS(c, 1));
  const rig_counts before = counts;
  const graph_counts graphs_before = graphs;
  const int64_t passes = toy_passes;
  for (int i = 0; i < 4; i++) CHECK(step_once(c, 3) == RT_OK);
  CHECK(toy_passes == passes && counts.allocations == before.allocations);
  CHECK(counts.synchronizations == before.synchronizations + 4);
  CHECK(graphs.live_graphs == 2 && graphs.replays == graphs_before.replays + 4);
  /* No state is copied: only the rules, the id, its positions, the mask, the token and the faults.
   */
  CHECK(graphs.copies == graphs_before.copies + 4 * 6);
}

static void test_replay_failing(chat *c) {
  CHECK(open_chat(c, 1, 20) == RT_OK && APPENDS(c, 5) && APPENDS(c, 1) && APPENDS(c, 1));
  graphs.replay_fails = true;
  CHECK(APPENDS(c, 1) && graphs.live_graphs == 0 && APPENDS(c, 1));
  graphs.replay_fails = false;
}

static void run_tests(bool is_counted) {
  for (int attends = 0; attends < 2; attends++) {
    program = toy_recurrent_decoder(attends);
    run_test(test_one_sequence);
    run_test(test_rewind);
    run_test(test_ragged_batch);
    run_test(test_failed_steps);
    run_test(test_growth_after_recording);
    if (!is_counted) continue;
    run_test(test_cost_of_a_steady_step);
    run_test(test_replay_failing);
    run_test(test_each_allocation_failing);
  }
}

int main(int argc, char **argv) { return run_chats(argc, argv, run_tests); }
