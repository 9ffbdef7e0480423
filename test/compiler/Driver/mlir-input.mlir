// RUN: rm -rf %t && mkdir -p %t/out && cp %s %t/model.mlir && echo 0123456789abcdefghi > %t/data

// What --emit prints can be compiled from elsewhere, and gives the same code.
// RUN: onnx-to-hip %t/model.mlir --emit=llvm -o %t/out/direct.ll
// RUN: onnx-to-hip %t/model.mlir --emit=onnx -o %t/out/onnx.mlir
// RUN: onnx-to-hip %t/out/onnx.mlir --emit=hip -o %t/out/hip.mlir
// RUN: onnx-to-hip %t/out/hip.mlir --emit=llvm -o %t/out/in-steps.ll
// RUN: diff %t/out/direct.ll %t/out/in-steps.ll
// RUN: FileCheck %s --check-prefix=IR < %t/out/direct.ll
// IR: @program.files = {{.*}} i64 20 }>]
// IR: c"../data\00"
// IR: c"dense\00"

// RUN: onnx-to-hip %t/model.mlir -o %t/out/model.so --symbol=my_model
// RUN: llvm-nm --dynamic --defined-only %t/out/model.so | FileCheck %s --check-prefix=EXPORTS
// RUN: onnx-to-hip %t/model.mlir -o %t/out/model.o --symbol=my_model --emit=obj
// RUN: llvm-nm --extern-only --defined-only %t/out/model.o | FileCheck %s --check-prefix=EXPORTS
// EXPORTS-NOT: {{.}}
// EXPORTS: {{^[0-9a-f]+}} T my_model
// EXPORTS-NOT: {{.}}
// RUN: llvm-readelf --dynamic %t/out/model.so | FileCheck %s --check-prefix=NEEDS
// NEEDS: (NEEDED) Shared library: [libruntime.so.1]

// RUN: not onnx-to-hip %t/model.mlir -o - --symbol=my.model 2>&1 | grep -F "the symbol is 'my.model'"
// RUN: not onnx-to-hip %t/model.mlir -o - --symbol=wrap_qmoe 2>&1 | grep -F "not libruntime's"
// RUN: not onnx-to-hip %t/model.mlir -o - --input=x 2>&1 | grep -F "only to ONNX files"
// RUN: not onnx-to-hip %t/model.mlir -o %t/data 2>&1 | grep -F "one of the model's own files"
// RUN: echo short > %t/data
// RUN: not onnx-to-hip %t/model.mlir -o - 2>&1 | grep -F "has 6 bytes; expected at least 19"
// RUN: echo nonsense > %t/bad.mlir
// RUN: not onnx-to-hip %t/bad.mlir -o - 2>&1 | grep -F "bad.mlir:1:1: error:"

func.func @main(%x: tensor<?x16xf16>) -> tensor<?x2xf16> {
  %w = onnx.Constant "w" {file = "data", offset = 3} : tensor<2x8xui8>
  %s = onnx.Constant "s" {value = dense<[0.5, 2.0]> : tensor<2xf16>} : tensor<2xf16>
  %y = onnx.MatMulNBits A(%x : tensor<?x16xf16>) B(%w : tensor<2x8xui8>) scales(%s : tensor<2xf16>)
    {K = 16, N = 2, block_size = 16} -> tensor<?x2xf16> loc("dense")
  return %y : tensor<?x2xf16>
}
