// What makes a model a decoder, and the function that hip-make-step derives from one.
#ifndef ONNX_TO_HIP_CONVERSION_DECODERS_H
#define ONNX_TO_HIP_CONVERSION_DECODERS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <string>

namespace onnx_to_hip {

/// On a decoder that has no step function: why.
constexpr llvm::StringLiteral kUnpackedAttr = "hip.unpacked";

/// Whether it takes tokens and has layers that look back, whatever else stands in the way.
bool resemblesDecoder(mlir::func::FuncOp function);
/// Whether its tokens come packed, for PagedAttention.
bool isPagedExport(mlir::func::FuncOp function);
/// Why an engine could not run such a function, or nothing.
std::string findObstacleToGenerating(mlir::func::FuncOp function);

/// Null if there is none of that name.
mlir::Value inputNamed(mlir::func::FuncOp function, llvm::StringRef name);
mlir::Value outputNamed(mlir::func::FuncOp function, llvm::StringRef name);

} // namespace onnx_to_hip

#endif
