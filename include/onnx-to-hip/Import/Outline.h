// What an import can tell of a graph, even of one that it refuses.
#ifndef ONNX_TO_HIP_IMPORT_OUTLINE_H
#define ONNX_TO_HIP_IMPORT_OUTLINE_H

#include "mlir/IR/BuiltinOps.h"

#include <optional>
#include <string>
#include <vector>

namespace onnx_to_hip {

/// An input or an output, in words.
struct Port {
  std::string name;
  std::string type = "?";
  /// Each is a number, a symbol or "?".
  std::optional<std::vector<std::string>> dimensions = std::nullopt;
};

/// A QMoE node that is imported without the rest of its graph.
struct LoneQMoE {
  std::string name;
  /// Null if there is an error.
  mlir::OwningOpRef<mlir::ModuleOp> module = nullptr;
  std::string error = "";
  /// The model declares no type for the node's activations, and none can be inferred.
  bool assumesType = false;
};

struct Outline {
  /// Those of the cut, as the model declares them.
  std::vector<Port> inputs, outputs;
  /// Only if the import failed.
  std::vector<LoneQMoE> layers;
};

} // namespace onnx_to_hip

#endif
