/* Graphs for work that cannot be recorded whole, because it waits or because a few of its launches
 * change from run to run.
 *
 * The log has the last run's launches, cut into stretches. One that keeps coming back, byte for
 * byte, gets a graph. From then on its launches are held back while they still match, and the graph
 * goes in their place. Any other call to the driver ends a stretch, so the order is kept.
 *
 * Work that is interposed waits with the launches after it. So those are checked while the GPU is
 * still busy, and their graph can start the moment that the work is done. */
#include <string.h>

#include "base/arithmetic.h"
#include "gpu.h"

enum {
  FIRST_STRETCH_LAUNCHES = 8, /* They start the GPU soon, and are those that read growing inputs. */
  STRETCH_LAUNCHES = 32,
  LEAST_GRAPH_LAUNCHES = 3,
  REPEATS_BEFORE_GRAPH = 2,
  ENTRY_ALIGNMENT = 16,
};

/* Each entry is an rt_launch without its pointer, and then the argument. */
enum { HEAD_BYTES = 32, SHAPE_BYTES = offsetof(rt_launch, argument) };
static_assert(SHAPE_BYTES == 6 * sizeof(uint32_t), "a shape has no padding to compare");

typedef struct stretch {
  char *entries;
  size_t bytes, room;
  int32_t repeats;
  void *graph;
} stretch;

struct rt_launch_log {
  stretch *stretches;
  int32_t count;
  bool is_given_up; /* Graphs only save time, so after one failure all launches are plain. */
  /* Of the run in progress: its stream, and how far it has got in which stretch. */
  void *stream;
  int32_t current, launches;
  size_t at;
  rt_work *interposed;
  void *interposed_argument;
  rt_status status; /* Freeing memory also ends a stretch, and cannot report a failure. */
};

static size_t entry_bytes(const rt_launch *launch) {
  return HEAD_BYTES + (size_t)rt_round_up(launch->argument_bytes, ENTRY_ALIGNMENT);
}

typedef struct playing {
  const rt_gpu *gpu;
  const char *begin, *end;
} playing;

static rt_status launch_entries(void *argument) {
  const playing *job = argument;
  rt_launch launch;
  for (const char *entry = job->begin; entry < job->end; entry += entry_bytes(&launch)) {
    memcpy(&launch, entry, SHAPE_BYTES);
    launch.argument = entry + HEAD_BYTES;
    RT_TRY(rt_gpu_launch_now(job->gpu, &launch));
  }
  return RT_OK;
}

static rt_status do_interposed(rt_gpu *gpu) {
  rt_launch_log *log = gpu->log;
  rt_work *work = log->interposed;
  if (!work) return RT_OK;
  log->interposed = NULL;
  gpu->log = NULL; /* Its own calls must not end the stretch. */
  const rt_status status = work(log->interposed_argument);
  gpu->log = log;
  return status;
}

/* The run departs from the stretch here. What was held back goes out, and the rest is forgotten. */
static rt_status depart(const rt_gpu *gpu, stretch *own, size_t at) {
  void *graph = own->graph;
  *own = (stretch){own->entries, at, own->room, .repeats = -1};
  if (!graph) return RT_OK;
  RT_ON_GPU_AT_ONCE(gpu);
  /* An earlier run may still be in it. */
  const rt_status waited = RT_HIP(gpu, StreamSynchronize, gpu->device.stream);
  gpu->hip.GraphExecDestroy(graph);
  RT_TRY(waited);
  return launch_entries(&(playing){gpu, own->entries, own->entries + at});
}

static rt_status finish(rt_gpu *gpu, stretch *own, size_t bytes, int32_t launches) {
  rt_launch_log *log = gpu->log;
  if (bytes != own->bytes) RT_TRY(depart(gpu, own, bytes));
  const rt_error earlier = *gpu->device.error;
  rt_status status = RT_OK;
  if (own->graph)
    status = rt_gpu_replay(&gpu->device, own->graph);
  else if (own->repeats < REPEATS_BEFORE_GRAPH)
    own->repeats++;
  if (!own->graph && own->repeats == REPEATS_BEFORE_GRAPH && launches >= LEAST_GRAPH_LAUNCHES)
    status = rt_gpu_make_graph(gpu, launch_entries,
                               &(playing){gpu, own->entries, own->entries + bytes}, &own->graph);
  if (status == RT_OK) return RT_OK;
  *gpu->device.error = earlier;
  log->is_given_up = true;
  return depart(gpu, own, bytes);
}

