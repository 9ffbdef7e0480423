// RUN: hip-opt %s --convert-onnx-to-hip \
// RUN:   --one-shot-bufferize="bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map" \
// RUN:   --hip-plan-memory | FileCheck %s

!x = tensor<?x16xf16>
!w = tensor<16x8xui8>
!s = tensor<16xf16>

// A node's output never shares a slot with its input, and the last is written in place.
// CHECK-LABEL: func @reuses_dead_slots() {
// CHECK: %[[X:.*]], %[[ROWS:.*]] = hip.input 0 "x" : memref<?x16xf16>, index
// CHECK: %[[A:.*]] = hip.buffer 0(%[[ROWS]])
// CHECK: rows(%[[ROWS]] : index) input(%[[X]] : {{.*}} output(%[[A]] :
// CHECK: %[[B:.*]] = hip.buffer 1(%[[ROWS]])
// CHECK: input(%[[A]] : {{.*}} output(%[[B]] :
// CHECK: %[[C:.*]] = hip.buffer 0(%[[ROWS]])
// CHECK: input(%[[B]] : {{.*}} output(%[[C]] :
// CHECK: %[[Y:.*]] = hip.output 0 "y"(%[[ROWS]])
// CHECK-NEXT: input(%[[C]] : {{.*}} output(%[[Y]] :
// CHECK-NEXT: return{{$}}
func.func @reuses_dead_slots(%x: !x {onnx.name = "x"}, %w: !w, %s: !s) -> (!x {onnx.name = "y"}) {
  %a = onnx.MatMulNBits A(%x : !x) B(%w : !w) scales(%s : !s) {K = 16, N = 16, block_size = 16} -> !x
  %b = onnx.MatMulNBits A(%a : !x) B(%w : !w) scales(%s : !s) {K = 16, N = 16, block_size = 16} -> !x
  %c = onnx.MatMulNBits A(%b : !x) B(%w : !w) scales(%s : !s) {K = 16, N = 16, block_size = 16} -> !x
  %y = onnx.MatMulNBits A(%c : !x) B(%w : !w) scales(%s : !s) {K = 16, N = 16, block_size = 16} -> !x
  return %y : !x
}

// CHECK-LABEL: func @keeps_live_slots() {
// CHECK: %[[A:.*]] = hip.buffer 0
// CHECK: hip.buffer 1
// CHECK: hip.buffer 2
// CHECK: hip.output 1 "output1"
// CHECK: hip.output 0 "output0"
// CHECK-NEXT: input(%[[A]] :
func.func @keeps_live_slots(%x: !x, %w: !w, %s: !s) -> (!x, !x) {
  %a = onnx.MatMulNBits A(%x : !x) B(%w : !w) scales(%s : !s) {K = 16, N = 16, block_size = 16} -> !x
  %b = onnx.MatMulNBits A(%a : !x) B(%w : !w) scales(%s : !s) {K = 16, N = 16, block_size = 16} -> !x
  %c = onnx.MatMulNBits A(%b : !x) B(%w : !w) scales(%s : !s) {K = 16, N = 16, block_size = 16} -> !x
  %y = onnx.MatMulNBits A(%c : !x) B(%w : !w) scales(%s : !s) {K = 16, N = 16, block_size = 16} -> !x
  %z = onnx.MatMulNBits A(%a : !x) B(%w : !w) scales(%s : !s) bias(%s : !s)
    {K = 16, N = 16, block_size = 16} -> !x
  return %z, %y : !x, !x
}

// CHECK-LABEL: func @copies_what_no_node_writes() {
// CHECK: %[[X:.*]], %[[ROWS:.*]] = hip.input 0 "input0"
// CHECK: %[[C:.*]] = hip.constant "c" {{.*}} : memref<16xf16>
// CHECK: %[[BYTES:.*]] = arith.muli %c32, %[[ROWS]]
// CHECK: %[[FIRST:.*]] = hip.output 0 "output0"(%[[ROWS]])
// CHECK: hip.copy %[[X]] to %[[FIRST]], %[[BYTES]]
// CHECK: %[[SECOND:.*]] = hip.output 1 "output1"()
// CHECK: hip.copy %[[C]] to %[[SECOND]], %c32
func.func @copies_what_no_node_writes(%x: !x) -> (!x, !s) {
  %c = onnx.Constant "c" {value = dense<1.0> : !s} : !s
  return %x, %c : !x, !s
}

// CHECK-LABEL: func @copies_a_repeated_output() {
// CHECK: %[[FIRST:.*]] = hip.output 0
// CHECK: output(%[[FIRST]] :
// CHECK: %[[SECOND:.*]] = hip.output 1
// CHECK: hip.copy %[[FIRST]] to %[[SECOND]]
func.func @copies_a_repeated_output(%x: !x, %w: !w, %s: !s) -> (!x, !x) {
  %y = onnx.MatMulNBits A(%x : !x) B(%w : !w) scales(%s : !s) {K = 16, N = 16, block_size = 16} -> !x
  return %y, %y : !x, !x
}

// CHECK-LABEL: func @a_view_keeps_its_source_alive() {
// CHECK: %[[A:.*]] = hip.buffer 0
// CHECK: %[[VIEW:.*]] = hip.view %[[A]]
// CHECK: hip.buffer 1
// CHECK: hip.buffer 2
// CHECK: hip.output 1
// CHECK: %[[Y:.*]] = hip.output 0
// CHECK-NEXT: hip.map sigmoid {{.*}} inputs(%[[VIEW]] : {{.*}} output(%[[Y]] :
func.func @a_view_keeps_its_source_alive(%x: !x) -> (tensor<?xf16>, !x) {
  %flat = onnx.Constant "flat" {value = dense<-1> : tensor<1xi64>} : tensor<1xi64>
  %a = onnx.Sigmoid X(%x : !x) -> !x
  %view = onnx.Reshape data(%a : !x) shape(%flat : tensor<1xi64>) -> tensor<?xf16>
  %b = onnx.Add A(%x : !x) B(%x : !x) -> !x
  %c = onnx.Sigmoid X(%b : !x) -> !x
  %d = onnx.Sigmoid X(%c : !x) -> !x
  %y = onnx.Sigmoid X(%view : tensor<?xf16>) -> tensor<?xf16>
  return %y, %d : tensor<?xf16>, !x
}
