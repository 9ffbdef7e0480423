#ifndef ONNX_TO_HIP_CONVERSION_PASSES_H
#define ONNX_TO_HIP_CONVERSION_PASSES_H

#include "mlir/IR/PatternMatch.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"

namespace onnx_to_hip {

constexpr const char *kDefaultSymbol = "onnx_to_hip_program";

/// Everything that the passes read or write.
void registerDialects(mlir::DialectRegistry &registry);

/// Applies the patterns from the first op on, and meanwhile folds ops and erases dead ones.
void rewriteInOrder(mlir::Operation *op, mlir::RewritePatternSet patterns);

/// MLIR's CSE, folding and removal of dead code. The canonicalizer would also cast empty tensors to
/// static types, which no call can take.
void simplify(mlir::Operation *op);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "onnx-to-hip/Passes.h.inc"

} // namespace onnx_to_hip

#endif
