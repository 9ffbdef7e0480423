/* A small program, and a CPU context whose device calls are counted and can be made to fail. */
#ifndef TEST_RUNTIME_MODEL_RIG_H
#define TEST_RUNTIME_MODEL_RIG_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#include "onnx-to-hip/program.h"

enum { WIDTH = 4, MOST_ROWS = 8, REFUSED_ROWS = 7, CONSTANT_BYTES = 6, DATA_FILE_BYTES = 5003 };

/* Input x is uint8 [?, WIDTH]. Output "copy" is x, by way of a slot; x may not have REFUSED_ROWS.
 * Output "constants" is an embedded "abc", then a "def" that ends the data file. */
extern const rt_program rig_program;

typedef struct rig_counts {
  int allocations, live_allocations, synchronizations, dry_passes;
  size_t bytes;           /* Of all allocations so far. */
  int failing_allocation; /* The value of allocations at which one fails, or 0. */
  bool capturing;
} rig_counts;

extern rig_counts counts;
extern char data_file_path[PATH_MAX + 32];

rt_context *open_counted_context(void);
/* The file is cut to this size, or grown to it. */
bool write_data_file(long bytes);

#endif
