#include "machine.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "fiber.h"

enum { STACK_BYTES = 256 << 10, STACK_STAGGER = 17 * 64 };

static const char AT_BARRIER[] = "s_barrier", AT_END[] = "s_endpgm";

typedef struct thread {
  fiber fiber;
  const char *waits_at;
  uint32_t exchanges;
} thread;

/* One for the process, like a GPU: launches take turns. Its fibers serve launch after launch. */
static struct {
  pthread_mutex_t lock;
  sim_kernel *kernel;
  const void *argument;
  sim_grid grid;
  uint32_t x, y, current;
  uint32_t first, last; /* Of the running wave's threads, in the order of their turns. */
  void *lds;
  fiber scheduler;
  thread threads[SIM_MOST_THREADS];
  /* Two sets, since a lane may reach its next exchange before the others have read this one. */
  _Alignas(64) char slots[2][SIM_MOST_LANES][SIM_SLOT_BYTES];
} unit = {.lock = PTHREAD_MUTEX_INITIALIZER};

void sim_fault(const char *message) {
  fprintf(stderr, "simulator: workgroup (%u, %u), thread %u: %s\n", unit.x, unit.y, unit.current,
          message);
  abort();
}

uint32_t sim_thread(void) { return unit.current; }
uint32_t sim_group_x(void) { return unit.x; }
uint32_t sim_group_y(void) { return unit.y; }
void *sim_lds(void) { return unit.lds; }

static void wait_at(const char *instruction) {
  thread *own = &unit.threads[unit.current];
  own->waits_at = instruction;
  if (instruction != unit.threads[unit.first].waits_at)
    sim_fault("lanes diverge at an instruction that needs the whole wave");
  if (unit.current == unit.last) {
    fiber_switch(&own->fiber, &unit.scheduler);
    return;
  }
  unit.current += unit.first < unit.last ? 1 : -1;
  fiber_switch(&own->fiber, &unit.threads[unit.current].fiber);
}

void sim_barrier(void) { wait_at(AT_BARRIER); }

static uint32_t own_lane(void) { return unit.current & (unit.grid.lanes - 1); }

const void *sim_exchange(const char *instruction, const void *value, size_t bytes) {
  char (*slots)[SIM_SLOT_BYTES] = unit.slots[unit.threads[unit.current].exchanges++ % 2];
  memcpy(slots[own_lane()], value, bytes);
  wait_at(instruction);
  return slots;
}

const void *sim_repeat_exchange(const char *instruction, int32_t value) {
  const thread *own = &unit.threads[unit.current];
  char (*slots)[SIM_SLOT_BYTES] = unit.slots[(own->exchanges - 1) % 2];
  const bool is_same =
      own->waits_at == instruction && memcmp(slots[own_lane()], &value, sizeof value) == 0;
  return is_same ? slots : NULL;
}

static void run_kernels(void) {
  for (;;) {
    unit.kernel(unit.argument);
    wait_at(AT_END);
  }
}

/* Runs a wave to its next barrier or its end; returns whether it is at a barrier. */
static bool run_wave(uint32_t wave, bool backwards) {
  const uint32_t lowest = wave * unit.grid.lanes, highest = lowest + unit.grid.lanes - 1;
  unit.first = backwards ? highest : lowest;
  unit.last = backwards ? lowest : highest;
  const thread *first = &unit.threads[unit.first];
  do {
    unit.current = unit.first;
    fiber_switch(&unit.scheduler, &first->fiber);
  } while (first->waits_at != AT_BARRIER && first->waits_at != AT_END);
  return first->waits_at == AT_BARRIER;
}

static void run_workgroup(bool backwards) {
  const uint32_t waves = unit.grid.threads / unit.grid.lanes;
  memset(unit.lds, 0xFF, unit.grid.lds_bytes);
  for (uint32_t i = 0; i < unit.grid.threads; i++) {
    unit.threads[i].waits_at = NULL;
    unit.threads[i].exchanges = 0;
  }
  for (bool running = true; running;) {
    running = false;
    for (uint32_t i = 0; i < waves; i++) {
      const uint32_t wave = backwards ? waves - 1 - i : i;
      if (unit.threads[(size_t)wave * unit.grid.lanes].waits_at != AT_END)
        running |= run_wave(wave, backwards);
    }
  }
}

static void create_fibers(uint32_t count) {
  for (uint32_t i = 0; i < count; i++) {
    if (unit.threads[i].fiber.stack) continue;
    void *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stack == MAP_FAILED) sim_fault("no memory for a stack");
    /* At the same offset, all lanes' frames would compete for a few sets of the cache. */
    const size_t bytes = STACK_BYTES - (size_t)STACK_STAGGER * (i % SIM_MOST_LANES) % 4096;
    unit.threads[i].fiber = fiber_create(run_kernels, stack, bytes);
  }
}

void sim_run(sim_kernel *kernel, const void *argument, sim_grid grid) {
  pthread_mutex_lock(&unit.lock);
  unit.kernel = kernel;
  unit.argument = argument;
  unit.grid = grid;
  create_fibers(grid.threads);
  if (posix_memalign(&unit.lds, 64, grid.lds_bytes) != 0) sim_fault("no memory for LDS");
  static bool backwards;
  for (unit.y = 0; unit.y < grid.groups_y; unit.y++)
    for (unit.x = 0; unit.x < grid.groups_x; unit.x++) run_workgroup(backwards = !backwards);
  free(unit.lds);
  pthread_mutex_unlock(&unit.lock);
}
