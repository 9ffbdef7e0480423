#include "offer.h"

#include <inttypes.h>

#include "base/byte_count.h"
#include "load.h"
#include "needs.h"
#include "platform/host_memory.h"
#include "tables/digest.h"

enum { USUAL_STEP_TOKENS = 2048, USUAL_CACHE_TOKENS = 8192, USUAL_PIECE_BYTES = 128 << 20 };
/* Of the room: at most one part in so many goes to each of these, unless the caller asks. */
enum { WORK_PART = 4, CACHE_PART = 8, PIECE_PART = 32 };
/* What stays free of a card and of the host, for the driver and other programs to grow into. */
enum { DRIVERS_PART = 32, HOSTS_PART = 16 };

/* A layer stays whole if a load cannot stop between two of its experts. */
static rt_status measure_layers(const rt_model *model) {
  const rt_program *program = model->program;
  rt_layer_size *layers = model->deal.layers;
  for (int32_t i = 0; i < model->deal.layer_count; i++)
    layers[i].experts = program->layers[i].experts;
  for (int32_t i = 0; i < program->constant_count; i++) {
    rt_layer_size *layer = rt_layer_of(model, i);
    rt_load_plan plan;
    if (!layer) continue;
    RT_TRY(rt_plan_load(&model->frame.context->error, &program->constants[i], &plan));
    layer->expert_bytes += (int64_t)program->constants[i].bytes / layer->experts;
    if (plan.parts % layer->experts) layer->experts = 0;
  }
  return RT_OK;
}

static uint64_t fingerprint_of(const rt_model *model) {
  const rt_program *program = model->program;
  uint64_t hash = 0;
  for (int32_t i = 0; i < program->constant_count; i++) {
    const rt_program_constant *constant = &program->constants[i];
    if (!rt_layer_of(model, i)) continue;
    const uint64_t facts[] = {(uint64_t)i, constant->bytes,
                              constant->load ? constant->load->kind : 0,
                              constant->data ? rt_digest_part(constant->data, 0, constant->bytes)
                              : program->digests ? program->digests[i]
                                                 : 0};
    hash = XXH3_64bits_withSeed(facts, sizeof facts, hash);
  }
  return hash;
}

static int64_t largest_expert(const rt_deal *deal) {
  int64_t most = 0;
  for (int32_t i = 0; i < deal->layer_count; i++)
    if (deal->layers[i].experts) most = rt_max(most, deal->layers[i].expert_bytes);
  return most;
}

static int64_t asked_step_tokens(const rt_model *model) {
  return model->options.step_tokens ? model->options.step_tokens : USUAL_STEP_TOKENS;
}

/* Without a budget, the CPU only takes memory as it is written. */
static bool plans_room(const rt_context *context) {
  return context->device->family || context->budget.limit;
}

static rt_status refuse(const rt_model *model, int64_t bytes, int64_t room) {
  rt_context *context = model->frame.context;
  const bool is_old =
      model->program->abi_version < RT_FORMAT_WITH_LAYERS && context->device->family;
  return rt_fail(
      &context->error, RT_OUT_OF_MEMORY,
      "the model needs %" PRId64 " bytes (%s) for its weights%s%s, but %" PRId64
      " (%s) are free on %s%s%s",
      bytes, rt_shown_size(bytes).text, rt_bytes_to_deal(&model->deal) ? " besides experts" : "",
      model->cache_bytes ? " and for its cache" : "", room, rt_shown_size(room).text,
      context->device->card.name, context->budget.limit ? " within the memory budget" : "",
      is_old ? "; once it is compiled again, its experts can stay in host memory" : "");
}

/* This rank's part of it. A GPU's experts are pinned, so swap is no room for them. */
static int64_t host_room(const rt_context *context) {
  const bool pins = context->device->family;
  const uint64_t all = rt_free_host_bytes(!pins);
  const int64_t bytes = all < RT_PLENTY ? (int64_t)all : RT_PLENTY;
  return (bytes - (pins ? bytes / HOSTS_PART : 0)) / rt_max(context->ranks.local_count, 1);
}

/* The offer's step is set, and `left` is the room beside the other weights and the cache. */
static void offer_room(const rt_model *model, int64_t room, int64_t left, rt_offer *offer) {
  const rt_context *context = model->frame.context;
  const rt_budget *budget = &context->budget;
  const rt_card *card = &context->device->card;
  offer->left_bytes = offer->most_bytes = offer->easy_bytes = rt_max(left, 0);
  if (!plans_room(context)) return;
  int64_t wanted = rt_step_needs(model, offer->step_tokens);
  if (!model->options.cache_tokens)
    wanted +=
        rt_min(rt_cache_needs(model, USUAL_CACHE_TOKENS, offer->step_tokens), room / CACHE_PART);
  if ((uint64_t)room != budget->limit - budget->used)
    wanted += (int64_t)card->memory_bytes / DRIVERS_PART;
  offer->easy_bytes = rt_max(left - wanted, 0);
  offer->most_bytes = rt_max(left - rt_step_needs(model, 1), 0);
  offer->piece_bytes =
      rt_max(largest_expert(&model->deal), rt_min(USUAL_PIECE_BYTES, room / PIECE_PART));
  if (context->backend->offloading && (budget->limit || !card->integrated) &&
      rt_room_of_pieces(offer->piece_bytes) <= offer->most_bytes)
    offer->host_bytes = host_room(context);
}

rt_status rt_make_offer(rt_model *model, rt_offer *offer) {
  rt_context *context = model->frame.context;
  const rt_device *device = context->device;
  int64_t room = 0;
  RT_TRY(measure_layers(model));
  RT_TRY(rt_count_free_bytes(context, &room));
  /* An APU may report only the part of the host's memory that is set aside for it. */
  if (device->card.integrated && !context->budget.limit) room += host_room(context);

  *offer = (rt_offer){.step_tokens = rt_fit_step(model, asked_step_tokens(model), room / WORK_PART),
                      .fingerprint = model->number ? fingerprint_of(model) : 0};
  if (plans_room(context) && model->options.cache_tokens)
    model->cache_bytes = rt_cache_needs(model, model->options.cache_tokens, offer->step_tokens);
  const int64_t needed = model->cache_bytes + rt_whole_bytes(model, context->info.rank);
  if (needed > room) return refuse(model, needed, room);

  if (!device->family && model->number) room = rt_min(room, host_room(context));
  offer_room(model, room, room - needed, offer);
  return RT_OK;
}

void rt_lower_offer(const rt_model *model, int64_t taken_bytes, rt_offer *offer) {
  const int64_t left = offer->left_bytes - taken_bytes;
  if (plans_room(model->frame.context) && taken_bytes > offer->easy_bytes)
    offer->step_tokens = rt_fit_step(model, offer->step_tokens, left / 4 * 3);
}

void rt_settle_step(rt_model *model) {
  const rt_deal *deal = &model->deal;
  int64_t tokens = RT_CHUNK_TOKENS;
  for (int32_t rank = 0; rank < deal->rank_count; rank++)
    tokens = rt_min(tokens, deal->offers[rank].step_tokens);
  const int64_t own = deal->offers->step_tokens;
  const bool is_tight = deal->layer_count && own < asked_step_tokens(model);
  model->most_step_tokens = is_tight ? own : INT64_MAX;
  model->chunk_tokens = model->split || is_tight ? (int32_t)tokens : 0;
  if (model->step) model->step->chunk_tokens = model->chunk_tokens;
}
