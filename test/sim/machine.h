/* A simulated compute unit. Each thread of a workgroup is a fiber that runs until it needs others.
 * So lanes and waves overtake each other as far as the kernel allows, and a missing barrier shows.
 */
#ifndef SIM_MACHINE_H
#define SIM_MACHINE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { SIM_MOST_LANES = 64, SIM_MOST_THREADS = 1024, SIM_SLOT_BYTES = 128 };

typedef void sim_kernel(const void *argument);

typedef struct sim_grid {
  uint32_t groups_x, groups_y, threads, lanes, lds_bytes;
} sim_grid;

/* Returns when every workgroup has run. Fresh LDS holds NaNs. */
void sim_run(sim_kernel *kernel, const void *argument, sim_grid grid);

/* ---- For the running kernel ---- */

uint32_t sim_thread(void), sim_group_x(void), sim_group_y(void);
void *sim_lds(void);
void sim_barrier(void);

/* Hands in a value and waits for the whole wave, all of which must name the same instruction.
 * Returns every lane's value, SIM_SLOT_BYTES apart and valid until the next exchange. */
const void *sim_exchange(const char *instruction, const void *value, size_t bytes);
/* Gives the last exchange's values again, without a wait, if this lane had handed in the same one
 * to the same instruction. Else NULL. Lanes that then differ in what they do are a fault. */
const void *sim_repeat_exchange(const char *instruction, int32_t value);

__attribute__((noreturn)) void sim_fault(const char *message);

#ifdef __cplusplus
}
#endif
#endif
