/* Rotary embeddings outside of an attention. */
#include "op_trials.h"

enum { BATCH = 2, LENGTH = 3, HEADS = 5, TOKENS = BATCH * LENGTH, TABLE_ROWS = 9, FIRST = 4 };

typedef struct rotary_case {
  const char *name;
  int64_t head_size, width;
  int64_t streams;       /* -1 for no positions. */
  const char *stream_of; /* A digit for each pair, if there are several. */
  int64_t second_pairs, third_pairs;
  bool streams_alternate, interleaved, heads_come_first;
  int64_t bad_position; /* If not 0, the first position is this. */
  const char *fault;
} rotary_case;

static const rotary_case rotary_cases[] = {
    {"a row for each token", 16, 16, -1},
    {"from a first position", 13, 6, 0, .interleaved = true},
    {"positions", 24, 8, 1, .heads_come_first = true},
    {"streams in sections", 16, 14, 3, "0011122", 3, 2},
    {"two streams", 8, 8, 2, "0001", 1, .interleaved = true},
    {"streams in turn", 24, 22, 3, "01201201000", 3, 2, .streams_alternate = true},
    {"past the tables", 2, 2, 1, .bad_position = 9,
     .fault = "node: a token is at position 9, but the rotary caches have 9 positions"},
    {"before the tables", 2, 2, 1, .bad_position = -1,
     .fault = "node: a token is at position -1, but the rotary caches have 9 positions"},
    {"last token past the tables", 2, 2, 0, .bad_position = 7,
     .fault = "node: a token is at position 9, but the rotary caches have 9 positions"},
};

static int64_t row_of(const rotary_case *test, const tensor *positions, int64_t token,
                      int64_t pair) {
  if (test->streams <= 0) return positions ? FIRST + token % LENGTH : token;
  const int stream = test->stream_of ? test->stream_of[pair] - '0' : 0;
  return (int64_t)get(positions, stream * TOKENS + token);
}

static tensor *make_positions(const rotary_case *test) {
  if (test->streams < 0) return NULL;
  const int64_t count = test->streams ? test->streams * TOKENS : 1;
  tensor *positions = blank(I64, count);
  for (int64_t i = 0; i < count; i++) set(positions, i, (double)((FIRST + i * 5) % TABLE_ROWS));
  if (test->bad_position) set(positions, 0, (double)test->bad_position);
  return positions;
}

static void test_turn(const rotary_case *test, int32_t type) {
  if (!begin_case(false, "rotary, %s, %s", test->name, rt_type_name(type))) return;
  const int64_t size = test->head_size, pairs = test->width / 2, count = TOKENS * HEADS * size;
  tensor *input = noise(type, count, 1), *output = blank(type, count),
         *positions = make_positions(test);
  tensor *cosines = noise(type, TABLE_ROWS * pairs, 0.5),
         *sines = noise(type, TABLE_ROWS * pairs, 0.5);
  const rt_rotary_args args = {sizeof args,
                               type,
                               "node",
                               BATCH,
                               LENGTH,
                               HEADS,
                               size,
                               test->width,
                               TABLE_ROWS,
                               on_device(input),
                               on_device(cosines),
                               on_device(sines),
                               as_output(output),
                               on_device(positions),
                               rt_max(test->streams, 0),
                               test->second_pairs,
                               test->third_pairs,
                               test->streams_alternate,
                               test->interleaved,
                               test->heads_come_first};
  finish(rt_op_rotary(context, &args), test->fault);
  double *expected = doubles(count);
  for (int64_t i = 0; i < count; i++) expected[i] = get(input, i);
  for (int64_t i = 0; !test->fault && i < TOKENS * HEADS * pairs; i++) {
    const int64_t head = i / pairs, pair = i % pairs;
    const int64_t token =
        test->heads_come_first ? head / (HEADS * LENGTH) * LENGTH + head % LENGTH : head / HEADS;
    const int64_t angle = row_of(test, positions, token, pair) * pairs + pair;
    const int64_t x = head * size + (test->interleaved ? 2 * pair : pair),
                  y = x + (test->interleaved ? 1 : pairs);
    expected[x] = get(input, x) * get(cosines, angle) - get(input, y) * get(sines, angle);
    expected[y] = get(input, x) * get(sines, angle) + get(input, y) * get(cosines, angle);
  }
  if (!test->fault) expect_close("output", output, expected, 1e-6);
  end_case();
}

void test_rotary(void) {
  for (int type = 0; type < FLOAT_TYPES; type++)
    for (int i = 0; i < COUNT(rotary_cases); i++) test_turn(&rotary_cases[i], value_types[type]);
}
