/* How fast all cores together read host memory, which limits decoding with experts there. */
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "allocation.h"
#include "base/median.h"
#include "options.h"
#include "platform/host_clock.h"
#include "platform/pool.h"
#include "report.h"

/* Far more than any cache, in pieces that even out the threads. */
enum { PIECE_BYTES = 4 << 20, PIECES = 512, LINE = 64, BYTES_AHEAD = 2048, MOST_PLACES = 8 };

typedef struct reading {
  char *memory;
  int places; /* In so many at once, which some cores do faster. 0 writes. */
  atomic_int next;
} reading;

static void read_piece(const volatile char *piece, int places) {
  const size_t each = PIECE_BYTES / places;
  for (size_t at = 0; at < each; at += LINE)
    for (const volatile char *line = piece + at; line < piece + PIECE_BYTES; line += each) {
      __builtin_prefetch((const char *)line + BYTES_AHEAD, 0, 2);
      (void)*line;
    }
}

static void take_pieces(void *argument, int32_t seat) {
  (void)seat;
  reading *job = argument;
  for (int piece; (piece = job->next++) < PIECES;) {
    char *own = job->memory + (size_t)piece * PIECE_BYTES;
    if (job->places)
      read_piece(own, job->places);
    else
      memset(own, piece, PIECE_BYTES);
  }
}

bool bench_host_bandwidth(const options *chosen) {
  const size_t bytes = (size_t)PIECES * PIECE_BYTES;
  const int32_t threads = rt_usable_cores();
  rt_error error;
  rt_pool *pool = NULL;
  if (rt_pool_create(threads, &error, &pool) != RT_OK) return FAIL("%s", error.message);
  char *memory = allocate(bytes + BYTES_AHEAD);
  rt_pool_run(pool, threads, take_pieces, &(reading){memory, 0, 0});
  double best = 0;
  double *rates = allocate((size_t)chosen->repeats * sizeof *rates);
  for (int places = 1; places <= MOST_PLACES; places *= 2) {
    for (int32_t run = 0; run < chosen->repeats; run++) {
      const int64_t start = rt_host_nanoseconds();
      rt_pool_run(pool, threads, take_pieces, &(reading){memory, places, 0});
      rates[run] = (double)bytes / rt_microseconds_since(start) / 1e3;
    }
    best = fmax(best, rt_median(rates, chosen->repeats));
  }
  free(rates);
  rt_pool_destroy(pool);
  free(memory);
  printf(chosen->csv ? "threads,gb_per_s\n%d,%.1f\n" : "%d threads read %.1f GB/s\n", threads,
         best);
  return true;
}
