/* The GPU back end's driver for the simulator. */
#include <stdio.h>
#include <string.h>

#include "graphs.h"
#include "kernels.h"
#include "memory.h"
#include "platform/own_folder.h"
#include "streams.h"

enum { COMPUTE_UNITS = 8, INVALID_LAUNCH = 9, MOST_ARGUMENT_BYTES = 4096 };

static const char *describe(int code) {
  if (code == SIM_WRONG_DIRECTION) return "the memory is not where the direction says";
  return code == INVALID_LAUNCH ? "invalid launch" : "out of memory";
}

static int nothing(void) { return RT_HIP_SUCCESS; }

static int one_device(int *count) {
  *count = 1;
  return RT_HIP_SUCCESS;
}

static int first_device(int *index) {
  *index = 0;
  return RT_HIP_SUCCESS;
}

static int plenty(size_t *left, size_t *all) {
  *left = *all = (size_t)1 << 40;
  return RT_HIP_SUCCESS;
}

static int pin(void *memory, size_t bytes, unsigned flags) {
  (void)memory, (void)bytes, (void)flags;
  return getenv("SIM_REFUSES_PINNING") ? RT_HIP_OUT_OF_MEMORY : RT_HIP_SUCCESS;
}

static int map_pinned(void **mapped, void *memory, unsigned flags) {
  (void)flags;
  *mapped = memory;
  return RT_HIP_SUCCESS;
}

static int unpin(void *memory) {
  (void)memory;
  return RT_HIP_SUCCESS;
}

rt_status rt_driver_load(rt_gpu *gpu, const rt_environment *environment) {
  (void)environment;
  gpu->hip = (rt_hip_calls){.GetErrorString = describe,
                            .GetLastError = nothing,
                            .GetDeviceCount = one_device,
                            .GetDevice = first_device,
                            .Malloc = sim_allocate,
                            .Free = sim_release,
                            .MemGetInfo = plenty,
                            .HostRegister = pin,
                            .HostGetDevicePointer = map_pinned,
                            .HostUnregister = unpin};
  sim_add_stream_calls(&gpu->hip);
  sim_add_graph_calls(&gpu->hip);
  return RT_OK;
}

void rt_driver_name_software(rt_inventory *inventory) {
  snprintf(inventory->runtime, sizeof inventory->runtime, "the wave simulator");
}

const char *rt_driver_name_collectives(char beside_runtime[PATH_MAX]) {
  if (!rt_own_folder(&sim_this_family, beside_runtime)) *beside_runtime = '\0';
  return "libsimulated-rccl.so";
}

rt_status rt_driver_describe(const rt_gpu *gpu, rt_card *card) {
  (void)gpu;
  *card = (rt_card){.compute_units = COMPUTE_UNITS};
  snprintf(card->name, sizeof card->name, "simulated %s",
           rt_gpu_families[sim_this_family.family].name);
  return RT_OK;
}

rt_status rt_driver_open(rt_gpu *gpu) {
  gpu->device.family = &rt_gpu_families[sim_this_family.family];
  gpu->flushes_subnormals = sim_this_family.flushes_subnormals;
  gpu->lds_bytes = sim_this_family.lds_bytes;
  for (int id = 0; id < RT_KERNEL_COUNT; id++)
    gpu->kernels[id] =
        sim_this_family.kernels[id] ? (const void *)&sim_this_family.kernels[id] : NULL;
  return RT_OK;
}

typedef struct pending_launch {
  _Alignas(16) char argument[MOST_ARGUMENT_BYTES];
  int32_t kernel;
  sim_grid grid;
} pending_launch;

static void launch_now(const void *argument) {
  const pending_launch *own = argument;
  sim_run(sim_this_family.kernels[own->kernel], own->argument, own->grid);
}

int rt_driver_launch(const rt_gpu *gpu, const rt_launch *launch) {
  const sim_grid grid = {launch->groups_x, launch->groups_y, launch->threads, (uint32_t)gpu->lanes,
                         launch->lds_bytes};
  if (!grid.groups_x || !grid.groups_y || grid.groups_y > UINT16_MAX || !grid.threads ||
      grid.threads > SIM_MOST_THREADS || grid.threads % grid.lanes ||
      grid.lds_bytes > (uint32_t)gpu->lds_bytes || launch->argument_bytes > MOST_ARGUMENT_BYTES)
    return INVALID_LAUNCH;
  pending_launch own = {.kernel = launch->kernel, .grid = grid};
  memcpy(own.argument, launch->argument, launch->argument_bytes);
  sim_enqueue(gpu->device.stream, launch_now, &own, sizeof own);
  return RT_HIP_SUCCESS;
}
