#ifndef ONNX_TO_HIP_LIB_IMPORT_ONNXMLIR_H
#define ONNX_TO_HIP_LIB_IMPORT_ONNXMLIR_H

#include "Cut.h"

namespace onnx_to_hip {

/// Turns what onnx-mlir prints back into an ONNX graph, so that one importer serves both. Errors go
/// to `context`.
llvm::LogicalResult translateOnnxMlir(llvm::StringRef text, mlir::MLIRContext &context,
                                      proto::GraphProto &graph);

} // namespace onnx_to_hip

#endif
