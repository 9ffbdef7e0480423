/* The smallest QMoE model. FC1's codes lie prepacked in a data file, and the rest is embedded. */
#ifndef TEST_RUNTIME_MODEL_TOY_LAYER_H
#define TEST_RUNTIME_MODEL_TOY_LAYER_H

#include "onnx-to-hip/program.h"

enum { LAYER_WIDTH = 64, LAYER_EXPERTS = 4 };

/* From float32 [?, LAYER_WIDTH] and [?, LAYER_EXPERTS] to float32 [?, LAYER_WIDTH]. The data file
 * is written beside the running program, under this name. NULL if that fails. */
const rt_program *toy_layer(const char *data_file_name);

#endif
