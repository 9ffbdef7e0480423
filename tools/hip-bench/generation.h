/* Times a whole decoder by the wall clock, through the public API. */
#ifndef HIP_BENCH_GENERATION_H
#define HIP_BENCH_GENERATION_H

#include "options.h"
#include "progress_bar.h"

/* The bar is the context's. Returns false after reporting an error. */
bool bench_decoder(rt_context *context, const options *chosen, progress_bar *bar);

#endif
