/* A mock of ROCr, the driver layer under libamdhip64. Preloaded, it lets the real HIP list GPUs,
 * load code, capture graphs and dispatch. It checks each dispatch and logs it, but runs no kernel.
 *
 *   MOCK_ROCR_GPUS   a list such as gfx1036,gfx1100/24, where a number is the memory in GiB
 *   MOCK_ROCR_LOG    a file that gets the GPU's number and the kernel's name for each dispatch */
#ifndef MOCK_ROCR_MOCK_H
#define MOCK_ROCR_MOCK_H

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdbool.h>
#include <string.h>

enum { LDS_BYTES = 64 << 10, MOST_THREADS = 1024, NAME_BYTES = 64 };

/* The host or a GPU. A handle of an agent, and of its ISA, is its address. */
typedef struct mock_agent {
  int number; /* -1 for the host. */
  char chip[NAME_BYTES];
  size_t memory_bytes;
} mock_agent;

/* What a dispatch's kernel object points to. HIP reads the descriptor. */
typedef struct mock_kernel {
  uint32_t descriptor[16];
  const char *name;
  const mock_agent *agent; /* That it was loaded for. */
} mock_kernel;

static inline void *object_of(uint64_t handle) {
  return (void *)handle; // NOLINT(performance-no-int-to-ptr)
}
static inline uint64_t handle_of(const void *object) { return (uint64_t)object; }

/* Answers a query with a value of this type. */
#define ANSWER(to, Type, ...) (memcpy(to, &(Type){__VA_ARGS__}, sizeof(Type)), HSA_STATUS_SUCCESS)

__attribute__((noreturn, format(printf, 1, 2))) void give_up(const char *format, ...);
/* Zeroed. */
void *must_allocate(size_t bytes);
uint64_t nanoseconds(void);

/* Stamps a packet's or a copy's signal, which may be none, and counts it down. */
void complete(hsa_signal_t signal);
bool holds(hsa_signal_condition_t condition, hsa_signal_value_t value, hsa_signal_value_t wanted);
void check_watches(void);
hsa_signal_t create_doorbell(hsa_queue_t *queue);
void drain(hsa_queue_t *queue);

#endif
