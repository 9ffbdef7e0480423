#ifndef ONNX_TO_HIP_IMPORT_IMPORT_H
#define ONNX_TO_HIP_IMPORT_IMPORT_H

#include "mlir/IR/BuiltinOps.h"

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace onnx_to_hip {

/// The tensors at which to cut a graph. Without outputs, the graph's own are meant.
struct CutPoints {
  std::vector<std::string> inputs, outputs;
};

/// Adds the cut of a serialized ModelProto to `module`, as one function in the onnx dialect.
/// External constants get absolute paths, and their files are not read.
/// `dataFiles` receives every file that the model names, inside the cut or not.
llvm::LogicalResult importOnnx(llvm::StringRef bytes, const std::filesystem::path &modelPath,
                               const CutPoints &points, mlir::ModuleOp module,
                               std::set<std::filesystem::path> &dataFiles);

} // namespace onnx_to_hip

#endif
