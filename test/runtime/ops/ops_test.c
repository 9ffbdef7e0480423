/* Runs the operators around QMoE on one back end, against float64 references.
 *
 *   ops_test BACKEND [WORDS]
 *
 * WORDS selects the cases whose title contains them, and prints each. A title starts with
 * attention, gather, map, fill, norm, sum, softmax, dense or best. */
#include "op_trials.h"

static void test_all(void) {
  test_maps();
  test_reductions();
  test_gathers();
  test_attention();
}

int main(int argc, char **argv) { return argc < 2 ? 1 : run_cases(argv[1], argv[2], test_all); }
