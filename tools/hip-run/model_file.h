/* Opening a model.so. hip-bench shares this. */
#ifndef HIP_RUN_MODEL_FILE_H
#define HIP_RUN_MODEL_FILE_H

#include <stdbool.h>

#include "onnx-to-hip/model.h"

/* Starts zeroed, and can be closed after a failure too. */
typedef struct model_file {
  void *library;
  const rt_program *program;
} model_file;

bool open_model_file(const char *path, model_file *file);
void close_model_file(const model_file *file);

#endif
