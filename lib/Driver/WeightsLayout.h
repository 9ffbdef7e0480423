#ifndef ONNX_TO_HIP_LIB_DRIVER_WEIGHTSLAYOUT_H
#define ONNX_TO_HIP_LIB_DRIVER_WEIGHTSLAYOUT_H

#include "mlir/IR/BuiltinOps.h"

#include <filesystem>

namespace onnx_to_hip {

/// Sets weights_prepacked in each QMoE whose order neither it nor the user states, by the evidence.
/// Where that leaves doubt it fails, and leaves the node as it is.
llvm::LogicalResult settleWeightsLayout(mlir::ModuleOp module, const std::filesystem::path &model);

} // namespace onnx_to_hip

#endif
