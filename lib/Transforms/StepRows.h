#ifndef ONNX_TO_HIP_LIB_TRANSFORMS_STEPROWS_H
#define ONNX_TO_HIP_LIB_TRANSFORMS_STEPROWS_H

#include "mlir/IR/Block.h"
#include "mlir/IR/ValueRange.h"

namespace onnx_to_hip {

/// Those of its dynamic dimensions, where the op that makes it states them.
std::optional<mlir::ValueRange> dynamicSizesOf(mlir::Value tensor);

/// The values that are computed from these by arithmetic on sizes, and these themselves.
llvm::DenseSet<mlir::Value> sizesThatFollow(mlir::Block &block, llvm::ArrayRef<mlir::Value> sizes);

/// After the last layer that looks back, a token is needed only if its logits are. This keeps only
/// those of `rows` from as soon after `lastCarrier` as it can. `tokens` is the count of all, and
/// the block returns the logits first. It fails if not even those have one row for each token.
llvm::LogicalResult keepOnlyRows(mlir::Operation *lastCarrier, mlir::Value tokens,
                                 mlir::Value rows);

} // namespace onnx_to_hip

#endif
