/* Functions of one float, for the host and the kernels. A kernel has declared exponential,
 * logarithm and reciprocal by now. */
#ifndef RUNTIME_TABLES_FLOAT_FUNCTIONS_H
#define RUNTIME_TABLES_FLOAT_FUNCTIONS_H

#include "base/portable.h"

#ifndef RT_HAS_ELEMENTARY_FUNCTIONS
RT_PORTABLE float exponential(float value) { return __builtin_expf(value); }
RT_PORTABLE float logarithm(float value) { return __builtin_logf(value); }
RT_PORTABLE float reciprocal(float value) { return 1 / value; }
#endif

RT_PORTABLE float rt_sigmoid(float x) { return reciprocal(1 + exponential(-x)); }

/* Near 0 the usual form cancels, so there it is its series. */
RT_PORTABLE float rt_tanh(float x) {
  const float square = x * x;
  if (square < 0.04F)
    return x * (1 + square * (square * (2.F / 15 - square * (17.F / 315)) - 1.F / 3));
  return 1 - 2 * reciprocal(1 + exponential(2 * x));
}

/* log(1 + t) = 2 atanh(t / (2 + t)), whose series keeps the digits of a small t. */
RT_PORTABLE float rt_softplus(float x) {
  const float t = exponential(-__builtin_fabsf(x)), s = t * reciprocal(2 + t), square = s * s;
  float series = 0;
  for (int odd = 13; odd > 0; odd -= 2) series = series * square + 2.F / (float)odd;
  return (x > 0 ? x : 0) + s * series;
}

RT_PORTABLE float rt_gelu_by_tanh(float x) {
  return x * rt_sigmoid(x * (1.59576912F + 0.0713548163F * x * x));
}

/* The normal distribution's share below x. The polynomial is our fit of the logarithm of
 * erfc(z) * exp(z^2) / t, and keeps the tail within 1e-6 of itself. */
RT_PORTABLE float rt_normal_share(float x) {
  const float z = __builtin_fabsf(x) * 0.707106781F, t = reciprocal(1 + z / 2);
  const float terms[] = {0.00788918846F, 0.131497894F, -0.738668352F, 1.39058096F,
                         -1.06584135F,   0.248506988F, -0.178217169F, 0.0955574382F,
                         0.374185696F,   1.00002099F,  -1.26551222F};
  float fit = 0;
  for (unsigned i = 0; i < sizeof terms / sizeof *terms; i++) fit = fit * t + terms[i];
  const float tail = t / 2 * exponential(fit - z * z);
  return x < 0 ? tail : 1 - tail;
}

#endif
