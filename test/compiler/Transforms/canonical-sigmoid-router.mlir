// DEFINE: %{lowered} = hip-opt --convert-onnx-to-hip | FileCheck %s --check-prefix
// RUN: %{edit} '' | %{lowered}=CHECK --implicit-check-not=hip.top_k --implicit-check-not=hip.indexed

// LFM2's router comes down to a sigmoid, its bias, and QMoE's own choice.
// CHECK: %[[WEIGHTS:.*]] = hip.map sigmoid
// CHECK: %[[SCORES:.*]] = hip.map add
// CHECK: %[[Y:.*]] = hip.qmoe {{.*}}(%[[SCORES]] : {{.*}} router_weights(%[[WEIGHTS]] :
// CHECK-SAME: router_weights_epsilon = 2.500000e-01 : f32
// CHECK-NEXT: return %[[Y]]

// A constant factor stays behind.
// RUN: %{edit} '/%%y = /s/%%share/%%scaled/' | %{lowered}=FACTOR --implicit-check-not=hip.top_k
// FACTOR: hip.qmoe {{.*}} router_weights_epsilon
// FACTOR: hip.constant {{.*}} dense<2.500000e-01>
// FACTOR: hip.map mul

// RUN: %{edit} '/"one"/s/1.0/2.0/' | %{lowered}=OWN_CHOICE --implicit-check-not=sigmoid
// RUN: %{edit} 's/largest = 1/largest = 0/' | %{lowered}=OWN_CHOICE
// RUN: %{edit} 's/k = 2/k = 3/' | %{lowered}=OWN_CHOICE
// RUN: %{edit} 's/weights = 1/weights = 0/' | %{lowered}=OWN_CHOICE
// RUN: %{edit} 's/-1.0e4/-1.0/' | %{lowered}=OWN_CHOICE
// RUN: %{edit} 's/min[(]%%tiny/min(%%epsilon/' | %{lowered}=OWN_CHOICE
// OWN_CHOICE: hip.top_k
// OWN_CHOICE: hip.qmoe
// OWN_CHOICE-NOT: router_weights

// RUN: %{edit} 's/Div A[(]%%sum/Div A(%%raised/' | %{lowered}=OTHER_SHARE
// RUN: %{edit} 's/Add A[(]%%sum/Sub A(%%sum/' | %{lowered}=OTHER_SHARE
// OTHER_SHARE: hip.qmoe {{.*}} router_weights(
// OTHER_SHARE-NOT: router_weights_epsilon

!x = tensor<?x32xf32>
!weights = tensor<8x32x16xui8>
!scales = tensor<8x32xf32>
!all = tensor<?x8xf32>
!few = tensor<?x2xf32>
!indices = tensor<?x2xi64>
!column = tensor<?x1xf32>
!float = tensor<f32>
!int = tensor<1xi64>

func.func @main(%x: !x, %logits: !all, %bias: tensor<8xf32>, %w: !weights, %s: !scales) -> !x {
  %one = onnx.Constant "one" {value = dense<1.0> : !float} : !float
  %epsilon = onnx.Constant "epsilon" {value = dense<0.25> : !float} : !float
  %tiny = onnx.Constant "tiny" {value = dense<1.0e-30> : !float} : !float
  %k = onnx.Constant "k" {value = dense<2> : !int} : !int
  %last = onnx.Constant "last" {value = dense<-1> : !int} : !int
  %negated = onnx.Neg X(%logits : !all) -> !all
  %power = onnx.Exp X(%negated : !all) -> !all
  %divisor = onnx.Add A(%power : !all) B(%one : !float) -> !all
  %weights = onnx.Reciprocal X(%divisor : !all) -> !all
  %scores = onnx.Add A(%weights : !all) B(%bias : tensor<8xf32>) -> !all
  %top:2 = onnx.TopK X(%scores : !all) K(%k : !int) {largest = 1} -> !few, !indices
  %chosen = onnx.GatherElements data(%weights : !all) indices(%top#1 : !indices) {axis = 1} -> !few
  %floored = onnx.Clip input(%chosen : !few) min(%tiny : !float) -> !few
  %logs = onnx.Log X(%floored : !few) -> !few
  %shape = onnx.Shape data(%weights : !all) -> tensor<2xi64>
  %low = onnx.ConstantOfShape input(%shape : tensor<2xi64>) {value = dense<-1.0e4> : tensor<1xf32>} -> !all
  %given = onnx.ScatterElements data(%low : !all) indices(%top#1 : !indices) updates(%logs : !few)
    {axis = 1} -> !all
  %routed = onnx.QMoE input(%x : !x) router_probs(%given : !all)
    fc1_experts_weights(%w : !weights) fc1_scales(%s : !scales)
    fc2_experts_weights(%w : !weights) fc2_scales(%s : !scales)
    {k = 2, normalize_routing_weights = 1} -> !x
  %sum = onnx.ReduceSum data(%chosen : !few) axes(%last : !int) -> !column
  %raised = onnx.Add A(%sum : !column) B(%epsilon : !float) -> !column
  %share = onnx.Div A(%sum : !column) B(%raised : !column) -> !column
  %scaled = onnx.Mul A(%share : !column) B(%epsilon : !float) -> !column
  %y = onnx.Mul A(%routed : !x) B(%share : !column) -> !x
  return %y : !x
}
