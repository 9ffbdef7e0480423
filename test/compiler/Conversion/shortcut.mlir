// RUN: hip-opt %s --convert-onnx-to-hip | FileCheck %s

// With one row, a slice of its columns is already in order, and the copy is skipped.
// CHECK: %[[TAKEN:.*]] = arith.cmpi sle, %{{.*}}, %c1
// CHECK: %[[COPY:.*]] = hip.strided {{.*}} is_skipped(
// CHECK: hip.shortcut %[[TAKEN]] ? %{{.*}}[%c16] : %[[COPY]](

// Both tensors live until the shortcut's last user, so that one writes to a third.
// RUN: onnx-to-hip %s --emit=hip -o - | hip-opt --convert-hip-to-llvm --mlir-print-ir-after=hip-plan-memory 2>&1 \
// RUN:   | FileCheck %s --check-prefix=SLOTS
// SLOTS: hip.buffer 0(
// SLOTS: hip.buffer 1(
// SLOTS: hip.shortcut
// SLOTS: hip.buffer 2(

// There is none where the elements would lose their alignment, or can never be in order.
// RUN: %{edit} 's/dense<8>/dense<4>/; s/dense<24>/dense<20>/' | hip-opt --convert-onnx-to-hip \
// RUN:   | FileCheck %s --check-prefix=COPIES
// RUN: %{edit} 's/[?]x/2x/' | hip-opt --convert-onnx-to-hip | FileCheck %s --check-prefix=COPIES
// COPIES: hip.strided
// COPIES-NOT: is_skipped
// COPIES-NOT: hip.shortcut

!whole = tensor<?x32xf16>
!part = tensor<?x16xf16>
!int = tensor<1xi64>

func.func @main(%x: !whole) -> !part {
  %start = onnx.Constant "start" {value = dense<8> : !int} : !int
  %end = onnx.Constant "end" {value = dense<24> : !int} : !int
  %axis = onnx.Constant "axis" {value = dense<1> : !int} : !int
  %whole = onnx.Softmax input(%x : !whole) -> !whole
  %part = onnx.Slice data(%whole : !whole) starts(%start : !int) ends(%end : !int) axes(%axis : !int) -> !part
  %next = onnx.Softmax input(%part : !part) -> !part
  %y = onnx.Softmax input(%next : !part) -> !part
  return %y : !part
}
