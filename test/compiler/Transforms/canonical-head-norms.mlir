// RUN: hip-opt %s --convert-onnx-to-hip | FileCheck %s --implicit-check-not=hip.norm

// A norm of each head moves into the attention, with its own epsilon.
// CHECK: func @main(%[[QUERY:[^:]*]]: {{[^%]*}}%{{[^%]*}}%[[GAIN:[^:]*]]:
// CHECK: hip.attention {{.*}} query(%[[QUERY]] : {{.*}} query_gain(%[[GAIN]] :
// CHECK-SAME: query_epsilon = 2.500000e-01 : f32

// It stays if it spans other elements, or has a gain that attention cannot take.
// RUN: %{edit} 's/4x16/2x32/; s/4, 16/2, 32/; /^!gain/s/16x/32x/' | hip-opt --convert-onnx-to-hip | FileCheck %s --check-prefix=STAYS
// RUN: %{edit} '/^!gain/s/16x/1x/' | hip-opt --convert-onnx-to-hip | FileCheck %s --check-prefix=STAYS
// RUN: %{edit} 's/epsilon =/axis = 2, &/' | hip-opt --convert-onnx-to-hip | FileCheck %s --check-prefix=STAYS
// STAYS: hip.norm
// STAYS-NOT: query_gain

!query = tensor<?x?x64xf16>
!heads = tensor<?x?x4x16xf16>
!gain = tensor<16xf16>
!key = tensor<?x?x16xf16>
!present = tensor<?x1x?x16xf16>

func.func @main(%q: !query, %k: !key, %gain: !gain, %lasts: tensor<?xi32>, %total: tensor<i32>)
    -> !query {
  %cut = onnx.Constant "cut" {value = dense<[0, 0, 4, 16]> : tensor<4xi64>} : tensor<4xi64>
  %join = onnx.Constant "join" {value = dense<[0, 0, 64]> : tensor<3xi64>} : tensor<3xi64>
  %heads = onnx.Reshape data(%q : !query) shape(%cut : tensor<4xi64>) -> !heads
  %normed = onnx.RMSNormalization X(%heads : !heads) scale(%gain : !gain) {epsilon = 0.25 : f32} -> !heads
  %flat = onnx.Reshape data(%normed : !heads) shape(%join : tensor<3xi64>) -> !query
  %y:4 = onnx.GroupQueryAttention query(%flat : !query) key(%k : !key) value(%k : !key)
    seqlens_k(%lasts : tensor<?xi32>) total_sequence_length(%total : tensor<i32>)
    {num_heads = 4, kv_num_heads = 1} -> !query, !present, !present, none
  return %y#0 : !query
}
