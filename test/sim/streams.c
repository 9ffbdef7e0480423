/* Every call is done when it returns, but for a copy on a non-blocking stream. That spoils its
 * destination at once, and only fills it when something waits for it. So a missing wait shows. */
#include "streams.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "graphs.h"
#include "memory.h"

typedef struct pending_copy {
  void *to;
  const void *from;
  size_t bytes;
} pending_copy;

typedef struct stream {
  bool is_late;
  pending_copy *copies;
  size_t count, done;
} stream;

typedef struct event {
  struct timespec time;
  stream *late_stream;
  size_t copies_before;
} event;

static void copy_now(const void *argument) {
  const pending_copy *own = argument;
  memcpy(own->to, own->from, own->bytes);
}

static void catch_up(stream *own, size_t count) {
  for (; own && own->done < count; own->done++) copy_now(&own->copies[own->done]);
}

static int copy(void *to, const void *from, size_t bytes, int kind, void *handle) {
  if (bytes && (sim_is_on_device(to) == (kind == RT_HIP_DEVICE_TO_HOST) ||
                sim_is_on_device(from) == (kind == RT_HIP_HOST_TO_DEVICE)))
    return SIM_WRONG_DIRECTION;
  stream *own = handle;
  if (!own || !own->is_late || sim_is_captured(own)) {
    sim_enqueue(own, copy_now, &(pending_copy){to, from, bytes}, sizeof(pending_copy));
    return RT_HIP_SUCCESS;
  }
  pending_copy *copies = realloc(own->copies, (own->count + 1) * sizeof *copies);
  if (!copies) return RT_HIP_OUT_OF_MEMORY;
  own->copies = copies;
  own->copies[own->count++] = (pending_copy){memset(to, 0xFF, bytes), from, bytes};
  return RT_HIP_SUCCESS;
}

static int create_stream_with(void **handle, unsigned flags) {
  stream *made = *handle = calloc(1, sizeof *made);
  if (made) made->is_late = flags & RT_HIP_STREAM_NON_BLOCKING;
  return made ? RT_HIP_SUCCESS : RT_HIP_OUT_OF_MEMORY;
}

static int create_stream(void **handle) { return create_stream_with(handle, 0); }

static int destroy_stream(void *handle) {
  free(((stream *)handle)->copies);
  free(handle);
  return RT_HIP_SUCCESS;
}

static int wait_for_stream(void *handle) {
  if (handle) catch_up(handle, ((stream *)handle)->count);
  return RT_HIP_SUCCESS;
}

static int create_event(void **handle) {
  *handle = calloc(1, sizeof(event));
  return *handle ? RT_HIP_SUCCESS : RT_HIP_OUT_OF_MEMORY;
}

static int create_event_with(void **handle, unsigned flags) {
  (void)flags;
  return create_event(handle);
}

static int destroy_event(void *handle) {
  free(handle);
  return RT_HIP_SUCCESS;
}

static int record(void *handle, void *stream_handle) {
  event *own = handle;
  stream *on = stream_handle;
  *own = on && on->is_late ? (event){.late_stream = on, .copies_before = on->count} : (event){0};
  return clock_gettime(CLOCK_MONOTONIC, &own->time);
}

static int wait_for_event(void *handle) {
  const event *own = handle;
  catch_up(own->late_stream, own->copies_before);
  return RT_HIP_SUCCESS;
}

static int await_event(void *stream_handle, void *handle, unsigned flags) {
  (void)stream_handle, (void)flags;
  return wait_for_event(handle);
}

static int elapsed(float *milliseconds, void *start, void *stop) {
  const struct timespec from = ((event *)start)->time, to = ((event *)stop)->time;
  *milliseconds =
      (float)(to.tv_sec - from.tv_sec) * 1e3F + (float)(to.tv_nsec - from.tv_nsec) * 1e-6F;
  return RT_HIP_SUCCESS;
}

void sim_add_stream_calls(rt_hip_calls *calls) {
  calls->MemcpyAsync = copy;
  calls->StreamCreate = create_stream;
  calls->StreamCreateWithFlags = create_stream_with;
  calls->StreamDestroy = destroy_stream;
  calls->StreamSynchronize = wait_for_stream;
  calls->StreamWaitEvent = await_event;
  calls->EventCreate = create_event;
  calls->EventCreateWithFlags = create_event_with;
  calls->EventDestroy = destroy_event;
  calls->EventRecord = record;
  calls->EventSynchronize = wait_for_event;
  calls->EventElapsedTime = elapsed;
}
