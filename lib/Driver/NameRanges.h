#ifndef ONNX_TO_HIP_LIB_DRIVER_NAMERANGES_H
#define ONNX_TO_HIP_LIB_DRIVER_NAMERANGES_H

#include "llvm/ADT/ArrayRef.h"

#include <string>
#include <vector>

namespace onnx_to_hip {

/// Joins the names that differ only in their first number, like "layers.{0..5,7}.moe". Each entry
/// is where the first of its names was.
std::vector<std::string> joinNumberedNames(llvm::ArrayRef<std::string> names);

} // namespace onnx_to_hip

#endif
