// RUN: hip-opt %s --convert-onnx-to-hip | FileCheck %s --implicit-check-not=require_equal

!w = tensor<7x3x16xui8>
!s = tensor<21xf16>

// CHECK-LABEL: func @vector_without_zero_points(
// CHECK: %[[OUT:.*]] = tensor.empty() : tensor<7xf16>
// CHECK: hip.matmul_nbits rows(%c1 : index) input(%arg0 : {{.*}} output(%[[OUT]] :
// CHECK-SAME: {bits = 4 : i64, block_size = 32 : i64, k = 80 : i64, n = 7 : i64, zp_elem_size = 0 :
func.func @vector_without_zero_points(%a: tensor<80xf16>, %w: !w, %s: !s) -> tensor<7xf16> {
  %y = onnx.MatMulNBits A(%a : tensor<80xf16>) B(%w : !w) scales(%s : !s)
    {K = 80, N = 7, block_size = 32} -> tensor<7xf16>
  return %y : tensor<7xf16>
}

// CHECK-LABEL: func @batch_with_packed_zero_points(
// CHECK: %[[LENGTH:.*]] = tensor.dim %arg0, %c1
// CHECK: %[[ROWS:.*]] = arith.muli %[[LENGTH]], %c2
// CHECK: tensor.empty(%[[LENGTH]]) : tensor<2x?x7xf16>
// CHECK: rows(%[[ROWS]] : index) {{.*}} zero_points(%arg3 : {{.*}} zp_elem_size = 1 :
func.func @batch_with_packed_zero_points(%a: tensor<2x?x80xf16>, %w: !w, %s: !s,
                                         %z: tensor<14xui8>) -> tensor<2x?x7xf16> {
  %y = onnx.MatMulNBits A(%a : tensor<2x?x80xf16>) B(%w : !w) scales(%s : !s)
    zero_points(%z : tensor<14xui8>) {K = 80, N = 7, block_size = 32} -> tensor<2x?x7xf16>
  return %y : tensor<2x?x7xf16>
}

// CHECK-LABEL: func @symbolic_width_with_float_zero_points(
// CHECK: %[[BIAS:.*]] = hip.constant "b" {file = "data", offset = 3 : i64} : tensor<7xf16>
// CHECK: hip.require_equal %{{.*}}, %c80, "dense: the last dimension of A (input0)"
// CHECK: zero_points(%arg3 : {{.*}} bias(%[[BIAS]] : {{.*}} zp_elem_size = 2 :
func.func @symbolic_width_with_float_zero_points(%a: tensor<3x?xf16>, %w: !w, %s: !s, %z: !s)
    -> tensor<3x7xf16> {
  %b = onnx.Constant "b" {file = "data", offset = 3} : tensor<7xf16>
  %y = onnx.MatMulNBits A(%a : tensor<3x?xf16>) B(%w : !w) scales(%s : !s) zero_points(%z : !s)
    bias(%b : tensor<7xf16>) {K = 80, N = 7, block_size = 32} -> tensor<3x7xf16> loc("dense")
  return %y : tensor<3x7xf16>
}
