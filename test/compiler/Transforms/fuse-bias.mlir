// RUN: hip-opt %s --convert-onnx-to-hip --hip-fuse | FileCheck %s

!x = tensor<?x16xf16>
!w = tensor<2x8xui8>
!v = tensor<2xf16>
!y = tensor<?x2xf16>

// CHECK-LABEL: func @folds_a_later_constant(
// CHECK: %[[B:.*]] = hip.constant "b"
// CHECK: %[[Y:.*]] = hip.matmul_nbits {{.*}} bias(%[[B]] :
// CHECK-NEXT: return %[[Y]]
func.func @folds_a_later_constant(%x: !x, %w: !w, %s: !v) -> !y {
  %p = onnx.MatMulNBits A(%x : !x) B(%w : !w) scales(%s : !v) {K = 16, N = 2, block_size = 16} -> !y
  %b = onnx.Constant "b" {value = dense<1.0> : !v} : !v
  %y = onnx.Add A(%p : !y) B(%b : !v) -> !y
  return %y : !y
}

// The second Add finds the place taken, and the unused Sigmoid does not count as a use.
// CHECK-LABEL: func @folds_one_input_from_the_left(
// CHECK: hip.matmul_nbits {{.*}} bias(%arg3 : tensor<1x2xf16>)
// CHECK-NOT: sigmoid
// CHECK: hip.map add
// CHECK-NEXT: return
func.func @folds_one_input_from_the_left(%x: !x, %w: !w, %s: !v, %b: tensor<1x2xf16>) -> !y {
  %p = onnx.MatMulNBits A(%x : !x) B(%w : !w) scales(%s : !v) {K = 16, N = 2, block_size = 16} -> !y
  %unused = onnx.Sigmoid X(%p : !y) -> !y
  %q = onnx.Add A(%b : tensor<1x2xf16>) B(%p : !y) -> !y
  %y = onnx.Add A(%q : !y) B(%s : !v) -> !y
  return %y : !y
}

// CHECK-LABEL: func @keeps_a_product_with_another_use(
// CHECK-NOT: bias
// CHECK: hip.map add
func.func @keeps_a_product_with_another_use(%x: !x, %w: !w, %s: !v) -> (!y, !y) {
  %p = onnx.MatMulNBits A(%x : !x) B(%w : !w) scales(%s : !v) {K = 16, N = 2, block_size = 16} -> !y
  %y = onnx.Add A(%p : !y) B(%s : !v) -> !y
  return %p, %y : !y, !y
}

// CHECK-LABEL: func @keeps_the_first_one(
// CHECK: bias(%arg2 :
// CHECK: hip.map add
func.func @keeps_the_first_one(%x: !x, %w: !w, %s: !v, %b: !v) -> !y {
  %p = onnx.MatMulNBits A(%x : !x) B(%w : !w) scales(%s : !v) bias(%s : !v)
    {K = 16, N = 2, block_size = 16} -> !y
  %y = onnx.Add A(%p : !y) B(%b : !v) -> !y
  return %y : !y
}

// CHECK-LABEL: func @keeps_other_shapes(
// CHECK-NOT: bias
// CHECK: hip.map add {{.*}} -> tensor<1x?x2xf16>
// CHECK-NOT: bias
// CHECK: hip.map add {{.*}} -> tensor<?x2xf16>
func.func @keeps_other_shapes(%x: !x, %w: !w, %s: !v, %deep: tensor<1x1x2xf16>, %one: tensor<1xf16>)
    -> (tensor<1x?x2xf16>, !y) {
  %p = onnx.MatMulNBits A(%x : !x) B(%w : !w) scales(%s : !v) {K = 16, N = 2, block_size = 16} -> !y
  %y = onnx.Add A(%p : !y) B(%deep : tensor<1x1x2xf16>) -> tensor<1x?x2xf16>
  %q = onnx.MatMulNBits A(%x : !x) B(%w : !w) scales(%s : !v) {K = 16, N = 2, block_size = 16} -> !y
  %z = onnx.Add A(%q : !y) B(%one : tensor<1xf16>) -> !y
  return %y, %z : tensor<1x?x2xf16>, !y
}
