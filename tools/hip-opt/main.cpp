// Runs the compiler's passes one at a time, in the manner of mlir-opt.
#include "onnx-to-hip/Conversion/Passes.h"

#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  onnx_to_hip::registerDialects(registry);
  onnx_to_hip::registerOnnxToHipPasses();
  mlir::bufferization::registerOneShotBufferizePass();
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "onnx-to-hip's passes\n", registry));
}
