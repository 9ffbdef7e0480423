/* Recording work once, to replay it with one launch. backend.h says what each does. */
#ifndef RUNTIME_BACKENDS_GPU_GRAPH_H
#define RUNTIME_BACKENDS_GPU_GRAPH_H

#include "backends/interface/backend.h"

rt_status rt_gpu_record(rt_device *device, rt_work *work, void *argument, void **graph);
rt_status rt_gpu_replay(rt_device *device, void *graph);
void rt_gpu_discard(rt_device *device, void *graph);

#endif
