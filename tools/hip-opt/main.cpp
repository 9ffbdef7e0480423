// Runs the compiler's passes one at a time, in the manner of mlir-opt.
#include "onnx-to-hip/Conversion/Passes.h"
#include "onnx-to-hip/Driver/DataFiles.h"
#include "onnx-to-hip/Driver/MlirText.h"
#include "onnx-to-hip/Driver/Output.h"
#include "onnx-to-hip/Driver/Process.h"

#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace onnx_to_hip;

namespace {

constexpr const char *kOverview =
    R"(Runs the passes of onnx-to-hip on MLIR, one at a time. For example:

  onnx-to-hip model.onnx --emit=onnx -o model.mlir
  hip-opt model.mlir --convert-onnx-to-hip --convert-hip-to-llvm
)";

/// LLVM's library brings hundreds, for code generators that never run here.
void hideLLVMOptions() {
  for (auto &entry : llvm::cl::getRegisteredOptions())
    if (!llvm::is_contained({"help", "help-hidden", "version"}, entry.second->ArgStr))
      entry.second->setHiddenFlag(llvm::cl::Hidden);
}

void printVersion(llvm::raw_ostream &out) {
  out << "hip-opt " ONNX_TO_HIP_VERSION " (LLVM " LLVM_VERSION_STRING ")\n";
}

} // namespace

int main(int argc, char **argv) {
  failWithoutCrashing("hip-opt");
  hideLLVMOptions();
  llvm::cl::SetVersionPrinter(printVersion);
  mlir::DialectRegistry registry;
  registerDialects(registry);
  registerOnnxToHipPasses();
  mlir::bufferization::registerOneShotBufferizePass();
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  auto [input, output] = mlir::registerAndParseCLIOptions(argc, argv, kOverview, registry);
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, input, output, registry));

  llvm::ExitOnError orExit(input + ": error: ");
  orExit(checkOutput(output, {input == "-" ? "/dev/stdin" : input}));
  auto file = orExit(llvm::errorOrToExpected(llvm::MemoryBuffer::getFileOrSTDIN(input)));
  auto text = llvm::MemoryBuffer::getMemBuffer(orExit(mlirText(file->getBuffer())),
                                               file->getBufferIdentifier());
  orExit(checkOutput(output,
                     orExit(dataFilesOfMlir(text->getBuffer(), config.inputSplitMarker(), input))));

  std::string result;
  llvm::raw_string_ostream stream(result);
  if (failed(mlir::MlirOptMain(stream, std::move(text), registry, config))) return EXIT_FAILURE;
  orExit(writeOutput(output, [&](llvm::raw_ostream &out) { out << result; }));
  return EXIT_SUCCESS;
}
