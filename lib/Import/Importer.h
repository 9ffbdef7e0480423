// Turns the nodes of a cut into a function in the onnx dialect.
#ifndef ONNX_TO_HIP_LIB_IMPORT_IMPORTER_H
#define ONNX_TO_HIP_LIB_IMPORT_IMPORTER_H

#include "TensorReader.h"

namespace onnx_to_hip {

bool isConstant(const proto::NodeProto &node);
bool isQMoE(const proto::NodeProto &node);

/// Reports each unsupported type once, at its first node.
llvm::LogicalResult checkOperators(const GraphIndex &index, const Cut &cut,
                                   mlir::MLIRContext *context);

/// The cut must have passed checkOperators.
llvm::LogicalResult importCut(const GraphIndex &index, TensorReader &tensors, const Cut &cut,
                              mlir::ModuleOp module);

/// Imports a cut into a module of its own, with the attributes of `module`. Null after an error.
mlir::OwningOpRef<mlir::ModuleOp> importOnTrial(const GraphIndex &index, TensorReader &tensors,
                                                const CutPoints &points, mlir::ModuleOp module);

} // namespace onnx_to_hip

#endif
