/* Graphs: each thread can capture one stream's launches and copies, which then do not run. */
#ifndef TEST_SIM_GRAPHS_H
#define TEST_SIM_GRAPHS_H

#include <stdbool.h>

#include "backends/gpu/hip_calls.h"

/* Does the step now, or keeps a copy of its argument if the stream is being captured. */
void sim_enqueue(void *stream, void (*step)(const void *argument), const void *argument,
                 size_t bytes);
bool sim_is_captured(const void *stream);

void sim_add_graph_calls(rt_hip_calls *calls);

#endif
