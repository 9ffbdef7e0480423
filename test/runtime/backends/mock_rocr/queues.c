/* Queues of packets, which are checked and retired as soon as the doorbell rings. */
#include <hsa/amd_hsa_queue.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "mock.h"

typedef hsa_kernel_dispatch_packet_t packet; /* Every kind has its header and signal there too. */

typedef struct mock_queue {
  amd_queue_t shared; /* Starts with the hsa_queue_t. */
  const mock_agent *agent;
  _Atomic uint64_t written, read;
  pthread_mutex_t lock;
} mock_queue;

static mock_queue *state_of(const hsa_queue_t *queue) { return (mock_queue *)queue; }

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                              void (*on_error)(hsa_status_t, hsa_queue_t *, void *), void *data,
                              uint32_t private_bytes, uint32_t group_bytes, hsa_queue_t **queue) {
  mock_queue *own = must_allocate(sizeof *own);
  packet *ring = must_allocate(size * sizeof *ring);
  for (uint32_t i = 0; i < size; i++) ring[i].header = HSA_PACKET_TYPE_INVALID;
  own->agent = object_of(agent.handle);
  pthread_mutex_init(&own->lock, NULL);
  *queue = &own->shared.hsa_queue;
  **queue = (hsa_queue_t){
      .type = type, .base_address = ring, .doorbell_signal = create_doorbell(*queue), .size = size};
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_queue_destroy(hsa_queue_t *queue) {
  free(queue->base_address);
  free(queue);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_queue_set_priority(hsa_queue_t *queue, hsa_amd_queue_priority_t priority) {
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_profiling_set_profiler_enabled(hsa_queue_t *queue, int enables) {
  return HSA_STATUS_SUCCESS;
}

uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t *queue, uint64_t count) {
  return atomic_fetch_add(&state_of(queue)->written, count);
}

uint64_t hsa_queue_load_write_index_relaxed(const hsa_queue_t *queue) {
  return state_of(queue)->written;
}

uint64_t hsa_queue_load_read_index_relaxed(const hsa_queue_t *queue) {
  return state_of(queue)->read;
}

uint64_t hsa_queue_load_read_index_scacquire(const hsa_queue_t *queue) {
  return state_of(queue)->read;
}

/* HIP makes small copies with a kernel of its own, and the runtime reads its fault record so. */
static void copy_for_hip(const void *arguments) {
  struct {
    const void *from;
    void *to;
    uint64_t bytes;
  } copy;
  memcpy(&copy, arguments, sizeof copy);
  memmove(copy.to, copy.from, copy.bytes);
}

static void dispatch(const mock_agent *agent, const packet *work) {
  const mock_kernel *kernel = object_of(work->kernel_object);
  if (kernel->agent != agent) give_up("%s was loaded for another GPU", kernel->name);
  if (work->group_segment_size > LDS_BYTES || work->workgroup_size_x > MOST_THREADS ||
      !work->grid_size_x || work->grid_size_x % work->workgroup_size_x || !work->kernarg_address)
    give_up("%s has a launch that no GPU takes", kernel->name);
  if (strcmp(kernel->name, "__amd_rocclr_copyBuffer.kd") == 0) copy_for_hip(work->kernarg_address);
  const char *path = getenv("MOCK_ROCR_LOG");
  FILE *log = path ? fopen(path, "a") : NULL;
  if (!log) return;
  fprintf(log, "%d %.*s\n", agent->number, (int)strcspn(kernel->name, "."), kernel->name);
  fclose(log);
}

void drain(hsa_queue_t *queue) {
  mock_queue *own = state_of(queue);
  pthread_mutex_lock(&own->lock);
  for (; own->read < own->written; own->read++) {
    packet *next = (packet *)queue->base_address + own->read % queue->size;
    const int type = __atomic_load_n(&next->header, __ATOMIC_ACQUIRE) & 0xFF;
    if (type == HSA_PACKET_TYPE_INVALID) break; /* Its writer will ring again. */
    if (type == HSA_PACKET_TYPE_KERNEL_DISPATCH) dispatch(own->agent, next);
    next->header = HSA_PACKET_TYPE_INVALID;
    complete(next->completion_signal);
  }
  pthread_mutex_unlock(&own->lock);
}
