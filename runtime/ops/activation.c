#include "activation.h"

#include <inttypes.h>
#include <math.h>

#include "core/checks.h"

/* (1 + tanh(x)) / 2 is sigmoid(2 x), so GELU's slope is twice the usual sqrt(2 / pi). */
#define GELU_ALPHA 1.5957691216057308
#define GELU_CUBIC (0.044715 * GELU_ALPHA)

static bool is_swiglu(const rt_qmoe_args *args) {
  return args->activation <= RT_ACTIVATION_SWIGLU_FC3;
}

rt_status rt_check_activation(rt_error *error, const rt_qmoe_args *args) {
  RT_TRY(rt_check_range(error, "activation", args->activation, RT_ACTIVATION_SWIGLU_INTERLEAVED,
                        RT_ACTIVATION_GEGLU_HALVES));
  if (args->fc3 ? rt_fc1_holds_up_rows(args) : args->activation == RT_ACTIVATION_SWIGLU_FC3)
    return rt_fail(error, RT_INVALID_ARGUMENT, "fc3 is %s since activation is %" PRId32,
                   args->fc3 ? "set, expected NULL" : "NULL, expected the up rows",
                   args->activation);
  if (!is_swiglu(args)) return RT_OK;
  RT_TRY(rt_check_range(error, "swiglu_limit_after_activation", args->swiglu_limit_after_activation,
                        0, 1));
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
  const bool interleaves = rt_interleaves_up_rows(kind), squares = kind == RT_ACTIVATION_RELU2;
  const bool is_relu = kind == RT_ACTIVATION_RELU || squares;
  const bool is_gelu = kind == RT_ACTIVATION_GELU || kind >= RT_ACTIVATION_GEGLU_INTERLEAVED;
  const float limit = is_swiglu(args) && args->swiglu_limit != 0 ? args->swiglu_limit : INFINITY;
  rt_activator activator = {.smooth = !is_relu && kind != RT_ACTIVATION_IDENTITY,
                            .squares = squares,
                            .alpha = is_gelu ? (float)GELU_ALPHA : 1,
                            .cubic = is_gelu ? (float)GELU_CUBIC : 0,
                            .floor = is_relu ? 0 : -INFINITY,
                            .before = args->swiglu_limit_after_activation ? INFINITY : limit,
                            .after = args->swiglu_limit_after_activation ? limit : INFINITY,
                            .limit = limit,
                            .row_step = interleaves ? 2 : 1,
                            .up_offset = interleaves                  ? 1
                                         : rt_fc1_holds_up_rows(args) ? inter
                                                                      : 0};
  if (!is_swiglu(args)) return activator;
  if (args->activation_alpha != 0) activator.alpha = args->activation_alpha;
  activator.beta = args->activation_beta;
  return activator;
}
