#include "activation.h"

#include <inttypes.h>
#include <math.h>

#include "core/checks.h"

/* (1 + tanh(x)) / 2 is sigmoid(2 x), so GELU's slope is twice the usual sqrt(2 / pi). */
#define GELU_ALPHA 1.5957691216057308
#define GELU_CUBIC (0.044715 * GELU_ALPHA)

static bool is_swiglu(const rt_qmoe_args *args) {
  return rt_fc1_holds_up_rows(args) || args->activation == RT_ACTIVATION_SWIGLU_FC3;
}

rt_status rt_check_activation(rt_error *error, const rt_qmoe_args *args) {
  RT_TRY(rt_check_range(error, "activation", args->activation, RT_ACTIVATION_SWIGLU_INTERLEAVED,
                        RT_ACTIVATION_IDENTITY));
  if (!is_swiglu(args)) return RT_OK;
  if (rt_fc1_holds_up_rows(args) == (args->fc3 != NULL))
    return rt_fail(error, RT_INVALID_ARGUMENT, "fc3 is %s since activation is %" PRId32,
                   args->fc3 ? "set, expected NULL" : "NULL, expected the up rows",
                   args->activation);
  if (!isfinite(args->activation_alpha) || !isfinite(args->activation_beta))
    return rt_fail(error, RT_INVALID_ARGUMENT,
                   "activation_alpha and activation_beta are %g and %g, expected finite numbers",
                   args->activation_alpha, args->activation_beta);
  if (!(args->swiglu_limit >= 0))
    return rt_fail(error, RT_INVALID_ARGUMENT, "swiglu_limit is %g, expected 0 or more",
                   args->swiglu_limit);
  return RT_OK;
}

rt_activator rt_activator_of(const rt_qmoe_args *args, int32_t inter) {
  rt_activator activator = {.floor = -INFINITY, .limit = INFINITY, .row_step = 1};
  if (is_swiglu(args)) {
    activator.smooth = true;
    activator.alpha = args->activation_alpha == 0 ? 1 : args->activation_alpha;
    activator.beta = args->activation_beta;
    if (args->swiglu_limit != 0) activator.limit = args->swiglu_limit;
  }
  switch (args->activation) {
  case RT_ACTIVATION_SWIGLU_INTERLEAVED:
    activator.row_step = 2;
    activator.up_offset = 1;
    break;
  case RT_ACTIVATION_SWIGLU_HALVES:
    activator.up_offset = inter;
    break;
  case RT_ACTIVATION_RELU:
    activator.floor = 0;
    break;
  case RT_ACTIVATION_GELU:
    activator.smooth = true;
    activator.alpha = (float)GELU_ALPHA;
    activator.cubic = (float)GELU_CUBIC;
    break;
  case RT_ACTIVATION_SILU:
    activator.smooth = true;
    activator.alpha = 1;
    break;
  default:
    break;
  }
  return activator;
}
