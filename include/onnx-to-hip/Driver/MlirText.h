#ifndef ONNX_TO_HIP_DRIVER_MLIRTEXT_H
#define ONNX_TO_HIP_DRIVER_MLIRTEXT_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace onnx_to_hip {

/// Gives the text of an MLIR file without its byte-order mark.
llvm::Expected<llvm::StringRef> mlirText(llvm::StringRef bytes);

} // namespace onnx_to_hip

#endif
