// Finds the part of a graph that lies between given tensors.
#ifndef ONNX_TO_HIP_LIB_IMPORT_CUT_H
#define ONNX_TO_HIP_LIB_IMPORT_CUT_H

#include "onnx-to-hip/Import/Import.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"

#include <onnx/onnx_pb.h>

namespace onnx_to_hip {

namespace proto = ::onnx;

/// A graph, and its tensors by name.
struct GraphIndex {
  explicit GraphIndex(const proto::ModelProto &model);

  /// A node without a name is called by its type and its position.
  mlir::Location locate(mlir::MLIRContext *context, int node) const;

  const proto::GraphProto &graph;
  /// Of ONNX's own domain. A model that states none gets the newest.
  int64_t opset = INT64_MAX;
  llvm::StringMap<int> producers;
  llvm::StringMap<const proto::TensorProto *> initializers;
  /// Without those that have an initializer.
  llvm::StringSet<> inputs;
  llvm::StringMap<const proto::TypeProto *> declaredTypes;
  /// Names that more than one thing defines. They matter only inside the cut.
  llvm::StringSet<> ambiguous;
};

struct Cut {
  std::vector<std::string> inputs, outputs;
  /// Each node comes after those that it depends on.
  std::vector<int> nodes;
};

llvm::FailureOr<Cut> findCut(const GraphIndex &index, const CutPoints &points, mlir::Location loc);

} // namespace onnx_to_hip

#endif
