/* A GPU's tuning file. It only picks among kernels that are all right, so it cannot spoil a result.
 * libruntime exports the last three for our own tools, with no promise. */
#ifndef RUNTIME_CORE_TUNING_H
#define RUNTIME_CORE_TUNING_H

#include <stdio.h>

#include "backends/interface/backend.h"

enum { RT_MOST_TUNED = 4096 };

/* A file that is damaged, or that is another card's, is left out whole, with a notice. */
void rt_load_tuning(rt_context *context, const char *folder);

/* Through it, a tool may narrow the allowed kernels and hide the tuned ones. */
rt_device *rt_private_device(rt_context *context);
/* Where this GPU's file belongs, or "". */
const char *rt_private_tuning_file(const rt_context *context);
void rt_private_print_tuning(const rt_device *device, const rt_tuned *tuned, int32_t count,
                             FILE *file);

#endif
