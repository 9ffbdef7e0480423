/* What a model holds between runs. */
#ifndef RUNTIME_MODEL_STATE_H
#define RUNTIME_MODEL_STATE_H

#include "core/context.h"
#include "dealing.h"
#include "onnx-to-hip/program.h"
#include "ops/split.h"

enum { RT_FORMAT_WITH_LAYERS = 5 };

/* An intermediate tensor's slot, or the device's side of an input or output. */
typedef struct rt_storage {
  rt_buffer buffer;
  uint64_t needed; /* Bytes, for the planned shapes. */
} rt_storage;

/* What the host has seen of an input that is one int32. */
typedef struct rt_hint {
  int32_t value;
  bool is_known, is_wanted;
} rt_hint;

struct rt_model {
  rt_frame frame; /* First, so that the rt_frame_* functions can find the model. */
  const rt_program *program;
  rt_model *step; /* A decoder's, which borrows the constants. */
  void **constants;
  rt_buffer small_constants; /* Some of them may lie in this. */
  int32_t constant_count;
  /* As the program sees them: the planned shapes, and device memory. */
  rt_tensor *inputs, *outputs;
  rt_storage *input_storage, *output_storage, *slots;
  uintptr_t *sorted_constants;
  rt_hint *hints;         /* One for each input. */
  int64_t most_positions; /* As the last dry pass found them. */
  bool planned;           /* A dry pass has accepted the inputs' shapes. */
  bool is_embedded;       /* In a program that neither records nor captures its runs. */
  rt_launch_log *launches;
  int32_t number;       /* By which the other ranks know it, or 0. */
  bool is_on_all_ranks; /* They have loaded it too. */
  rt_model_options options;
  int64_t cache_bytes;      /* What it has left room for, if the options ask. */
  int64_t most_step_tokens; /* Likewise, if that is fewer than they ask. Else INT64_MAX. */
  int32_t chunk_tokens; /* The most that every rank has left room for, or 0 with room to spare. */
  rt_deal deal;
  rt_split *split;   /* NULL if all weights are on the device. A step borrows it. */
  void *own_experts; /* The split tensors' parts on the device. */
  rt_placement placement;
  char *placement_text;
  rt_model *earlier; /* Among those that a rank above 0 holds. */
};

/* NULL for a constant that has to stay whole. */
static inline rt_layer_size *rt_layer_of(const rt_model *model, int32_t constant) {
  if (!model->deal.layer_count || !model->program->constants[constant].bytes) return NULL;
  const int32_t layer = model->program->constant_layers[constant];
  return layer >= 0 && model->deal.layers[layer].experts ? &model->deal.layers[layer] : NULL;
}

/* With a number, all ranks must call it, and they succeed or fail together. A rank that has no
 * program says why in `opened`. own_file is NULL, or as for rt_private_create_model. */
typedef struct rt_model_source {
  const rt_program *program;
  rt_status opened;
  const char *own_file;
  rt_model_options options;
  int32_t number;
} rt_model_source;
rt_status rt_load_model(rt_context *context, const rt_model_source *source, rt_model **model);

/* Has the other ranks call that too, and sets the number. */
rt_status rt_order_load(rt_context *context, rt_model_source *source);

/* Stands for every tensor in a dry pass, and for an empty one in any pass. Nothing reads it. */
void *rt_placeholder(void);

/* Plans for a run on device tensors and binds them, for rt_make_pass to follow. Their data is taken
 * on trust, and so may overlap. */
rt_status rt_bind_tensors(rt_model *model, const rt_run_args *args);

/* Runs the program's code once. */
rt_status rt_make_pass(rt_model *model);

uint64_t rt_weight_bytes(const rt_program *program);

/* Those of the constants that are not dealt out, which rank 0 holds. */
static inline int64_t rt_whole_bytes(const rt_model *model, int32_t rank) {
  return rank ? 0 : (int64_t)rt_weight_bytes(model->program) - rt_bytes_to_deal(&model->deal);
}

/* A missing last file or an unknown load should not wait for gigabytes of the others. */
rt_status rt_check_sources(const rt_model *model, const char *own_file);
/* Fills the constants, and allocates those that are whole. Free them after a failure too. With
 * other ranks, each split constant gets this one's part of its digest, which they must add up. */
rt_status rt_upload_weights(rt_model *model, const char *own_file, uint64_t *digest_parts);
rt_status rt_check_added_digests(const rt_model *model, const uint64_t *digests);
void rt_free_weights(rt_model *model);

#endif
