#include "onnx-to-hip/Conversion/Passes.h"
#include "onnx-to-hip/Dialect/Hip/HipOps.h"
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

void onnx_to_hip::registerDialects(mlir::DialectRegistry &registry) {
  using namespace mlir;
  registry.insert<arith::ArithDialect, func::FuncDialect, hip::HipDialect, LLVM::LLVMDialect,
                  memref::MemRefDialect, onnx::OnnxDialect, tensor::TensorDialect>();
  hip::registerBufferization(registry);
}
