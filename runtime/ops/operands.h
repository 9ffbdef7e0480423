/* What the operators of program_ops.h share: their entry, and the checks of their tensors. */
#ifndef RUNTIME_OPS_OPERANDS_H
#define RUNTIME_OPS_OPERANDS_H

#include "base/sized_struct.h"
#include "base/types.h"
#include "core/checks.h"
#include "core/observer.h"

/* Kernels count along one axis in 32 bits, and through a tensor in 64. */
#define RT_MAX_AXIS INT32_MAX
#define RT_MAX_ELEMENTS (INT64_C(1) << 40)

#define RT_COUNT(array) ((int32_t)(sizeof(array) / sizeof *(array)))

/* Defines rt_op_NAME, which hands its own copy of the arguments to enqueue_NAME. last_field ended
 * the struct in the release that introduced it. */
#define RT_DEFINE_OP(op, last_field)                                                               \
  rt_status rt_op_##op(rt_context *context, const rt_##op##_args *args) {                          \
    RT_TRY(rt_context_check(context));                                                             \
    rt_##op##_args own;                                                                            \
    RT_TRY(rt_read_sized(&context->error, "rt_" #op "_args", args,                                 \
                         RT_SIZE_THROUGH(rt_##op##_args, last_field), &own, sizeof own));          \
    const rt_status status =                                                                       \
        rt_end_call(context, enqueue_##op(context, &own), RT_CALL_##op, &own);                     \
    return rt_locate(&context->error, status, own.name);                                           \
  }

typedef struct rt_map_traits {
  const char *name;
  int32_t inputs;
  bool only_floats;
} rt_map_traits;
extern const rt_map_traits rt_map_functions[]; /* By rt_map_function. */

typedef struct rt_operand {
  const char *name;
  const void *data;
  int32_t type;
  int64_t count; /* From rt_elements. 0 if the operand is absent. */
} rt_operand;

/* The product of sizes that are not negative. Past RT_MAX_ELEMENTS it is only known to be so. */
int64_t rt_product(const int64_t *sizes, int32_t rank);
#define rt_elements(...)                                                                           \
  rt_product((const int64_t[]){__VA_ARGS__}, RT_COUNT(((const int64_t[]){__VA_ARGS__})))

static inline rt_operand rt_optional(const char *name, const void *data, int32_t type,
                                     int64_t count) {
  return (rt_operand){name, data, type, data ? count : 0};
}

/* Checks each operand's size and address. The first ones are outputs, which may overlap no other.
 */
rt_status rt_check_operands(rt_context *context, const rt_operand *operands, int32_t count,
                            int32_t output_count);

rt_status rt_check_axis(rt_error *error, const char *what, int64_t size);
rt_status rt_check_not_negative(rt_error *error, const char *what, float value);

#endif
