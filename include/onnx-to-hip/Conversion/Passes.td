#ifndef ONNX_TO_HIP_CONVERSION_PASSES_TD
#define ONNX_TO_HIP_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertOnnxToHip : Pass<"convert-onnx-to-hip", "::mlir::ModuleOp"> {
  let summary = "Lower ONNX operators to destination-style hip ops on tensors";
  let description = [{
    Arithmetic on shapes becomes `index` arithmetic. Unused and repeated nodes are dropped.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect",
                           "::onnx_to_hip::hip::HipDialect"];
}

def MakeStep : Pass<"hip-make-step", "::mlir::ModuleOp"> {
  let summary = "Give a decoder a second function, over packed tokens and a paged cache";
  let description = [{
    Each input of that function has a role, by which an engine feeds it. It returns the logits of
    the rows asked for, and then the caches and states. Run it before `hip-fuse`.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect",
                           "::onnx_to_hip::hip::HipDialect"];
}

def Fuse : Pass<"hip-fuse"> {
  let summary = "Join hip ops on tensors that can share a launch";
}

def PlanMemory : Pass<"hip-plan-memory", "::mlir::func::FuncOp"> {
  let summary = "Give each memref of a bufferized function its place in the rt_frame";
  let description = [{
    Arguments become `hip.input`, returned allocations `hip.output`, and the other allocations
    `hip.buffer`, sharing slots where their lives do not overlap. The function is left with neither
    arguments nor results.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::memref::MemRefDialect",
                           "::onnx_to_hip::hip::HipDialect"];
}

def ConvertHipToLLVM : Pass<"convert-hip-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Lower the module's function, and its step, to an rt_program that calls libruntime";
  let description = "It first bufferizes and plans memory, unless that has been done.";
  let options = [
    Option<"symbol", "symbol", "std::string", "::onnx_to_hip::kDefaultSymbol",
           "The name of the exported function">,
  ];
}

#endif
