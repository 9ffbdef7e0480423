/* The HIP calls that the GPU back ends make. Their types and the values below are the same in HIP
 * 5, 6 and 7, and in CUDA under its own prefix, so no vendor header is needed. */
#ifndef RUNTIME_BACKENDS_GPU_HIP_CALLS_H
#define RUNTIME_BACKENDS_GPU_HIP_CALLS_H

#include <stddef.h>

enum {
  RT_HIP_SUCCESS = 0,
  RT_HIP_OUT_OF_MEMORY = 2,
  RT_HIP_NO_DEVICE = 100,
  RT_HIP_HOST_TO_DEVICE = 1,
  RT_HIP_DEVICE_TO_HOST = 2,
  RT_HIP_DEVICE_TO_DEVICE = 3,
  RT_HIP_NOT_CAPTURING = 0,
  RT_HIP_CAPTURE_THREAD_LOCAL = 1,
  RT_HIP_STREAM_NON_BLOCKING = 1,
  RT_HIP_EVENT_DISABLE_TIMING = 2,
  RT_HIP_HOST_REGISTER_MAPPED = 2,
};

#define RT_HIP_CALLS(X)                                                                            \
  X(const char *, GetErrorString, (int))                                                           \
  X(int, GetLastError, (void))                                                                     \
  X(int, GetDeviceCount, (int *))                                                                  \
  X(int, GetDevice, (int *))                                                                       \
  X(int, SetDevice, (int))                                                                         \
  X(int, Malloc, (void **, size_t))                                                                \
  X(int, Free, (void *))                                                                           \
  X(int, MemGetInfo, (size_t *, size_t *))                                                         \
  X(int, MemcpyAsync, (void *, const void *, size_t, int, void *))                                 \
  X(int, StreamCreate, (void **))                                                                  \
  X(int, StreamCreateWithFlags, (void **, unsigned))                                               \
  X(int, StreamWaitEvent, (void *, void *, unsigned))                                              \
  X(int, StreamDestroy, (void *))                                                                  \
  X(int, StreamSynchronize, (void *))                                                              \
  X(int, StreamIsCapturing, (void *, int *))                                                       \
  X(int, EventCreate, (void **))                                                                   \
  X(int, EventCreateWithFlags, (void **, unsigned))                                                \
  X(int, EventDestroy, (void *))                                                                   \
  X(int, EventRecord, (void *, void *))                                                            \
  X(int, EventSynchronize, (void *))                                                               \
  X(int, EventElapsedTime, (float *, void *, void *))

/* A driver has all of these or none. */
#define RT_HIP_GRAPH_CALLS(X)                                                                      \
  X(int, StreamBeginCapture, (void *, int))                                                        \
  X(int, StreamEndCapture, (void *, void **))                                                      \
  X(int, GraphInstantiateWithFlags, (void **, void *, unsigned long long))                         \
  X(int, GraphLaunch, (void *, void *))                                                            \
  X(int, GraphExecDestroy, (void *))                                                               \
  X(int, GraphDestroy, (void *))

/* Likewise. */
#define RT_HIP_PINNING_CALLS(X)                                                                    \
  X(int, HostRegister, (void *, size_t, unsigned))                                                 \
  X(int, HostGetDevicePointer, (void **, void *, unsigned))                                        \
  X(int, HostUnregister, (void *))

// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator
#define RT_HIP_FIELD(result, name, parameters) result(*name) parameters;
typedef struct rt_hip_calls {
  RT_HIP_CALLS(RT_HIP_FIELD)
  RT_HIP_GRAPH_CALLS(RT_HIP_FIELD)
  RT_HIP_PINNING_CALLS(RT_HIP_FIELD)
} rt_hip_calls;

#endif
