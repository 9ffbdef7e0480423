/* Every call works on the context's GPU, and leaves the caller's one current. The stand-in for HIP
 * starts on device 1, and fails any work that is not on device 0. */
#include <dlfcn.h>

#include "assertions.h"
#include "tour.h"

int main(void) {
  static tour taken;
  const char *path = getenv("ONNX_TO_HIP_HIP_LIBRARY");
  void *hip = path ? dlopen(path, RTLD_NOW) : NULL;
  if (!hip || !plan_tours("current-device", "amd-hollow")) return EXIT_FAILURE;
  int (*get_device)(int *) = NULL;
  *(void **)&get_device = dlsym(hip, "hipGetDevice");
  int current = 0;
  for (int step = 0; step < TOUR_STEPS; step++) {
    CHECK(take_step(&taken, step) == RT_OK);
    CHECK(get_device(&current) == 0 && current == 1);
  }
  end_tour(&taken);
  CHECK(get_device(&current) == 0 && current == 1);
  return report_checks();
}
