// RUN: hip-opt %s --convert-onnx-to-hip | FileCheck %s --implicit-check-not=hip.map

!x = tensor<4xf16>

// CHECK-LABEL: func @merges_folds_and_drops(
// CHECK: %[[FIRST:.*]] = tensor.empty
// CHECK: %[[A:.*]] = hip.map sigmoid {{.*}}inputs(%arg0 : {{.*}} output(%[[FIRST]] :
// CHECK: %[[SECOND:.*]] = tensor.empty
// CHECK: hip.map mul {{.*}}inputs(%[[A]], %[[A]] : {{.*}} output(%[[SECOND]] :
func.func @merges_folds_and_drops(%x: !x) -> !x {
  %same = onnx.Cast input(%x : !x) {to = 10} -> !x
  %a = onnx.Sigmoid X(%x : !x) -> !x
  %b = onnx.Sigmoid X(%same : !x) -> !x
  %unused = onnx.Add A(%a : !x) B(%b : !x) -> !x
  %y = onnx.Mul A(%a : !x) B(%b : !x) -> !x
  return %y : !x
}
