/* Generating tokens with a compiled decoder, whose KV cache stays on the device. docs/c-api.md is
 * the manual. */
#ifndef ONNX_TO_HIP_DECODER_H
#define ONNX_TO_HIP_DECODER_H

#include "onnx-to-hip/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A batch of sequences, with their KV cache and recurrent states. A model may have several. */
typedef struct rt_decoder rt_decoder;

typedef struct rt_decoder_options {
  uint32_t struct_size;
  int32_t batch;    /* The sequences that run side by side. 0 is 1. */
  int64_t capacity; /* The most tokens in one sequence. */
} rt_decoder_options;

typedef struct rt_decoder_info {
  uint32_t struct_size; /* The library's. */
  int64_t batch, capacity, vocabulary;
  uint64_t cache_bytes;
  const int64_t *lengths; /* [batch]: the tokens that each sequence holds now. */
} rt_decoder_info;

/* All arrays are in host memory. */
typedef struct rt_step_args {
  uint32_t struct_size;
  uint32_t flags;           /* Zero. */
  int64_t count;            /* The new tokens of each sequence. */
  const int64_t *token_ids; /* [batch, count] */
  /* [batch], or NULL: how many of each row's ids count, from 1 to count. The rest are not read. */
  const int64_t *counts;
  float *logits; /* [batch, vocabulary], or NULL: those after each sequence's last token. */
  /* [batch], or NULL: where each row of logits is first at its largest, or -1 if it is all NaN. */
  int64_t *best_tokens;
} rt_step_args;

/* The model must outlive the decoder. */
rt_status rt_decoder_create(rt_model *model, const rt_decoder_options *options,
                            rt_decoder **decoder);
/* Lives as long as the decoder. */
const rt_decoder_info *rt_decoder_describe(const rt_decoder *decoder);
/* Appends tokens, and returns when the results are there. After an error the sequences are as they
 * were. */
rt_status rt_decoder_step(rt_decoder *decoder, const rt_step_args *args);
/* Forgets all but the first tokens of one sequence. A length of 0 starts it anew. If that needs a
 * window or a recurrent state that is gone, the next step computes the kept tokens again. */
rt_status rt_decoder_rewind(rt_decoder *decoder, int32_t sequence, int64_t length);
void rt_decoder_destroy(rt_decoder *decoder);

#ifdef __cplusplus
}
#endif
#endif
