/* Describing, creating and destroying a model. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/sized_struct.h"
#include "core/checks.h"
#include "core/teamwork.h"
#include "embedding.h"
#include "offer.h"
#include "placing.h"

enum { FORMAT_WITH_STEPS = 4 };

static rt_status check_program(rt_context *context, const rt_program *program) {
  if (!program) return rt_fail(&context->error, RT_INVALID_ARGUMENT, "program is NULL");
  if (program->abi_version == 0)
    return rt_fail(&context->error, RT_INVALID_ARGUMENT, "program is not a compiled model");
  if (program->abi_version > RT_ABI_VERSION)
    return rt_fail(&context->error, RT_UNSUPPORTED,
                   "the model was compiled for ABI version %" PRIu32
                   ", but this libruntime supports up to version %d; update libruntime",
                   program->abi_version, RT_ABI_VERSION);
  return RT_OK;
}

rt_status rt_model_describe(rt_context *context, const rt_program *program, rt_model_info *info) {
  RT_TRY(rt_context_check(context));
  RT_TRY(check_program(context, program));
  rt_model_info own;
  RT_TRY(rt_read_sized(&context->error, "rt_model_info", info,
                       RT_SIZE_THROUGH(rt_model_info, weight_bytes), &own, sizeof own));
  own = (rt_model_info){.struct_size = own.struct_size,
                        .abi_version = program->abi_version,
                        .input_count = program->input_count,
                        .output_count = program->output_count,
                        .inputs = program->inputs,
                        .outputs = program->outputs,
                        .weight_bytes = rt_weight_bytes(program)};
  memcpy(info, &own, own.struct_size < sizeof own ? own.struct_size : sizeof own);
  return RT_OK;
}

static int32_t count_layers(const rt_program *program) {
  return program->abi_version < RT_FORMAT_WITH_LAYERS ? 0 : (int32_t)program->layer_count;
}

/* One spare element, so that NULL always means failure. */
static void *zeroed(int32_t count, size_t size) { return calloc((size_t)count + 1, size); }

/* False if there is no memory. */
static bool make_frame(rt_model *model) {
  const rt_program *program = model->program;
  model->frame.inputs = model->inputs = zeroed(program->input_count, sizeof(rt_tensor));
  model->outputs = zeroed(program->output_count, sizeof(rt_tensor));
  model->input_storage = zeroed(program->input_count, sizeof(rt_storage));
  model->output_storage = zeroed(program->output_count, sizeof(rt_storage));
  model->slots = zeroed(program->buffer_count, sizeof(rt_storage));
  model->hints = zeroed(program->input_count, sizeof(rt_hint));
  model->frame.constants = (const void *const *)model->constants;
  return model->hints && model->inputs && model->outputs && model->input_storage &&
         model->output_storage && model->slots;
}

static bool make_step(rt_model *model) {
  if (model->program->abi_version < FORMAT_WITH_STEPS || !model->program->step) return true;
  model->step = malloc(sizeof *model->step);
  if (!model->step) return false;
  *model->step = (rt_model){.frame.context = model->frame.context,
                            .program = model->program->step,
                            .constants = model->constants,
                            .constant_count = model->constant_count,
                            .sorted_constants = model->sorted_constants};
  return make_frame(model->step);
}

static bool make_deal(rt_model *model) {
  const rt_program *program = model->program;
  rt_deal *deal = &model->deal;
  deal->rank_count = model->number ? model->frame.context->ranks.count : 1;
  deal->layer_count = count_layers(program);
  deal->layers = zeroed(deal->layer_count, sizeof *deal->layers);
  deal->offers = zeroed(deal->rank_count, sizeof *deal->offers);
  deal->shares = zeroed(deal->rank_count * deal->layer_count, sizeof *deal->shares);
  return deal->layers && deal->offers && deal->shares;
}

/* A model on its way. It starts zeroed. */
typedef struct creation {
  rt_model *model;
  rt_offer offer;
  uint64_t *digests;
} creation;

static rt_status begin(rt_context *context, const rt_model_source *source, creation *own) {
  RT_TRY(source->opened);
  const rt_program *program = source->program;
  RT_TRY(check_program(context, program));
  rt_model *model = own->model = calloc(1, sizeof *model);
  if (!model) return rt_out_of_host_memory(&context->error);
  model->frame.context = context;
  model->program = program;
  model->number = source->number;
  model->options = source->options;
  model->constant_count = program->constant_count;
  model->constants = (void **)zeroed(program->constant_count, sizeof(void *));
  model->sorted_constants = zeroed(program->constant_count, sizeof(uintptr_t));
  own->digests = zeroed(program->constant_count, sizeof *own->digests);
  if (!model->constants || !model->sorted_constants || !own->digests || !make_frame(model) ||
      !make_step(model) || !make_deal(model))
    return rt_out_of_host_memory(&context->error);
  RT_TRY(rt_check_sources(model, source->own_file));
  return rt_make_offer(model, &own->offer);
}

