// The files that a compile refers to.
#ifndef ONNX_TO_HIP_DRIVER_DATAFILES_H
#define ONNX_TO_HIP_DRIVER_DATAFILES_H

#include "mlir/IR/BuiltinOps.h"

#include <filesystem>
#include <set>

namespace onnx_to_hip {

/// Checks that each external constant lies within its file, without reading it. Makes its path
/// absolute, records the file's size, and adds the file to `dataFiles`.
llvm::LogicalResult checkDataFiles(mlir::ModuleOp module, const std::filesystem::path &model,
                                   std::set<std::filesystem::path> &dataFiles);

/// Reads each of the hip dialect's external constants, and gives it the digest of its bytes.
llvm::LogicalResult recordDigests(mlir::ModuleOp module);

/// Rewrites those paths to start at the output's folder, from where libruntime will follow them.
void makeDataFilesRelative(mlir::ModuleOp module, const std::filesystem::path &output);

/// The data files that MLIR text names. It is read in parts if `splitMarker` is not empty, and a
/// part that does not parse names none. One that nests too deeply is an error.
llvm::Expected<std::set<std::filesystem::path>> dataFilesOfMlir(llvm::StringRef text,
                                                                llvm::StringRef splitMarker,
                                                                const std::filesystem::path &model);

} // namespace onnx_to_hip

#endif
