#ifndef ONNX_TO_HIP_DRIVER_COMPILE_H
#define ONNX_TO_HIP_DRIVER_COMPILE_H

#include "onnx-to-hip/Import/Import.h"

namespace onnx_to_hip {

/// In the order of the pipeline.
enum class Stage : uint8_t { Onnx, Hip, LLVM, Object, SharedObject };

enum class WeightsLayout : uint8_t { Unstated, Raw, Cuda };

struct CompileOptions {
  std::filesystem::path model;
  /// "-" is standard output.
  std::filesystem::path output;
  Stage emit;
  CutPoints cut;
  WeightsLayout weightsLayout;
  /// Whether libruntime is to check only the sizes of the data files.
  bool ignoresDataContents;
  std::string symbol;
  /// The folder that holds libruntime.
  std::filesystem::path libraryFolder;
};

/// Prints its diagnostics on standard error. After a failure the output is as it was before.
llvm::LogicalResult compile(const CompileOptions &options);

} // namespace onnx_to_hip

#endif
