#ifndef TEST_SIM_STREAMS_H
#define TEST_SIM_STREAMS_H

#include "backends/gpu/hip_calls.h"

enum { SIM_WRONG_DIRECTION = 21 };

/* Sets the calls for copies, streams and events. */
void sim_add_stream_calls(rt_hip_calls *calls);

#endif
