#ifndef ONNX_TO_HIP_CONVERSION_PASSES_H
#define ONNX_TO_HIP_CONVERSION_PASSES_H

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"

namespace onnx_to_hip {

constexpr const char *kDefaultSymbol = "onnx_to_hip_program";

/// Everything that the passes read or write.
void registerDialects(mlir::DialectRegistry &registry);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "onnx-to-hip/Passes.h.inc"

} // namespace onnx_to_hip

#endif