static rt_status fill(const creation *own, const char *own_file) {
  rt_model *model = own->model;
  rt_context *context = model->frame.context;
  rt_settle_step(model);
  const rt_status status = rt_upload_weights(model, own_file, own->digests);
  if (model->number) rt_watch(context->ranks.dog, "pinning its experts", RT_FOR_STARTING);
  if (status == RT_OK && model->split) rt_pin_experts(context, &model->split->offload);
  if (model->number) rt_watch(context->ranks.dog, NULL, RT_FOR_WORK);
  RT_TRY(status);
  for (int32_t i = 0; i < model->constant_count; i++)
    model->sorted_constants[i] = (uintptr_t)model->constants[i];
  qsort(model->sorted_constants, (size_t)model->constant_count, sizeof(uintptr_t),
        rt_compare_addresses);
  return RT_OK;
}

static rt_status create_alone(rt_context *context, const rt_model_source *source, creation *own) {
  RT_TRY(begin(context, source, own));
  *own->model->deal.offers = own->offer;
  RT_TRY(rt_place_experts(own->model, own->model->deal.offers));
  return fill(own, source->own_file);
}

static rt_status create_together(rt_context *context, const rt_model_source *source,
                                 creation *own) {
  const rt_ranks *ranks = &context->ranks;
  rt_error *error = &context->error;
  const rt_status begun = begin(context, source, own), agreed = rt_ranks_agree(ranks, error, begun);
  if (begun != RT_OK || agreed != RT_OK) return agreed;
  rt_model *model = own->model;
  rt_ranks_gather(ranks, &own->offer, sizeof own->offer, model->deal.offers);
  RT_TRY(rt_ranks_agree(ranks, error, rt_place_experts(model, &own->offer)));
  rt_ranks_gather(ranks, &own->offer, sizeof own->offer, model->deal.offers);
  RT_TRY(rt_ranks_agree(ranks, error, fill(own, source->own_file)));
  rt_ranks_add_words(ranks, own->digests, model->constant_count);
  RT_TRY(rt_check_added_digests(model, own->digests));
  model->is_on_all_ranks = true;
  return RT_OK;
}

rt_status rt_load_model(rt_context *context, const rt_model_source *source, rt_model **model) {
  creation own = {0};
  const rt_status status = (source->number ? create_together : create_alone)(context, source, &own);
  free(own.digests);
  if (status == RT_OK)
    *model = own.model;
  else
    rt_model_destroy(own.model);
  return status;
}

static rt_status create(rt_context *context, const rt_program *program,
                        const rt_model_options *options, const char *own_file, rt_model **model) {
  if (model) *model = NULL;
  RT_TRY(rt_context_check(context));
  rt_error *error = &context->error;
  if (!model) return rt_fail(error, RT_INVALID_ARGUMENT, "model is NULL");
  RT_TRY(check_program(context, program));
  rt_model_source source = {program, .own_file = own_file};
  if (options)
    RT_TRY(rt_read_sized(error, "rt_model_options", options,
                         RT_SIZE_THROUGH(rt_model_options, logit_rows), &source.options,
                         sizeof source.options));
  RT_TRY(rt_check_within(error, "step_tokens", source.options.step_tokens, 0, INT32_MAX));
  RT_TRY(rt_check_within(error, "cache_tokens", source.options.cache_tokens, 0, INT64_MAX));
  RT_TRY(rt_check_within(error, "logit_rows", source.options.logit_rows, 0, INT32_MAX));
  if (context->info.rank)
    return rt_fail(error, RT_INVALID_ARGUMENT,
                   "only rank 0 creates models; the others call rt_context_follow");
  if (context->ranks.count && count_layers(program)) RT_TRY(rt_order_load(context, &source));
  return rt_load_model(context, &source, model);
}

rt_status rt_private_create_model(rt_context *context, const rt_program *program,
                                  const char *own_file, rt_model **model) {
  const rt_status status = create(context, program, NULL, own_file, model);
  if (model && *model) (*model)->is_embedded = true;
  return status;
}

rt_status rt_model_create(rt_context *context, const rt_program *program, rt_model **model) {
  return create(context, program, NULL, NULL, model);
}

rt_status rt_model_create_with(rt_context *context, const rt_program *program,
                               const rt_model_options *options, rt_model **model) {
  return create(context, program, options, NULL, model);
}

static void release(rt_context *context, rt_storage *storage, int32_t count) {
  for (int32_t i = 0; storage && i < count; i++) rt_buffer_release(context, &storage[i].buffer);
  free(storage);
}

static void free_frame(rt_model *model) {
  rt_context *context = model->frame.context;
  release(context, model->input_storage, model->program->input_count);
  release(context, model->output_storage, model->program->output_count);
  release(context, model->slots, model->program->buffer_count);
  if (model->launches) context->backend->free_log(context->device, model->launches);
  free(model->hints);
  free(model->inputs);
  free(model->outputs);
  free(model);
}

void rt_model_destroy(rt_model *model) {
  if (!model) return;
  rt_context *context = model->frame.context;
  rt_save_fault(context);
  const rt_ranks *ranks = &context->ranks;
  if (model->is_on_all_ranks && ranks->count && !ranks->rank && !ranks->is_out_of_step)
    rt_give_order(context, RT_UNLOAD, model->number, NULL, 0);
  rt_free_weights(model);
  rt_free_split(model);
  free(model->deal.layers);
  free(model->deal.offers);
  free(model->deal.shares);
  free((void *)model->constants);
  free(model->sorted_constants);
  if (model->step) free_frame(model->step);
  free_frame(model);
}
