// The largest models that the compiler takes. They bound its time and memory, whereas limits.h
// bounds what the kernels can compute.
#ifndef ONNX_TO_HIP_DIALECT_LIMITS_H
#define ONNX_TO_HIP_DIALECT_LIMITS_H

#include "mlir/IR/BuiltinOps.h"

namespace onnx_to_hip {

constexpr int64_t kMaxOnnxBytes = INT32_MAX, kMaxMlirBytes = UINT32_MAX;
/// Messages and strings in an ONNX file. Two bytes of it can cost hundreds once parsed.
constexpr int64_t kMaxOnnxFields = 1 << 21;
constexpr int64_t kMaxNesting = 100, kMaxNameBytes = 4096;
constexpr int64_t kMaxNodes = 1 << 14, kMaxConstants = 1 << 14, kMaxOps = 1 << 18;
/// Inputs, and likewise outputs.
constexpr int64_t kMaxPorts = 4096;
/// Of one tensor. Bufferization takes cubic time in them.
constexpr int64_t kMaxViews = 256;
/// What the splat constants of a model may expand to, together.
constexpr int64_t kMaxSplatBytes = 1 << 29;

/// Reports "<what> is <found>; expected at most <most>".
llvm::LogicalResult checkAtMost(mlir::Location loc, const llvm::Twine &what, int64_t found,
                                int64_t most);

/// For MLIR that has just been parsed. Its printer recurses without a limit, and expands aliases.
llvm::LogicalResult checkNesting(mlir::Operation *root, size_t textBytes);

/// For a verified module in either dialect.
llvm::LogicalResult checkLimits(mlir::ModuleOp module);

} // namespace onnx_to_hip

#endif
