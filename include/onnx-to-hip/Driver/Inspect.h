#ifndef ONNX_TO_HIP_DRIVER_INSPECT_H
#define ONNX_TO_HIP_DRIVER_INSPECT_H

#include "onnx-to-hip/Driver/Compile.h"

namespace onnx_to_hip {

/// Describes the model on standard output, as far as it can be read, and writes no file. Then it
/// prints a compile's diagnostics on standard error, and fails if a compile would.
llvm::LogicalResult inspect(const CompileOptions &options, bool asJson);

} // namespace onnx_to_hip

#endif
