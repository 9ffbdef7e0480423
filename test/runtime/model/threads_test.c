/* Tours on separate contexts at once, for ThreadSanitizer to watch. They share their programs.
 *
 *   threads-test BACKEND */
#include <pthread.h>

#include "assertions.h"
#include "tour.h"

enum { THREADS = 4, ROUNDS = 3 };

static pthread_barrier_t start;

static void *take_tours(void *argument) {
  tour *tours = argument;
  pthread_barrier_wait(&start);
  for (int round = 0; round < ROUNDS; round++)
    if (!take_tour(&tours[round])) return NULL;
  return tours;
}

int main(int argc, char **argv) {
  static tour tours[THREADS][ROUNDS], alone;
  pthread_t threads[THREADS];
  if (argc != 2 || !plan_tours("threads", argv[1])) return EXIT_FAILURE;
  pthread_barrier_init(&start, NULL, THREADS);
  for (int i = 0; i < THREADS; i++)
    if (pthread_create(&threads[i], NULL, take_tours, tours[i]) != 0) return EXIT_FAILURE;
  for (int i = 0; i < THREADS; i++) {
    void *finished = NULL;
    CHECK(pthread_join(threads[i], &finished) == 0 && finished != NULL);
  }
  /* Last, so that the threads also raced to load the back end. */
  CHECK(take_tour(&alone));
  for (int i = 0; i < THREADS; i++)
    for (int round = 0; round < ROUNDS; round++) CHECK(have_same_bits(&tours[i][round], &alone));
  return report_checks();
}
