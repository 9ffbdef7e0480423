// RUN: hip-opt %s --convert-onnx-to-hip | FileCheck %s --implicit-check-not=hip.map --implicit-check-not=hip.axis

// The norms of queries and keys, the queries' factor and both gates join the recurrence.
// CHECK: hip.recurrence {{.*}} query(%arg0 : {{.*}} key(%arg0 : {{.*}} decays(%arg1 : {{.*}} rates(%arg1 :
// CHECK-SAME: decay_gains(
// CHECK-SAME: normalizes, {{.*}}rates_are_logits, scale = 1.250000e-01 : f32

// RUN: %{edit} 's/p = 2/p = 1/' | hip-opt --convert-onnx-to-hip | FileCheck %s --check-prefix=NORMS
// RUN: %{edit} 's/p = 2/axis = 2/' | hip-opt --convert-onnx-to-hip | FileCheck %s --check-prefix=NORMS
// RUN: %{edit} 's/key[(]%%unit/key(%%x/' | hip-opt --convert-onnx-to-hip | FileCheck %s --check-prefix=NORMS
// NORMS: hip.axis
// NORMS: hip.recurrence
// NORMS-NOT: normalizes

// RUN: %{edit} 's/beta[(]%%beta/beta(%%a/' | hip-opt --convert-onnx-to-hip | FileCheck %s --check-prefix=RATES
// RATES: hip.recurrence {{.*}} decay_gains(
// RATES-NOT: rates_are_logits

// RUN: %{edit} 's/decay[(]%%decay/decay(%%a/' | hip-opt --convert-onnx-to-hip | FileCheck %s --check-prefix=GATES
// GATES: hip.map sigmoid
// GATES-NOT: decay_gains

!flat = tensor<?x?x32xf32>
!heads = tensor<?x?x2x16xf32>
!gate = tensor<?x?x2xf32>
!vector = tensor<2xf32>

func.func @main(%x: !flat, %a: !gate, %own: !vector) -> !flat {
  %cut = onnx.Constant "cut" {value = dense<[0, 0, 2, 16]> : tensor<4xi64>} : tensor<4xi64>
  %join = onnx.Constant "join" {value = dense<[0, 0, 32]> : tensor<3xi64>} : tensor<3xi64>
  %half = onnx.Constant "half" {value = dense<0.5> : tensor<f32>} : tensor<f32>
  %heads = onnx.Reshape data(%x : !flat) shape(%cut : tensor<4xi64>) -> !heads
  %normed = onnx.LpNormalization input(%heads : !heads) {p = 2} -> !heads
  %unit = onnx.Reshape data(%normed : !heads) shape(%join : tensor<3xi64>) -> !flat
  %query = onnx.Mul A(%unit : !flat) B(%half : tensor<f32>) -> !flat
  %decay, %beta = onnx.LinearAttentionGate a(%a : !gate) dt_bias(%own : !vector)
    decay_scale(%own : !vector) b(%a : !gate) -> !gate, !gate
  %y:2 = onnx.LinearAttention query(%query : !flat) key(%unit : !flat) value(%x : !flat)
    decay(%decay : !gate) beta(%beta : !gate) {q_num_heads = 2, kv_num_heads = 2}
    -> !flat, tensor<?x2x16x16xf32>
  return %y#0 : !flat
}
