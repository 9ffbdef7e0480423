#ifndef ONNX_TO_HIP_LIB_DRIVER_GENERATION_H
#define ONNX_TO_HIP_LIB_DRIVER_GENERATION_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace onnx_to_hip {

/// Why rt_decoder_create would refuse this function of the hip dialect. Empty if it would not, or
/// if nothing suggests that the model is meant to generate.
std::string findObstacleToGenerating(mlir::func::FuncOp function);

} // namespace onnx_to_hip

#endif
