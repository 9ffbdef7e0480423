/* hip-run's command line. */
#ifndef HIP_RUN_OPTIONS_H
#define HIP_RUN_OPTIONS_H

#include <stdbool.h>

#include "onnx-to-hip/model.h"

/* The NAME=FILE arguments of -i, or those of -o. */
typedef struct assignments {
  const char **texts;
  int count;
} assignments;

typedef struct options {
  const char *model, *backend;
  const char *trace; /* NULL for none. */
  assignments inputs, outputs;
  int32_t repeat; /* 0 for no timing. */
  bool batch_invariant, profile;
  bool answered; /* --help or --version was printed, and nothing is left to do. */
} options;

/* Free the options after a failure too. */
bool parse_options(int argc, char **argv, options *parsed);
void free_options(options *parsed);

/* Sets files[i], which starts as NULL, to the file given for tensors[i]. */
bool match_assignments(const assignments *given, const char *role, const rt_tensor_info *tensors,
                       int32_t count, const char **files);

#endif
