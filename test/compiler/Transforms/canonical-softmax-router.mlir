// RUN: hip-opt %s --convert-onnx-to-hip | FileCheck %s --implicit-check-not=hip.axis

// QMoE takes a softmax of its logits itself.
// CHECK: hip.qmoe
// CHECK-NOT: router_weights(

// RUN: %{edit} 's/axis = -1/axis = 1/' | hip-opt --convert-onnx-to-hip | FileCheck %s --check-prefix=STAYS
// RUN: %{edit} 's/input[(]%%logits/input(%%other/' | hip-opt --convert-onnx-to-hip | FileCheck %s --check-prefix=STAYS
// RUN: %{edit} '/^!logits/s/x8x/x4x/' | hip-opt --convert-onnx-to-hip | FileCheck %s --check-prefix=STAYS
// RUN: %{edit} 's/k = 2/&, use_sparse_mixer = 1/' | hip-opt --convert-onnx-to-hip | FileCheck %s --check-prefix=STAYS
// STAYS: hip.axis
// STAYS: hip.qmoe {{.*}} router_weights(

!x = tensor<?x32xf32>
!weights = tensor<8x32x16xui8>
!scales = tensor<8x32xf32>
!logits = tensor<?x?x8xf32>
!rows = tensor<?x8xf32>

func.func @main(%x: !x, %logits: !logits, %other: !logits, %w: !weights, %s: !scales) -> !x {
  %shape = onnx.Constant "shape" {value = dense<[-1, 8]> : tensor<2xi64>} : tensor<2xi64>
  %shares = onnx.Softmax input(%logits : !logits) {axis = -1} -> !logits
  %scores = onnx.Reshape data(%logits : !logits) shape(%shape : tensor<2xi64>) -> !rows
  %weights = onnx.Reshape data(%shares : !logits) shape(%shape : tensor<2xi64>) -> !rows
  %y = onnx.QMoE input(%x : !x) router_probs(%scores : !rows)
    fc1_experts_weights(%w : !weights) fc1_scales(%s : !scales)
    fc2_experts_weights(%w : !weights) fc2_scales(%s : !scales)
    router_weights(%weights : !rows) {k = 2} -> !x
  return %y : !x
}
