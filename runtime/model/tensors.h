/* Checks of the tensors that go into and come out of a model. */
#ifndef RUNTIME_MODEL_TENSORS_H
#define RUNTIME_MODEL_TENSORS_H

#include "base/error.h"
#include "onnx-to-hip/model.h"

/* The size of a dense tensor. Fails for a negative dimension and on overflow. */
rt_status rt_tensor_bytes(rt_error *error, int32_t type, int32_t rank, const int64_t *shape,
                          uint64_t *bytes);

/* Checks a tensor's type and shape against what the model declares, and gives its size. */
rt_status rt_check_shape(rt_error *error, const rt_tensor_info *declared, const rt_tensor *tensor,
                         uint64_t *bytes);
/* Checks the fields that say where a tensor is, but not its data. */
rt_status rt_check_memory(rt_error *error, const rt_tensor *tensor);
rt_status rt_check_room(rt_error *error, const rt_tensor *tensor, uint64_t needed);

/* Puts the tensor's role and name before the message of a failure, and returns the status. */
rt_status rt_locate_tensor(rt_error *error, rt_status status, const char *role, const char *name);

#endif
