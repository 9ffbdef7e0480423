// The one file that a tool writes. "-" is standard output.
#ifndef ONNX_TO_HIP_DRIVER_OUTPUT_H
#define ONNX_TO_HIP_DRIVER_OUTPUT_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

#include <filesystem>
#include <set>

namespace onnx_to_hip {

using Writer = llvm::function_ref<void(llvm::raw_ostream &)>;

/// Follows the links on the way to a file, but not the file's own: it is the link that stays
/// beside the model. Empty if the folder does not exist.
std::filesystem::path realFolder(const std::filesystem::path &file);

/// Refuses an output that cannot be replaced, or that is one of `sources`.
llvm::Error checkOutput(const std::filesystem::path &output,
                        const std::set<std::filesystem::path> &sources);

/// Replaces the output in one step, or not at all.
llvm::Error writeOutput(const std::filesystem::path &output, Writer write);

/// Leaves the file open.
std::error_code writeAll(int file, Writer write);

} // namespace onnx_to_hip

#endif
