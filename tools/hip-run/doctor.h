/* hip-run --doctor */
#ifndef HIP_RUN_DOCTOR_H
#define HIP_RUN_DOCTOR_H

#include <stdbool.h>

#include "onnx-to-hip/runtime.h"

/* Prints the report. False if a kernel is wrong, or if there is a GPU but none can be used. */
bool run_doctor(const rt_context_options *options);

/* Prints a line for each kind of work, and returns how many of its runs differ from the CPU's. */
int check_kernels(rt_context *gpu, rt_context *cpu);

#endif
