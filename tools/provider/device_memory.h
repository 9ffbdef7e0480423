/* A GPU's memory for ONNX Runtime's own tensors: an allocator, and copies to and from it. All
 * sessions and threads share it. */
#ifndef TOOLS_PROVIDER_DEVICE_MEMORY_H
#define TOOLS_PROVIDER_DEVICE_MEMORY_H

#include "onnx-to-hip/model.h"
#include "task.h"

typedef struct device_memory device_memory;

/* It borrows the context, and calls let_go(owner) whenever ONNX Runtime releases its transfer. */
device_memory *create_device_memory(task *own, rt_context *context, uint32_t vendor,
                                    void (*let_go)(void *), void *owner);
void destroy_device_memory(device_memory *memory);

OrtAllocator *allocator_of(device_memory *memory);
OrtDataTransferImpl *transfer_of(device_memory *memory);

/* RT_MEMORY_HOST or RT_MEMORY_DEVICE. */
int32_t memory_holding(const device_memory *memory, const OrtValue *value);
/* Between any two memories, and done when it returns. */
void copy_tensor(task *own, rt_context *context, const rt_tensor *to, const rt_tensor *from);

/* NULL if there is none. Nothing may still use what is given back. */
void *take_device_memory(device_memory *memory, size_t bytes);
void give_device_memory(device_memory *memory, void *data);

#endif
