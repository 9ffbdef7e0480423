// A step is right only if each token's other layers depend on that token alone.
#ifndef ONNX_TO_HIP_LIB_TRANSFORMS_TOKENMIXING_H
#define ONNX_TO_HIP_LIB_TRANSFORMS_TOKENMIXING_H

#include "mlir/IR/Operation.h"

namespace onnx_to_hip {

/// In a decoder as it was exported: an op that combines along the length of its feeds, or null.
mlir::Operation *findLookAlongSequence(mlir::Operation *lastCarrier,
                                       llvm::ArrayRef<mlir::Value> feeds);

/// In a step: an op through which one token would see another, or null.
mlir::Operation *findMixedTokens(mlir::Block &step, mlir::Value tokens, mlir::Value rows);

} // namespace onnx_to_hip

#endif
