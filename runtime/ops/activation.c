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
  const int32_t kind = args->activation;
  const bool interleaves = kind == RT_ACTIVATION_SWIGLU_INTERLEAVED;
  rt_activator activator = {.smooth = kind != RT_ACTIVATION_RELU && kind != RT_ACTIVATION_IDENTITY,
                            .alpha = kind == RT_ACTIVATION_GELU ? (float)GELU_ALPHA : 1,
                            .cubic = kind == RT_ACTIVATION_GELU ? (float)GELU_CUBIC : 0,
                            .floor = kind == RT_ACTIVATION_RELU ? 0 : -INFINITY,
                            .limit = INFINITY,
                            .row_step = interleaves ? 2 : 1,
                            .up_offset = kind == RT_ACTIVATION_SWIGLU_HALVES ? inter : interleaves};
  if (!is_swiglu(args)) return activator;
  if (args->activation_alpha != 0) activator.alpha = args->activation_alpha;
  if (args->swiglu_limit != 0) activator.limit = args->swiglu_limit;
  activator.beta = args->activation_beta;
  return activator;
}
