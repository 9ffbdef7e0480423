/* What a constant's rt_program_load asks for, wherever its bytes come from. */
#ifndef RUNTIME_MODEL_LOAD_H
#define RUNTIME_MODEL_LOAD_H

#include "base/error.h"
#include "onnx-to-hip/program.h"

/* A constant is a row of equal parts, each of which can be loaded without the others. */
typedef struct rt_load_plan {
  int64_t parts;
  int64_t stored_bytes, device_bytes; /* Of one part. */
  /* Writes one part's device bytes. NULL if they are the stored ones. */
  void (*rearrange)(const rt_program_load *load, const uint8_t *from, uint8_t *to);
  /* Checks one part's stored bytes. May be NULL. */
  rt_status (*check)(rt_error *error, const rt_program_load *load, const uint8_t *stored);
} rt_load_plan;

/* Fails for an unknown kind of load, and for one that does not fit the constant's size. */
rt_status rt_plan_load(rt_error *error, const rt_program_constant *constant, rt_load_plan *plan);

#endif
