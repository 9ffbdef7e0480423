/* The smallest decoder: token and position embeddings, then one attention that gives the logits. */
#ifndef TEST_RUNTIME_MODEL_TOY_DECODER_H
#define TEST_RUNTIME_MODEL_TOY_DECODER_H

#include <stdbool.h>

#include "onnx-to-hip/program.h"

enum { TOY_HEAD = 8, TOY_VOCABULARY = 2 * TOY_HEAD, TOY_POSITIONS = 800 };
enum { TOY_IDS, TOY_MASK, TOY_POSITION_IDS, TOY_PAST_KEY, TOY_PAST_VALUE, TOY_INPUTS };
enum { TOY_PRESENT_KEY, TOY_PRESENT_VALUE, TOY_LOGITS, TOY_OUTPUTS };

/* Its ids are int64, and its mask and positions int32. */
rt_program toy_decoder(void);

/* The same with a convolution and a linear attention, and with three streams of positions. The two
 * states follow the other tensors, or without attention take the places of the caches. */
rt_program toy_recurrent_decoder(bool attends);
enum { TOY_STATES = 2, TOY_STREAMS = 3, TOY_TAPS = 3 };

/* Of its code so far, dry ones included. */
extern _Thread_local int64_t toy_passes;

#endif
