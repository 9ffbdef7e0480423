/* The small random calls with which --doctor checks the kernels. */
#ifndef HIP_RUN_KERNEL_TRIALS_H
#define HIP_RUN_KERNEL_TRIALS_H

#include "synthetic.h"

enum { MOST_TENSORS = 8 };

/* One run on one device. The same seed gives each device the same inputs. */
typedef struct trial {
  rt_context *context;
  int32_t type;
  random_stream random;
  void *tensors[MOST_TENSORS], *output;
  int count;
  int64_t rows, width; /* Of the output. */
  layer moe;
} trial;

typedef struct work {
  rt_status (*enqueue)(trial *run, const struct work *what);
  int32_t type;
  int64_t rows, width;
  layer_spec spec;  /* Only for a layer. */
  bool takes_tiles; /* However few, as in a batch-invariant context. */
  bool is_transposed;
} work;

typedef struct named_work {
  const char *name;
  work what; /* Without its type. */
} named_work;

/* Between them they reach each family of kernels around QMoE. The last has no name. */
extern const named_work operator_trials[];

rt_status enqueue_layer(trial *run, const work *what);

#endif
