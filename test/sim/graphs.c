#include "graphs.h"

#include <stdlib.h>
#include <string.h>

typedef struct node {
  void (*step)(const void *argument);
  struct node *next;
  _Alignas(16) char argument[];
} node;

typedef struct graph {
  node *first, *last;
  int holders; /* Itself, and its instance. */
} graph;

static _Thread_local const void *captured_stream;
static _Thread_local graph *capture;

bool sim_is_captured(const void *stream) { return capture && stream == captured_stream; }

void sim_enqueue(void *stream, void (*step)(const void *argument), const void *argument,
                 size_t bytes) {
  if (!sim_is_captured(stream)) {
    step(argument);
    return;
  }
  node *added = calloc(1, sizeof *added + bytes);
  if (!added) abort();
  added->step = step;
  memcpy(added->argument, argument, bytes);
  *(capture->last ? &capture->last->next : &capture->first) = added;
  capture->last = added;
}

static int begin_capture(void *stream, int mode) {
  (void)mode;
  if (capture) abort();
  captured_stream = stream;
  capture = calloc(1, sizeof *capture);
  return capture ? RT_HIP_SUCCESS : RT_HIP_OUT_OF_MEMORY;
}

static int end_capture(void *stream, void **made) {
  if (!sim_is_captured(stream)) abort();
  capture->holders = 1;
  *made = capture;
  capture = NULL;
  return RT_HIP_SUCCESS;
}

static int tell_capture(void *stream, int *state) {
  *state = sim_is_captured(stream);
  return RT_HIP_SUCCESS;
}

static int instantiate(void **instance, void *given, unsigned long long flags) {
  (void)flags;
  ((graph *)given)->holders++;
  *instance = given;
  return RT_HIP_SUCCESS;
}

static int launch(void *instance, void *stream) {
  if (sim_is_captured(stream)) abort();
  for (const node *each = ((graph *)instance)->first; each; each = each->next)
    each->step(each->argument);
  return RT_HIP_SUCCESS;
}

static int let_go(void *given) {
  graph *own = given;
  if (!own || --own->holders) return RT_HIP_SUCCESS;
  for (node *each = own->first, *next = NULL; each; each = next) {
    next = each->next;
    free(each);
  }
  free(own);
  return RT_HIP_SUCCESS;
}

void sim_add_graph_calls(rt_hip_calls *calls) {
  calls->StreamBeginCapture = begin_capture;
  calls->StreamEndCapture = end_capture;
  calls->StreamIsCapturing = tell_capture;
  calls->GraphInstantiateWithFlags = instantiate;
  calls->GraphLaunch = launch;
  calls->GraphExecDestroy = calls->GraphDestroy = let_go;
}
