// Runs the compiler's passes one at a time, in the manner of mlir-opt.
#include "onnx-to-hip/Conversion/Passes.h"
#include "onnx-to-hip/Driver/MlirText.h"
#include "onnx-to-hip/Driver/Output.h"
#include "onnx-to-hip/Driver/Process.h"

#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace onnx_to_hip;

int main(int argc, char **argv) {
  failWithoutCrashing("hip-opt");
  mlir::DialectRegistry registry;
  registerDialects(registry);
  registerOnnxToHipPasses();
  mlir::bufferization::registerOneShotBufferizePass();
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  auto [input, output] =
      mlir::registerAndParseCLIOptions(argc, argv, "onnx-to-hip's passes\n", registry);
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, input, output, registry));

  llvm::ExitOnError orExit(input + ": error: ");
  orExit(checkOutput(output, {input}));
  auto file = orExit(llvm::errorOrToExpected(llvm::MemoryBuffer::getFileOrSTDIN(input)));
  auto text = llvm::MemoryBuffer::getMemBuffer(orExit(mlirText(file->getBuffer())),
                                               file->getBufferIdentifier());
  std::string result;
  llvm::raw_string_ostream stream(result);
  if (failed(mlir::MlirOptMain(stream, std::move(text), registry, config))) return EXIT_FAILURE;
  orExit(writeOutput(output, [&](llvm::raw_ostream &out) { out << result; }));
  return EXIT_SUCCESS;
}
