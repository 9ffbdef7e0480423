/* Shows a model's loading on standard error, if that is a terminal. hip-bench shares this. */
#ifndef TOOLS_COMMON_PROGRESS_BAR_H
#define TOOLS_COMMON_PROGRESS_BAR_H

#include <stdbool.h>

#include "onnx-to-hip/runtime.h"

/* Starts zeroed. */
typedef struct progress_bar {
  bool visible;
  int percent;
} progress_bar;

/* The bar must outlive the context. */
rt_context_options with_progress(rt_context_options options, progress_bar *bar);
/* Call after rt_model_create, before printing anything. */
void erase_progress_bar(progress_bar *bar);

#endif
