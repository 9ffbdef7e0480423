#include "dealing.h"

#include <math.h>

#include "ops/offload.h"

/* The CPU's turn in a layer costs a round trip, which pays once a chosen expert brings it so many
 * bytes on average. */
enum { WORTHWHILE_BYTES = 12 << 20 };

/* A rank's device, or its host. */
typedef struct bin {
  int64_t room, target, filled;
} bin;

typedef int64_t measure(const rt_offer *offer);

static int64_t easy_room(const rt_offer *offer) { return offer->easy_bytes; }
static int64_t most_room(const rt_offer *offer) { return offer->most_bytes; }
static int64_t host_room(const rt_offer *offer) { return offer->host_bytes; }

static int64_t room_beside_pieces(const rt_offer *offer) {
  const int64_t pieces = offer->host_bytes ? rt_room_of_pieces(offer->piece_bytes) : 0;
  return rt_max(offer->easy_bytes - pieces, 0);
}

static int64_t total_up_to(const rt_deal *deal, measure *room, int64_t level) {
  int64_t total = 0;
  for (int32_t rank = 0; rank < deal->rank_count; rank++)
    total += rt_min(room(&deal->offers[rank]), level);
  return total;
}

static int64_t total_of(const rt_deal *deal, measure *room) {
  return total_up_to(deal, room, INT64_MAX);
}

int64_t rt_bytes_to_deal(const rt_deal *deal) {
  int64_t bytes = 0;
  for (int32_t i = 0; i < deal->layer_count; i++)
    bytes += deal->layers[i].experts * deal->layers[i].expert_bytes;
  return bytes;
}

static int64_t room_with_hosts(const rt_deal *deal) {
  return total_of(deal, room_beside_pieces) + total_of(deal, host_room);
}

int64_t rt_bytes_offered(const rt_deal *deal) {
  return rt_max(room_with_hosts(deal), total_of(deal, most_room));
}

/* Gives the bins equal targets, as far as their room allows. */
static void spread(const rt_deal *deal, measure *room, int64_t bytes, bin *bins) {
  int64_t level = 0;
  for (int64_t above = bytes; level < above;) {
    const int64_t middle = (level + above) / 2;
    if (total_up_to(deal, room, middle) >= bytes)
      above = middle;
    else
      level = middle + 1;
  }
  for (int32_t rank = 0; rank < deal->rank_count; rank++) {
    const int64_t own = room(&deal->offers[rank]);
    bins[rank] = (bin){own, rt_min(own, level), 0};
  }
}

/* Each rank gives up the same part of what it would like to work with. */
static void squeeze(const rt_deal *deal, int64_t bytes, bin *bins) {
  const int64_t easy = total_of(deal, easy_room);
  const double part = (double)(bytes - easy) / (double)(total_of(deal, most_room) - easy);
  for (int32_t rank = 0; rank < deal->rank_count; rank++) {
    const rt_offer *own = &deal->offers[rank];
    const int64_t more = (int64_t)ceil(part * (double)(own->most_bytes - own->easy_bytes));
    bins[rank] = (bin){own->most_bytes, own->easy_bytes + more, 0};
  }
}

static void set_targets(const rt_deal *deal, bin *devices, bin *hosts) {
  const int64_t bytes = rt_bytes_to_deal(deal);
  if (bytes <= total_of(deal, easy_room)) {
    spread(deal, easy_room, bytes, devices);
  } else if (bytes <= room_with_hosts(deal)) {
    spread(deal, room_beside_pieces, bytes, devices);
    spread(deal, host_room, bytes - total_of(deal, room_beside_pieces), hosts);
  } else {
    squeeze(deal, bytes, devices);
  }
}

/* The bin that is furthest behind its target. So each layer is split about as the whole is. */
static int32_t choose_bin(const bin *bins, int32_t count, int64_t bytes) {
  int32_t best = 0;
  double least = INFINITY;
  for (int32_t i = 0; i < count; i++) {
    if (!bins[i].target) continue;
    const double overflow = (double)rt_max(bins[i].filled + bytes - bins[i].room, 0);
    const double fullness = ((double)bins[i].filled + (double)bytes / 2) / (double)bins[i].target;
    const double rank = overflow ? 0x1p60 * overflow : fullness;
    if (rank >= least) continue;
    least = rank;
    best = i;
  }
  return best;
}

static void deal_layer(const rt_deal *deal, int32_t layer, bin *bins) {
  const rt_layer_size size = deal->layers[layer];
  rt_share *shares = deal->shares + layer;
  for (int64_t expert = 0; expert < size.experts; expert++) {
    const int32_t chosen = choose_bin(bins, 2 * deal->rank_count, size.expert_bytes);
    rt_share *share = &shares[(int64_t)(chosen % deal->rank_count) * deal->layer_count];
    bins[chosen].filled += size.expert_bytes;
    ++*(chosen < deal->rank_count ? &share->on_device : &share->on_host);
  }
  for (int32_t rank = 0, first = 0; rank < deal->rank_count; rank++) {
    rt_share *share = &shares[(int64_t)rank * deal->layer_count];
    share->first = first;
    first += share->on_device + share->on_host;
  }
}

/* Moves the host's experts into fewer layers. Those stay evenly spaced, so that a prompt's can
 * stream behind the layers between. */
static void gather_hosts_experts(const rt_deal *deal, int64_t host_bytes) {
  int64_t due = 0, placed = 0;
  for (int32_t i = 0; i < deal->layer_count; i++) {
    const rt_layer_size size = deal->layers[i];
    rt_share *share = &deal->shares[i];
    if (!size.experts || !size.expert_bytes) continue;
    due += share->on_host * size.expert_bytes;
    const int64_t wanted = due > placed ? rt_max(due - placed, size.experts * WORTHWHILE_BYTES) : 0;
    share->on_host = (int32_t)rt_min(
        rt_ceil_div(rt_min(wanted, rt_max(host_bytes - placed, 0)), size.expert_bytes),
        size.experts);
    share->on_device = (int32_t)size.experts - share->on_host;
    placed += share->on_host * size.expert_bytes;
  }
}

bool rt_deal_experts(const rt_deal *deal) {
  bin *bins = calloc(2 * (size_t)deal->rank_count, sizeof *bins);
  if (!bins) return false;
  set_targets(deal, bins, bins + deal->rank_count);
  for (int32_t layer = 0; layer < deal->layer_count; layer++) deal_layer(deal, layer, bins);
  /* Ranks would gather in different layers, and then wait for each other's CPUs. */
  if (deal->rank_count == 1) gather_hosts_experts(deal, bins[1].filled);
  free(bins);
  return true;
}
