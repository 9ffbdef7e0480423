/* QMoE's activations, as the constants that every back end evaluates. */
#ifndef RUNTIME_OPS_ACTIVATION_H
#define RUNTIME_OPS_ACTIVATION_H

#include <stdbool.h>

#include "base/error.h"
#include "tables/jobs.h"

rt_status rt_check_activation(rt_error *error, const rt_qmoe_args *args);
/* Inter is FC2's k. */
rt_activator rt_activator_of(const rt_qmoe_args *args, int32_t inter);

static inline bool rt_interleaves_up_rows(int32_t activation) {
  return activation == RT_ACTIVATION_SWIGLU_INTERLEAVED ||
         activation == RT_ACTIVATION_GEGLU_INTERLEAVED;
}

/* Whether FC1 has an up row for each gate row. */
static inline bool rt_fc1_holds_up_rows(const rt_qmoe_args *args) {
  return rt_interleaves_up_rows(args->activation) ||
         args->activation == RT_ACTIVATION_SWIGLU_HALVES ||
         args->activation == RT_ACTIVATION_GEGLU_HALVES;
}

#endif
