/* hip-run's command line. */
#ifndef HIP_RUN_OPTIONS_H
#define HIP_RUN_OPTIONS_H

#include <stdbool.h>

#include "onnx-to-hip/model.h"

typedef struct options {
  const char *model;
  rt_context_options device;
  const char *trace; /* NULL for none. */
  int32_t repeat;    /* 0 for no timing. */
  bool profile, doctor;
} options;

options parse_options(int argc, char **argv);

/* Sets files[i], which starts as NULL, to the file that --input or --output gives tensors[i]. */
bool match_assignments(const char *option, const rt_tensor_info *tensors, int32_t count,
                       const char **files);

#endif
