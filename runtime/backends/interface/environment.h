/* Every environment variable that libruntime reads. They are read when a context is created. */
#ifndef RUNTIME_BACKENDS_INTERFACE_ENVIRONMENT_H
#define RUNTIME_BACKENDS_INTERFACE_ENVIRONMENT_H

#include "base/error.h"

#define RT_KERNEL_VARIABLE "ONNX_TO_HIP_KERNEL"
#define RT_HIP_LIBRARY_VARIABLE "ONNX_TO_HIP_HIP_LIBRARY"
#define RT_ROCM_VARIABLE "ROCM_PATH"
#define RT_THREADS_VARIABLE "ONNX_TO_HIP_THREADS"

#define RT_MAX_THREADS 1024

typedef struct rt_environment {
  uint64_t allowed_kernels; /* Bit i stands for row i of the kernel table. */
  /* Both paths are valid only while the context is being created. */
  const char *hip_library; /* NULL to search for one. */
  const char *rocm_folder;
  int32_t threads; /* For the CPU back end; 0 is one for each core that we may use. */
} rt_environment;

rt_status rt_read_environment(rt_environment *environment, rt_error *error);

#endif
