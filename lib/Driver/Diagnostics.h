// How the compiler's messages are shown.
#ifndef ONNX_TO_HIP_LIB_DRIVER_DIAGNOSTICS_H
#define ONNX_TO_HIP_LIB_DRIVER_DIAGNOSTICS_H

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/Error.h"

#include <filesystem>

namespace onnx_to_hip {

/// A name must not start a line of its own, or command the terminal.
std::string withoutControls(llvm::StringRef text);

/// From now on, prints "MODEL: NODE: error: ...", or "MODEL:LINE:COLUMN: error: ..." for MLIR
/// without node names.
void printDiagnostics(mlir::MLIRContext &context, const std::filesystem::path &model,
                      llvm::raw_ostream &out);

llvm::LogicalResult report(llvm::Error error, mlir::Location loc);

} // namespace onnx_to_hip

#endif
