#ifndef ONNX_TO_HIP_LIB_IMPORT_WIREFORMAT_H
#define ONNX_TO_HIP_LIB_IMPORT_WIREFORMAT_H

#include "Cut.h"

namespace onnx_to_hip {

/// Parses a file's bytes, once it is sure that doing so takes bounded memory.
llvm::LogicalResult parseModel(llvm::StringRef bytes, proto::ModelProto &model, mlir::Location loc);

} // namespace onnx_to_hip

#endif
