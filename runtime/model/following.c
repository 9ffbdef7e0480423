/* What the ranks above 0 do. They run no code of the model, and hold nothing of it but experts. */
#include <dlfcn.h>
#include <stdio.h>

#include "core/teamwork.h"
#include "state.h"

/* The model's path follows it. */
typedef struct load_order {
  rt_model_options options;
  int32_t batch_invariant, int8_planes;
} load_order;

rt_status rt_order_load(rt_context *context, rt_model_source *source) {
  char path[PATH_MAX] = {0};
  Dl_info binary;
  if (!dladdr(source->program, &binary) || !realpath(binary.dli_fname, path))
    return rt_fail(&context->error, RT_FILE_ERROR,
                   "the other ranks need a model.so to open, but this program's cannot be found");
  const load_order order = {source->options, context->device->batch_invariant,
                            context->device->int8_planes};
  source->number = ++context->shared_models;
  RT_TRY(rt_give_order(context, RT_LOAD, source->number, &order, sizeof order));
  rt_ranks_announce(&context->ranks, path, sizeof path);
  return RT_OK;
}

/* A failure is rank 0's to report. */
static void load(rt_context *context, const rt_order *order, rt_model **latest) {
  load_order details;
  char path[PATH_MAX];
  memcpy(&details, order->details, sizeof details);
  rt_ranks_announce(&context->ranks, path, sizeof path);
  context->device->batch_invariant = details.batch_invariant;
  context->device->int8_planes = details.int8_planes;
  rt_model_source source = {.options = details.options, .number = order->model};
  source.opened = rt_program_open(context, path, &source.program);
  rt_model *model = NULL;
  if (rt_load_model(context, &source, &model) != RT_OK) {
    rt_program_close(source.program);
    return;
  }
  model->earlier = *latest;
  *latest = model;
}

static void unload(rt_model **link) {
  rt_model *model = *link;
  const rt_program *program = model->program;
  *link = model->earlier;
  rt_model_destroy(model);
  rt_program_close(program);
}

/* It waits for its GPU, so that the watchdog also finds one that hangs, its own or another's. */
static rt_status run_layer(rt_context *context, const rt_model *model, const rt_order *order) {
  rt_watch(context->ranks.dog, "in a layer", RT_FOR_WORK);
  context->split = model->split;
  context->chunk_tokens = model->chunk_tokens;
  const rt_status status = rt_follow_split_layer(context, order->details);
  context->split = NULL;
  context->chunk_tokens = 0;
  RT_TRY(status);
  RT_TRY(context->backend->synchronize(context->device));
  rt_watch(context->ranks.dog, NULL, RT_FOR_WORK);
  return RT_OK;
}

static rt_status obey(rt_context *context, rt_model **latest) {
  for (;;) {
    rt_order order;
    rt_ranks_announce(&context->ranks, &order, sizeof order);
    if (order.kind == RT_DISMISS) return RT_OK;
    if (order.kind == RT_LOAD) {
      load(context, &order, latest);
      continue;
    }
    rt_model **link = latest;
    while (*link && (*link)->number != order.model) link = &(*link)->earlier;
    if (!*link) return rt_fail(&context->error, RT_INVALID_ARGUMENT, "it lacks rank 0's model");
    if (order.kind == RT_UNLOAD)
      unload(link);
    else
      RT_TRY(run_layer(context, *link, &order));
  }
}

rt_status rt_context_follow(rt_context *context) {
  RT_TRY(rt_context_check(context));
  if (!context->ranks.count || !context->ranks.rank)
    return rt_fail(&context->error, RT_INVALID_ARGUMENT,
                   "only a rank above 0 follows, and only once");
  char who[32];
  snprintf(who, sizeof who, "rank %d", context->ranks.rank);
  rt_model *latest = NULL;
  const rt_status status = rt_locate(&context->error, obey(context, &latest), who);
  while (latest) unload(&latest);
  context->ranks.is_out_of_step = status != RT_OK;
  rt_end_teamwork(context);
  return status;
}
