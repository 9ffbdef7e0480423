#ifndef RUNTIME_CORE_CONTEXT_H
#define RUNTIME_CORE_CONTEXT_H

#include "backends/interface/backend.h"
#include "budget.h"
#include "buffer.h"
#include "faults.h"
#include "ranks/ranks.h"

struct rt_context {
  rt_error error;
  const rt_backend *backend;
  rt_device *device; /* NULL if creation failed. */
  rt_buffer scratch, arrivals, spread_cache;
  rt_faults faults;
  rt_budget budget;
  rt_ranks ranks;
  int32_t shared_models;  /* How many rank 0 has had the others load. */
  int32_t host_threads;   /* As in rt_environment. */
  struct rt_split *split; /* Of the model that is making a pass, or NULL. */
  int32_t chunk_tokens;   /* Likewise: the most for a chunk of its QMoE layers, or 0. */
  /* While set, operators check their arguments and reserve scratch, but enqueue nothing. */
  bool dry_run;
  int64_t most_positions; /* Each attention with rotary tables lowers it to their length. */
  /* While set, a capture is libruntime's own, and pins no buffer: it is made anew after a growth.
   */
  bool recording;
  bool has_callers_inputs;      /* The pass is rt_model_run's, and no decoder's. */
  uint32_t running_format;      /* The abi_version of the program that is making a pass, or 0. */
  struct rt_observer *observer; /* NULL unless a profile is being taken. */
  int64_t operand_bytes;        /* Of the last call, for that. */
  uint64_t growths;             /* Of any rt_buffer. */
  int (*load_progress)(void *user_data, uint64_t loaded_bytes, uint64_t total_bytes);
  void *user_data;
  rt_context_info info;
  char backend_name[32];
  rt_error notice;
  char tuning_file[PATH_MAX]; /* Empty if there can be none. */
};

/* The first step of every entry point: fails for NULL, and for a context that never opened. */
static inline rt_status rt_context_check(const rt_context *context) {
  return context && context->device ? RT_OK : RT_INVALID_ARGUMENT;
}

/* Gives a new context its back end and device. Only NULL or "auto" tries more than one back end. */
rt_status rt_open_backend(rt_context *context, const rt_context_options *options,
                          const rt_environment *environment);

/* A context on the CPU that works beside a GPU's. Destroy it after a failure too. */
rt_status rt_open_host_context(rt_context *context, rt_context **host);

/* Takes over its message, if the status is a failure. */
static inline rt_status rt_from_host_context(rt_context *context, const rt_context *host,
                                             rt_status status) {
  if (status != RT_OK) context->error = host->error;
  return status;
}

/* Adds a line to what the context's notice says. */
void rt_add_notice(rt_context *context, const char *message);

#endif
