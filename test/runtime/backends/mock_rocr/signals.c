/* Signals and their time stamps. HIP reads some of an amd_signal_t by itself. */
#include <hsa/amd_hsa_signal.h>
#include <unistd.h>

#include "mock.h"

enum { POLL_MICROSECONDS = 100 };

static amd_signal_t *state_of(hsa_signal_t signal) { return object_of(signal.handle); }

hsa_status_t hsa_signal_create(hsa_signal_value_t value, uint32_t count, const hsa_agent_t *agents,
                               hsa_signal_t *signal) {
  amd_signal_t *state = must_allocate(sizeof *state);
  state->kind = AMD_SIGNAL_KIND_USER;
  state->value = value;
  signal->handle = handle_of(state);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_signal_create(hsa_signal_value_t value, uint32_t count,
                                   const hsa_agent_t *agents, uint64_t attributes,
                                   hsa_signal_t *signal) {
  return hsa_signal_create(value, count, agents, signal);
}

hsa_signal_t create_doorbell(hsa_queue_t *queue) {
  hsa_signal_t doorbell;
  hsa_signal_create(0, 0, NULL, &doorbell);
  state_of(doorbell)->kind = AMD_SIGNAL_KIND_DOORBELL;
  state_of(doorbell)->queue_ptr = (void *)queue;
  return doorbell;
}

/* A handler may still be watching it. */
hsa_status_t hsa_signal_destroy(hsa_signal_t signal) { return HSA_STATUS_SUCCESS; }

hsa_signal_value_t hsa_signal_load_relaxed(hsa_signal_t signal) {
  return __atomic_load_n(&state_of(signal)->value, __ATOMIC_SEQ_CST);
}

void hsa_signal_silent_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  __atomic_store_n(&state_of(signal)->value, value, __ATOMIC_SEQ_CST);
}

void hsa_signal_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  hsa_signal_silent_store_relaxed(signal, value);
  check_watches();
  if (state_of(signal)->kind == AMD_SIGNAL_KIND_DOORBELL)
    drain((void *)state_of(signal)->queue_ptr);
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
  hsa_signal_store_relaxed(signal, value);
}

void hsa_signal_add_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  __atomic_fetch_add(&state_of(signal)->value, value, __ATOMIC_SEQ_CST);
  check_watches();
}

void hsa_signal_subtract_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  hsa_signal_add_relaxed(signal, -value);
}

void complete(hsa_signal_t signal) {
  if (!signal.handle) return;
  state_of(signal)->start_ts = nanoseconds();
  state_of(signal)->end_ts = state_of(signal)->start_ts + 1;
  hsa_signal_add_relaxed(signal, -1);
}

bool holds(hsa_signal_condition_t condition, hsa_signal_value_t value, hsa_signal_value_t wanted) {
  const bool outcomes[] = {[HSA_SIGNAL_CONDITION_EQ] = value == wanted,
                           [HSA_SIGNAL_CONDITION_NE] = value != wanted,
                           [HSA_SIGNAL_CONDITION_LT] = value < wanted,
                           [HSA_SIGNAL_CONDITION_GTE] = value >= wanted};
  return outcomes[condition];
}

hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t condition,
                                             hsa_signal_value_t wanted, uint64_t timeout,
                                             hsa_wait_state_t manner) {
  for (const uint64_t start = nanoseconds();; usleep(POLL_MICROSECONDS)) {
    const hsa_signal_value_t value = hsa_signal_load_relaxed(signal);
    if (holds(condition, value, wanted) || nanoseconds() - start >= timeout) return value;
  }
}

hsa_status_t hsa_amd_profiling_async_copy_enable(bool enables) { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_amd_profiling_get_dispatch_time(hsa_agent_t agent, hsa_signal_t signal,
                                                 hsa_amd_profiling_dispatch_time_t *time) {
  return ANSWER(time, hsa_amd_profiling_dispatch_time_t, state_of(signal)->start_ts,
                state_of(signal)->end_ts);
}

hsa_status_t hsa_amd_profiling_get_async_copy_time(hsa_signal_t signal,
                                                   hsa_amd_profiling_async_copy_time_t *time) {
  return ANSWER(time, hsa_amd_profiling_async_copy_time_t, state_of(signal)->start_ts,
                state_of(signal)->end_ts);
}
