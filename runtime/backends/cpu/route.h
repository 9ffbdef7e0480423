#ifndef RUNTIME_BACKENDS_CPU_ROUTE_H
#define RUNTIME_BACKENDS_CPU_ROUTE_H

#include "tables/jobs.h"

/* Sets a token's top_k experts, best first, and their routing weights. */
void rt_cpu_route(const rt_routing *routing, int64_t token, int32_t *chosen, float *mix);

#endif
