/* Makes each allocation and each thread of a tour fail in turn, on the host and on the device.
 *
 *   allocation-test BACKEND */
#include <dirent.h>
#include <limits.h>

#include "assertions.h"
#include "failing_allocator.h"
#include "tour.h"

static tour undisturbed;

static int count_open_files(void) {
  DIR *folder = opendir("/proc/self/fd");
  if (!folder) abort();
  int count = 0;
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

static bool step_succeeds(tour *t, int step) {
  const long before = failed_allocations();
  const rt_status status = take_step(t, step);
  context = t->context;
  if (status == RT_OK) return true;
  const char *message = rt_context_error(context);
  CHECK(status == RT_OUT_OF_MEMORY && failed_allocations() > before);
  CHECK(strstr(message, "memory") || strstr(message, "no room") || strstr(message, "threads"));
  return false;
}

/* Returns the step that failed, or TOUR_STEPS. */
static int test_recovery(long failing) {
  tour t = {0};
  int failed_step = TOUR_STEPS;
  fail_allocations(failing, failing);
  for (int step = 0; step < TOUR_STEPS; step++) {
    if (step_succeeds(&t, step)) continue;
    failed_step = step;
    if (!step_succeeds(&t, step)) exit(EXIT_FAILURE);
  }
  end_tour(&t);
  context = NULL;
  CHECK(stop_failing() == 0);
  CHECK(have_same_bits(&t, &undisturbed));
  return failed_step;
}

/* Memory stays out, so cleaning up has to do without. */
static void test_giving_up(long first_failing) {
  tour t = {0};
  fail_allocations(first_failing, LONG_MAX);
  for (int step = 0; step < TOUR_STEPS && step_succeeds(&t, step);) step++;
  end_tour(&t);
  context = NULL;
  CHECK(stop_failing() == 0);
}

int main(int argc, char **argv) {
  if (argc != 2 || !plan_tours("allocation", argv[1]) || !take_tour(&undisturbed))
    return EXIT_FAILURE;
  const int open_files = count_open_files();
  int failed_steps[TOUR_STEPS + 1] = {0};
  long failing = 0;
  do {
    failed_steps[test_recovery(++failing)]++;
    test_giving_up(failing);
  } while (failed_allocations());
  printf("%ld allocations\n", failing - 1);
  /* All but the steps of one token allocate, so the injection must have reached them. */
  for (int step = 0; step < TOUR_STEPS; step++) CHECK(failed_steps[step] || step == 7 || step == 9);
  CHECK(count_open_files() == open_files);
  return report_checks();
}
