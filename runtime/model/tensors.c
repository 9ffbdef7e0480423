#include "tensors.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/types.h"
#include "core/checks.h"

typedef struct shape_text {
  char text[RT_MAX_RANK * sizeof "-9223372036854775808, " + sizeof "[]"];
} shape_text;

static shape_text spell(int32_t rank, const int64_t *shape, bool declared) {
  shape_text spelled = {"["};
  size_t used = 1;
  for (int32_t i = 0; i < rank; i++) {
    char *end = spelled.text + used;
    const size_t room = sizeof spelled.text - used;
    const char *comma = i ? ", " : "";
    used += (size_t)(declared && shape[i] == RT_DYNAMIC
                         ? snprintf(end, room, "%s?", comma)
                         : snprintf(end, room, "%s%" PRId64, comma, shape[i]));
  }
  spelled.text[used] = ']';
  return spelled;
}

rt_status rt_tensor_bytes(rt_error *error, int32_t type, int32_t rank, const int64_t *shape,
                          uint64_t *bytes) {
  RT_TRY(rt_check_range(error, "rank", rank, 0, RT_MAX_RANK));
  int64_t size = (int64_t)rt_type_size(type);
  if (!size) return rt_fail(error, RT_UNSUPPORTED, "type %" PRId32 " is unknown", type);
  /* A zero does not excuse the other dimensions: compiled code may multiply any of them. */
  bool empty = false;
  for (int32_t i = 0; i < rank; i++) {
    if (shape[i] < 0)
      return rt_fail(error, RT_INVALID_ARGUMENT, "shape is %s, expected no negative dimension",
                     spell(rank, shape, false).text);
    empty |= shape[i] == 0;
    if (shape[i] && __builtin_mul_overflow(size, shape[i], &size))
      return rt_fail(error, RT_INVALID_ARGUMENT, "shape is %s, expected a size below 2^63 bytes",
                     spell(rank, shape, false).text);
  }
  *bytes = empty ? 0 : (uint64_t)size;
  return RT_OK;
}

rt_status rt_check_shape(rt_error *error, const rt_tensor_info *declared, const rt_tensor *tensor,
                         uint64_t *bytes) {
  if (tensor->type != declared->type)
    return rt_fail(error, RT_INVALID_ARGUMENT, "type is %s, expected %s",
                   rt_type_name(tensor->type), rt_type_name(declared->type));
  if (tensor->rank < 0 || tensor->rank > RT_MAX_RANK)
    return rt_check_equal(error, "rank", tensor->rank, declared->rank);
  bool fits = tensor->rank == declared->rank;
  for (int32_t i = 0; fits && i < tensor->rank; i++)
    fits = declared->shape[i] == RT_DYNAMIC || declared->shape[i] == tensor->shape[i];
  if (!fits)
    return rt_fail(error, RT_INVALID_ARGUMENT, "shape is %s, expected %s",
                   spell(tensor->rank, tensor->shape, false).text,
                   spell(declared->rank, declared->shape, true).text);
  return rt_tensor_bytes(error, tensor->type, tensor->rank, tensor->shape, bytes);
}

rt_status rt_check_memory(rt_error *error, const rt_tensor *tensor) {
  if (tensor->memory != RT_MEMORY_HOST && tensor->memory != RT_MEMORY_DEVICE)
    return rt_fail(error, RT_INVALID_ARGUMENT,
                   "memory is %" PRId32 ", expected RT_MEMORY_HOST or RT_MEMORY_DEVICE",
                   tensor->memory);
  return rt_check_reserved(error, tensor->reserved);
}

rt_status rt_check_room(rt_error *error, const rt_tensor *tensor, uint64_t needed) {
  /* Host memory is only ever copied, so it may lie anywhere. */
  const size_t alignment = tensor->memory == RT_MEMORY_HOST ? 1 : rt_type_size(tensor->type);
  RT_TRY(rt_check_pointer(error, "data", (rt_span){tensor->data, needed}, alignment));
  if (tensor->bytes < needed)
    return rt_fail(error, RT_INVALID_ARGUMENT,
                   "bytes is %" PRIu64 ", expected at least %" PRIu64 " for shape %s",
                   tensor->bytes, needed, spell(tensor->rank, tensor->shape, false).text);
  return RT_OK;
}

rt_status rt_locate_tensor(rt_error *error, rt_status status, const char *role, const char *name) {
  if (status == RT_OK) return status;
  char where[sizeof error->message / 2];
  snprintf(where, sizeof where, "%s '%s'", role, name);
  return rt_locate(error, status, where);
}
