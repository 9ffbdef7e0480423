// RUN: hip-opt %s --convert-onnx-to-hip | FileCheck %s

!ids = tensor<?xi64>
!scales = tensor<2x3xf16>
!y = tensor<?x48xf16>

// Tied embeddings: the table is a view of the output layer's weights, which are stored once.
// CHECK-LABEL: func @bytes(
// CHECK: %[[W:.*]] = hip.constant "w"
// CHECK-NEXT: %[[TABLE:.*]] = hip.view %[[W]]()
// CHECK: hip.gather outer(%c1 : index) length(%c2 : index) inner(%c48 : index) {{.*}} table(%[[TABLE]] :
// CHECK-SAME: {bits = 4 : i64, block_size = 16 : i64, code_stride = 1 : i64, default_zero_point = 8 : i64,
// CHECK-SAME: row_width = 48 : i64, scale_width = 3 : i64, zp_pitch = 4 : i64}
func.func @bytes(%ids: !ids, %s: !scales) -> !y {
  %w = onnx.Constant "w" {file = "data"} : tensor<2x3x8xui8>
  %to = onnx.Constant "to" {value = dense<[2, 24]> : tensor<2xi64>} : tensor<2xi64>
  %t = onnx.Reshape data(%w : tensor<2x3x8xui8>) shape(%to : tensor<2xi64>) -> tensor<2x24xui8>
  %y = onnx.GatherBlockQuantized data(%t : tensor<2x24xui8>) indices(%ids : !ids)
    scales(%s : !scales) {block_size = 16} -> !y
  return %y : !y
}

// CHECK-LABEL: func @nibbles(
// CHECK: hip.constant "w" {file = "data"} : tensor<48xui8>
// CHECK: hip.constant "z" {value = dense<[241, 50, 132]> : tensor<3xui8>}
// CHECK: hip.gather {{.*}} is_signed, row_width = 48 : i64, scale_width = 3 : i64, zp_pitch = 3 : i64}
func.func @nibbles(%ids: !ids, %s: !scales) -> !y {
  %w = onnx.Constant "w" {file = "data"} : tensor<2x48xi4>
  %z = onnx.Constant "z" {value = dense<[[1, -1, 2], [3, 4, -8]]> : tensor<2x3xi4>} : tensor<2x3xi4>
  %y = onnx.GatherBlockQuantized data(%w : tensor<2x48xi4>) indices(%ids : !ids)
    scales(%s : !scales) zero_points(%z : tensor<2x3xi4>) {block_size = 16} -> !y
  return %y : !y
}
