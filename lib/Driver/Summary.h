// What --inspect has found, and how that is printed.
#ifndef ONNX_TO_HIP_LIB_DRIVER_SUMMARY_H
#define ONNX_TO_HIP_LIB_DRIVER_SUMMARY_H

#include "onnx-to-hip/Import/Outline.h"

#include <filesystem>
#include <set>

namespace onnx_to_hip {

struct Layer {
  std::string name;
  std::vector<std::string> lines;
};

struct Summary {
  std::vector<Port> inputs, outputs;
  std::vector<Layer> qmoes, matmuls;
  /// Only if the whole graph was understood.
  std::optional<uint64_t> weightBytes;
  std::set<std::filesystem::path> dataFiles;
  bool compiles = false;
  /// Why a model that compiles, and looks like a decoder, cannot generate.
  std::string obstacle;
  /// Why a decoder has no packed step.
  std::string unpacked;
};

/// Leaves out the sections that would be empty. Ports and layers that are alike share their lines.
void printSummary(llvm::raw_ostream &out, const Summary &summary);
void printAsJson(llvm::raw_ostream &out, const Summary &summary);

} // namespace onnx_to_hip

#endif
