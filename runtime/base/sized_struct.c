#include "sized_struct.h"

#include <stdbool.h>
#include <string.h>

/* Far more than any struct will reach: a larger struct_size was never initialized. */
enum { PLAUSIBLE_SIZE = 4096 };

rt_status rt_read_sized(rt_error *error, const char *what, const void *theirs, size_t first_size,
                        void *ours, size_t our_size) {
  memset(ours, 0, our_size);
  if (!theirs) return rt_fail(error, RT_INVALID_ARGUMENT, "%s is NULL", what);
  uint32_t size = 0;
  memcpy(&size, theirs, sizeof size);
  /* Every such struct holds a pointer, so an older size is a multiple of a pointer's too. */
  const bool cuts_a_field = size < our_size && size % sizeof(void *) != 0;
  if (size < first_size || cuts_a_field || size > PLAUSIBLE_SIZE)
    return rt_fail(error, RT_INVALID_ARGUMENT, "%s has struct_size %u, expected %zu", what, size,
                   our_size);
  for (size_t at = our_size; at < size; at++)
    if (((const uint8_t *)theirs)[at])
      return rt_fail(error, RT_UNSUPPORTED,
                     "%s sets a field at byte %zu, but this libruntime knows only the first %zu",
                     what, at, our_size);
  memcpy(ours, theirs, size < our_size ? size : our_size);
  return RT_OK;
}
