// RUN: hip-opt %s --convert-onnx-to-hip | FileCheck %s --implicit-check-not=hip.

!x = tensor<?x?x8xf16>
!i1 = tensor<1xi64>
!i2 = tensor<2xi64>
!i3 = tensor<3xi64>

// CHECK-LABEL: func @static_factors_need_no_check(
// CHECK: %[[TOKENS:.*]] = arith.muli
// CHECK: %[[ROWS:.*]] = arith.muli %[[TOKENS]], %c2
// CHECK: hip.view %arg0(%[[ROWS]]) : {{.*}} to tensor<?x4xf16>
func.func @static_factors_need_no_check(%x: !x) -> tensor<?x4xf16> {
  %to = onnx.Constant "to" {value = dense<[-1, 4]> : !i2} : !i2
  %y = onnx.Reshape data(%x : !x) shape(%to : !i2) -> tensor<?x4xf16>
  return %y : tensor<?x4xf16>
}

// CHECK-LABEL: func @other_factors_are_checked(
// CHECK: %[[ROWS:.*]] = arith.divsi %{{.*}}, %c3
// CHECK: hip.require_equal %{{.*}}, %c0, "r: the number of elements of data (input0) that shape leaves over"
// CHECK: hip.view %arg0(%[[ROWS]])
func.func @other_factors_are_checked(%x: !x) -> tensor<?x3xf16> {
  %to = onnx.Constant "to" {value = dense<[-1, 3]> : !i2} : !i2
  %y = onnx.Reshape data(%x : !x) shape(%to : !i2) -> tensor<?x3xf16> loc("r")
  return %y : tensor<?x3xf16>
}

// CHECK-LABEL: func @copied_axes_leave_the_rest_static(
// CHECK-NOT: arith.muli
// CHECK: hip.view {{.*}} to tensor<?x?x2x4xf16>
func.func @copied_axes_leave_the_rest_static(%x: !x) -> tensor<?x?x2x4xf16> {
  %to = onnx.Constant "to" {value = dense<[0, 0, -1, 4]> : tensor<4xi64>} : tensor<4xi64>
  %y = onnx.Reshape data(%x : !x) shape(%to : tensor<4xi64>) -> tensor<?x?x2x4xf16>
  return %y : tensor<?x?x2x4xf16>
}

// Only the output reaches the device, and the Sigmoid is needed only for its shape.
// CHECK-LABEL: func @arithmetic_stays_on_the_host(
// CHECK: %[[BATCH:.*]] = tensor.dim %arg0, %c0
// CHECK: %[[LENGTH:.*]] = tensor.dim %arg0, %c1
// CHECK: hip.require_equal {{.*}} "onnx.Add: the result overflows int64: its carry"
// CHECK: %[[SUM:.*]] = arith.addi %[[LENGTH]], %c-2
// CHECK-COUNT-2: hip.require_equal {{.*}} "onnx.Cast: the result overflows int32: its carry"
// CHECK: hip.fill values(%[[SUM]], %[[BATCH]], %c8 : {{.*}} -> tensor<3xi32>
func.func @arithmetic_stays_on_the_host(%x: !x) -> tensor<3xi32> {
  %s = onnx.Sigmoid X(%x : !x) -> !x
  %shape = onnx.Shape data(%s : !x) -> !i3
  %back = onnx.Constant "back" {value = dense<-2> : !i1} : !i1
  %ends = onnx.Constant "ends" {value = dense<[0, 2]> : !i2} : !i2
  %length = onnx.Gather data(%shape : !i3) indices(%back : !i1) -> !i1
  %sum = onnx.Add A(%length : !i1) B(%back : !i1) -> !i1
  %rest = onnx.Gather data(%shape : !i3) indices(%ends : !i2) -> !i2
  %all = onnx.Concat inputs(%sum, %rest : !i1, !i2) -> !i3
  %y = onnx.Cast input(%all : !i3) {to = 6} -> tensor<3xi32>
  return %y : tensor<3xi32>
}

// CHECK-LABEL: func @a_dynamic_size_may_be_1(
// CHECK: %[[A:.*]] = tensor.dim %arg0
// CHECK: %[[B:.*]] = tensor.dim %arg1
// CHECK: %[[IS_1:.*]] = arith.cmpi eq, %[[A]], %c1
// CHECK: %[[SIZE:.*]] = arith.select %[[IS_1]], %[[B]], %[[A]]
// CHECK: hip.map mul sizes(%[[A]], %[[B]], %[[SIZE]] :
func.func @a_dynamic_size_may_be_1(%a: tensor<?x1xf32>, %b: tensor<?x5xf32>) -> tensor<?x5xf32> {
  %y = onnx.Mul A(%a : tensor<?x1xf32>) B(%b : tensor<?x5xf32>) -> tensor<?x5xf32>
  return %y : tensor<?x5xf32>
}

// CHECK-LABEL: func @sums_each_run_of_axes(
// CHECK: %[[PART:.*]] = hip.axis sum outer(%c1 : index) length(%c6 : index) inner(%c20 : index)
// CHECK: hip.axis sum outer(%c4 : index) length(%c5 : index) inner(%c1 : index) input(%[[PART]] :
func.func @sums_each_run_of_axes(%x: tensor<2x3x4x5xf32>) -> tensor<4xf32> {
  %axes = onnx.Constant "axes" {value = dense<[-1, 0, 1]> : !i3} : !i3
  %y = onnx.ReduceSum data(%x : tensor<2x3x4x5xf32>) axes(%axes : !i3) {keepdims = 0} -> tensor<4xf32>
  return %y : tensor<4xf32>
}
