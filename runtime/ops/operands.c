#include "operands.h"

#include <inttypes.h>
#include <math.h>

int64_t rt_product(const int64_t *sizes, int32_t rank) {
  int64_t product = 1;
  for (int32_t i = 0; i < rank; i++)
    if (__builtin_mul_overflow(product, sizes[i], &product) || product > RT_MAX_ELEMENTS)
      product = RT_MAX_ELEMENTS + 1;
  return product;
}

static rt_span span_of(const rt_operand *operand) {
  return rt_array_span(operand->data, operand->type, operand->count);
}

rt_status rt_check_operands(rt_context *context, const rt_operand *operands, int32_t count,
                            int32_t output_count) {
  rt_error *error = &context->error;
  context->operand_bytes = 0;
  for (int32_t i = 0; i < count; i++) {
    const rt_operand *operand = &operands[i];
    if (operand->count > RT_MAX_ELEMENTS)
      return rt_fail(error, RT_UNSUPPORTED, "%s has more than the limit of %" PRId64 " elements",
                     operand->name, RT_MAX_ELEMENTS);
    RT_TRY(rt_check_pointer(error, operand->name, span_of(operand), rt_type_size(operand->type)));
    if (operands->count) context->operand_bytes += rt_bytes_of(operand->type, operand->count);
    /* In a dry run, all have the same address. */
    for (int32_t j = 0; j < i && j < output_count && !context->dry_run; j++)
      if (rt_overlap(span_of(&operands[j]), span_of(operand)))
        return rt_fail(error, RT_INVALID_ARGUMENT, "%s overlaps %s", operands[j].name,
                       operand->name);
  }
  return RT_OK;
}

rt_status rt_check_axis(rt_error *error, const char *what, int64_t size) {
  return rt_check_range(error, what, size, 0, RT_MAX_AXIS);
}

rt_status rt_check_not_negative(rt_error *error, const char *what, float value) {
  if (value >= 0 && isfinite(value)) return RT_OK;
  return rt_fail(error, RT_INVALID_ARGUMENT, "%s is %g, expected a finite number from 0", what,
                 value);
}

rt_status rt_check_sizes(rt_error *error, const char *what, const int64_t *sizes, int64_t rank) {
  RT_TRY(rt_check_range(error, "rank", rank, 0, RT_MAX_RANK));
  if (rank && !sizes) return rt_fail(error, RT_INVALID_ARGUMENT, "there is no array for %s", what);
  for (int64_t axis = 0; axis < rank; axis++) RT_TRY(rt_check_axis(error, what, sizes[axis]));
  return RT_OK;
}

rt_status rt_check_value_type(rt_error *error, const char *what, int32_t type) {
  return type == RT_TYPE_BOOL ? RT_OK : rt_check_number(error, what, type);
}

rt_status rt_check_paired(rt_error *error, const char *names, const void *a, const void *b) {
  if (!a == !b) return RT_OK;
  return rt_fail(error, RT_INVALID_ARGUMENT, "one of %s is NULL, expected both or neither", names);
}
