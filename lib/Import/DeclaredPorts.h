#ifndef ONNX_TO_HIP_LIB_IMPORT_DECLAREDPORTS_H
#define ONNX_TO_HIP_LIB_IMPORT_DECLAREDPORTS_H

#include "Cut.h"

namespace onnx_to_hip {

/// What the graph declares of these tensors. It never fails, whatever their types.
std::vector<Port> declaredPorts(const GraphIndex &index, llvm::ArrayRef<std::string> names,
                                mlir::MLIRContext *context);

} // namespace onnx_to_hip

#endif
