// The files that a compile refers to, and the one that it writes.
#ifndef ONNX_TO_HIP_LIB_DRIVER_FILES_H
#define ONNX_TO_HIP_LIB_DRIVER_FILES_H

#include "mlir/IR/BuiltinOps.h"

#include <filesystem>
#include <set>

namespace onnx_to_hip {

/// Checks that each external constant lies within its file, without reading it. Makes its path
/// absolute, records the file's size, and adds the file to `dataFiles`.
llvm::LogicalResult checkDataFiles(mlir::ModuleOp module, const std::filesystem::path &model,
                                   std::set<std::filesystem::path> &dataFiles);

/// Rewrites those paths to start at the output's folder, from where libruntime will follow them.
void makeDataFilesRelative(mlir::ModuleOp module, const std::filesystem::path &output);

/// Refuses an output that cannot be replaced, or that is one of `sources`.
llvm::LogicalResult checkOutput(const std::filesystem::path &output,
                                const std::set<std::filesystem::path> &sources, mlir::Location loc);

/// Replaces the output in one step, or not at all.
llvm::LogicalResult writeOutput(const std::filesystem::path &output,
                                llvm::function_ref<void(llvm::raw_ostream &)> write,
                                mlir::Location loc);

} // namespace onnx_to_hip

#endif
