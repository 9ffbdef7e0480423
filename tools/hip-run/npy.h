/* Host tensors from and to .npy files. */
#ifndef HIP_RUN_NPY_H
#define HIP_RUN_NPY_H

#include <stdbool.h>
#include <stddef.h>

#include "onnx-to-hip/model.h"
#include "output_file.h"

/* Gives the file's shape and the input's type. The caller frees the data, after a failure too. */
bool npy_read(const char *path, const rt_tensor_info *input, rt_tensor *tensor);
/* The same for a file in memory. The path is only for messages. */
bool npy_decode(const char *path, const uint8_t *file, size_t size, const rt_tensor_info *input,
                rt_tensor *tensor);

/* The tensor's bytes must be its exact size. */
bool npy_stage(output_file *file, const rt_tensor *tensor);

#endif