rt_status rt_gpu_end_stretch(const rt_gpu *given) {
  rt_gpu *gpu = (rt_gpu *)given;
  rt_launch_log *log = gpu->log;
  if (!log) return RT_OK;
  const size_t bytes = log->at;
  const int32_t launches = log->launches;
  log->at = log->launches = 0;
  void *stream = gpu->device.stream;
  gpu->device.stream = log->stream;
  rt_status status = do_interposed(gpu);
  if (status == RT_OK && launches)
    status = finish(gpu, &log->stretches[log->current++], bytes, launches);
  gpu->device.stream = stream;
  if (status != RT_OK) log->status = status;
  return status;
}

rt_status rt_gpu_interpose(rt_device *device, rt_work *work, void *argument) {
  const rt_gpu *gpu = (rt_gpu *)device;
  if (!gpu->log) return work(argument);
  RT_TRY(rt_gpu_end_stretch(gpu));
  gpu->log->interposed = work;
  gpu->log->interposed_argument = argument;
  return RT_OK;
}

/* NULL if there is no memory. */
static stretch *stretch_with_room(rt_launch_log *log, size_t bytes) {
  if (log->current == log->count) {
    stretch *more = realloc(log->stretches, ((size_t)log->count + 1) * sizeof *more);
    if (!more) return NULL;
    log->stretches = more;
    more[log->count++] = (stretch){0};
  }
  stretch *own = &log->stretches[log->current];
  if (bytes <= own->room) return own;
  char *entries = realloc(own->entries, 2 * bytes);
  if (!entries) return NULL;
  own->entries = entries;
  own->room = 2 * bytes;
  return own;
}

rt_status rt_gpu_launch_logged(const rt_gpu *gpu, const rt_launch *launch) {
  rt_launch_log *log = gpu->log;
  const size_t end = log->at + entry_bytes(launch);
  const bool is_logged = !log->is_given_up && gpu->device.stream == log->stream;
  stretch *own = is_logged ? stretch_with_room(log, end) : NULL;
  if (!own) {
    RT_TRY(rt_gpu_end_stretch(gpu));
    return rt_gpu_launch_now(gpu, launch);
  }
  char *entry = own->entries + log->at;
  const bool departs = end > own->bytes || memcmp(entry, launch, SHAPE_BYTES) != 0 ||
                       memcmp(entry + HEAD_BYTES, launch->argument, launch->argument_bytes) != 0;
  if (departs || !own->graph) RT_TRY(do_interposed((rt_gpu *)gpu));
  if (departs) {
    RT_TRY(depart(gpu, own, log->at));
    memcpy(entry, launch, SHAPE_BYTES);
    memcpy(entry + HEAD_BYTES, launch->argument, launch->argument_bytes);
    own->bytes = end;
  }
  log->at = end;
  log->launches++;
  if (!own->graph) RT_TRY(rt_gpu_launch_now(gpu, launch));
  const int32_t most = log->current ? STRETCH_LAUNCHES : FIRST_STRETCH_LAUNCHES;
  return log->launches == most ? rt_gpu_end_stretch(gpu) : RT_OK;
}

rt_status rt_gpu_run_logged(rt_device *device, rt_launch_log **log, rt_work *work, void *argument) {
  rt_gpu *gpu = (rt_gpu *)device;
  if (!*log && gpu->hip.GraphLaunch) *log = calloc(1, sizeof **log);
  if (!*log) return work(argument);
  gpu->log = *log;
  gpu->log->stream = device->stream;
  gpu->log->current = 0;
  gpu->log->status = RT_OK;
  const rt_status status = work(argument);
  if (status == RT_OK) rt_gpu_end_stretch(gpu);
  /* After a failure, what is still held back is dropped. */
  gpu->log->at = gpu->log->launches = 0;
  gpu->log->interposed = NULL;
  gpu->log = NULL;
  return status == RT_OK ? (*log)->status : status;
}

void rt_gpu_free_log(rt_device *device, rt_launch_log *log) {
  for (int32_t i = 0; i < log->count; i++) {
    if (log->stretches[i].graph) rt_gpu_discard(device, log->stretches[i].graph);
    free(log->stretches[i].entries);
  }
  free(log->stretches);
  free(log);
}
