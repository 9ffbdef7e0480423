// RUN: hip-opt %s --convert-onnx-to-hip --hip-fuse | FileCheck %s --implicit-check-not=hip.map

!x = tensor<?x16xf16>
!wide = tensor<?x16xf32>
!row = tensor<16xf16>

// CHECK-LABEL: func @joins_a_chain(
// CHECK: %[[Y:.*]] = hip.map sigmoid {{.*}} inputs(%arg0, %arg0, %arg1 :
// CHECK-SAME: then = {{\[}}["mul", f16, 2], ["add", f16, 1], ["cast", f16, 1]]
// CHECK-NEXT: return %[[Y]]
func.func @joins_a_chain(%x: !x, %row: !row) -> !wide {
  %a = onnx.Sigmoid X(%x : !x) -> !x
  %b = onnx.Mul A(%x : !x) B(%a : !x) -> !x
  %c = onnx.Add A(%b : !x) B(%row : !row) -> !x
  %y = onnx.Cast input(%c : !x) {to = 1} -> !wide
  return %y : !wide
}

// CHECK-LABEL: func @takes_one_result_twice(
// CHECK: hip.map sigmoid {{.*}}then = {{\[}}["mul", f16, 3]]
func.func @takes_one_result_twice(%x: !x) -> !x {
  %a = onnx.Sigmoid X(%x : !x) -> !x
  %y = onnx.Mul A(%a : !x) B(%a : !x) -> !x
  return %y : !x
}

// CHECK-LABEL: func @keeps_a_result_with_another_use(
// CHECK: hip.map sigmoid
// CHECK: hip.map mul
func.func @keeps_a_result_with_another_use(%x: !x) -> (!x, !x) {
  %a = onnx.Sigmoid X(%x : !x) -> !x
  %y = onnx.Mul A(%a : !x) B(%x : !x) -> !x
  return %a, %y : !x, !x
}

// CHECK-LABEL: func @splits_a_chain_of_nine(
// CHECK-COUNT-2: hip.map sigmoid
func.func @splits_a_chain_of_nine(%0: !x) -> !x {
  %1 = onnx.Sigmoid X(%0 : !x) -> !x
  %2 = onnx.Sigmoid X(%1 : !x) -> !x
  %3 = onnx.Sigmoid X(%2 : !x) -> !x
  %4 = onnx.Sigmoid X(%3 : !x) -> !x
  %5 = onnx.Sigmoid X(%4 : !x) -> !x
  %6 = onnx.Sigmoid X(%5 : !x) -> !x
  %7 = onnx.Sigmoid X(%6 : !x) -> !x
  %8 = onnx.Sigmoid X(%7 : !x) -> !x
  %9 = onnx.Sigmoid X(%8 : !x) -> !x
  return %9 : !x
}
