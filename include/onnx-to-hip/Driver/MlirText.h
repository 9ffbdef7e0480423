#ifndef ONNX_TO_HIP_DRIVER_MLIRTEXT_H
#define ONNX_TO_HIP_DRIVER_MLIRTEXT_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace onnx_to_hip {

/// Gives the text of an MLIR file without its byte-order mark. Refuses what MLIR's parser and
/// printer would not survive: they recurse without a limit, and expand every alias.
llvm::Expected<llvm::StringRef> mlirText(llvm::StringRef bytes);

} // namespace onnx_to_hip

#endif
