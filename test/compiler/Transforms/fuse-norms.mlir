// RUN: hip-opt %s --convert-onnx-to-hip --hip-fuse | FileCheck %s

!x = tensor<?x16xf16>
!wide = tensor<?x16xf32>
!g = tensor<16xf16>
!w = tensor<16x8xf16>
!y = tensor<?x8xf16>

// CHECK-LABEL: func @takes_in_a_router(
// CHECK: %[[W:.*]] = hip.constant "w"
// CHECK: %[[R:.*]]:2 = hip.norm {{.*}} projection(%[[W]] : {{.*}} projected_width = 8
// CHECK-NEXT: return %[[R]]#0, %[[R]]#1
func.func @takes_in_a_router(%x: !x, %g: !g) -> (!x, !y) {
  %n = onnx.RMSNormalization X(%x : !x) scale(%g : !g) -> !x
  %w = onnx.Constant "w" {value = dense<1.0> : !w} : !w
  %y = onnx.MatMul A(%n : !x) B(%w : !w) -> !y
  return %n, %y : !x, !y
}

// CHECK-LABEL: func @leaves_a_router_after_another_use(
// CHECK-NOT: projection(
// CHECK: hip.dense
func.func @leaves_a_router_after_another_use(%x: !x, %g: !g) -> (!x, !y) {
  %n = onnx.RMSNormalization X(%x : !x) scale(%g : !g) -> !x
  %s = onnx.Sigmoid X(%n : !x) -> !x
  %w = onnx.Constant "w" {value = dense<1.0> : !w} : !w
  %y = onnx.MatMul A(%n : !x) B(%w : !w) -> !y
  return %s, %y : !x, !y
}

// CHECK-LABEL: func @leaves_a_matrix_that_is_an_input(
// CHECK-NOT: projection(
// CHECK: hip.dense
func.func @leaves_a_matrix_that_is_an_input(%x: !x, %g: !g, %w: !w) -> !y {
  %n = onnx.RMSNormalization X(%x : !x) scale(%g : !g) -> !x
  %y = onnx.MatMul A(%n : !x) B(%w : !w) -> !y
  return %y : !y
}

// CHECK-LABEL: func @needs_no_casts(
// CHECK-NOT: hip.map
// CHECK: %[[N:.*]] = hip.norm {{.*}} input(%arg0 :
// CHECK-NEXT: return %[[N]]
func.func @needs_no_casts(%x: !x, %g: tensor<16xf32>) -> !x {
  %wide = onnx.Cast input(%x : !x) {to = 1} -> !wide
  %n = onnx.RMSNormalization X(%wide : !wide) scale(%g : tensor<16xf32>) -> !wide
  %y = onnx.Cast input(%n : !wide) {to = 10} -> !x
  return %y : !x
}
