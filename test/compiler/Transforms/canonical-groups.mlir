// DEFINE: %{lowered} = hip-opt --convert-onnx-to-hip | FileCheck %s --check-prefix
// RUN: %{edit} '' | %{lowered}=CHECK --implicit-check-not=hip.top_k --implicit-check-not=hip.map

// DeepSeek's limit to a few groups of experts is one call.
// CHECK: hip.best_groups {{.*}} input(%arg0 : {{.*}} {group_size = 3 : i64, groups = 4 : i64, kept = 1 : i64}

// RUN: %{edit} 's/0xFF800000/0.0/' | %{lowered}=STAYS
// RUN: %{edit} 's/[[]0.0, 1.0/[1.0, 0.0/' | %{lowered}=STAYS
// RUN: %{edit} '/%%best:2/s/largest = 1/largest = 0/' | %{lowered}=STAYS
// RUN: %{edit} '/%%kept:2/s/largest = 1/largest = 0/' | %{lowered}=STAYS
// RUN: %{edit} '/"two"/s/<2>/<3>/; s/x4x2x/x4x3x/g' | %{lowered}=STAYS
// RUN: %{edit} '/Where/s/X[(]%%scores/X(%%other/' | %{lowered}=STAYS
// STAYS: hip.one_hot
// STAYS-NOT: hip.best_groups

!all = tensor<?x12xf32>
!grouped = tensor<?x4x3xf32>
!groups = tensor<?x4xf32>
!float = tensor<f32>
!int = tensor<1xi64>
!shape = tensor<3xi64>

func.func @main(%scores: !all, %other: !all) -> !all {
  %one = onnx.Constant "one" {value = dense<1> : !int} : !int
  %two = onnx.Constant "two" {value = dense<2> : !int} : !int
  %four = onnx.Constant "four" {value = dense<4> : !int} : !int
  %last = onnx.Constant "last" {value = dense<-1> : !int} : !int
  %zero = onnx.Constant "zero" {value = dense<0.0> : !float} : !float
  %lowest = onnx.Constant "lowest" {value = dense<0xFF800000> : !float} : !float
  %values = onnx.Constant "values" {value = dense<[0.0, 1.0]> : tensor<2xf32>} : tensor<2xf32>
  %cut = onnx.Constant "cut" {value = dense<[0, 4, -1]> : !shape} : !shape
  %wider = onnx.Constant "wider" {value = dense<[1, 1, 3]> : !shape} : !shape
  %join = onnx.Constant "join" {value = dense<[0, 12]> : tensor<2xi64>} : tensor<2xi64>
  %grouped = onnx.Reshape data(%scores : !all) shape(%cut : !shape) -> !grouped
  %best:2 = onnx.TopK X(%grouped : !grouped) K(%two : !int) {largest = 1}
    -> tensor<?x4x2xf32>, tensor<?x4x2xi64>
  %sums = onnx.ReduceSum data(%best#0 : tensor<?x4x2xf32>) axes(%last : !int) {keepdims = 0} -> !groups
  %kept:2 = onnx.TopK X(%sums : !groups) K(%one : !int) {largest = 1} -> tensor<?x1xf32>, tensor<?x1xi64>
  %hot = onnx.OneHot indices(%kept#1 : tensor<?x1xi64>) depth(%four : !int)
    values(%values : tensor<2xf32>) -> tensor<?x1x4xf32>
  %any = onnx.ReduceMax data(%hot : tensor<?x1x4xf32>) axes_input(%one : !int) {keepdims = 0} -> !groups
  %column = onnx.Reshape data(%any : !groups) shape(%cut : !shape) -> tensor<?x4x1xf32>
  %each = onnx.Expand input(%column : tensor<?x4x1xf32>) shape(%wider : !shape) -> !grouped
  %flags = onnx.Reshape data(%each : !grouped) shape(%join : tensor<2xi64>) -> !all
  %stays = onnx.Greater A(%flags : !all) B(%zero : !float) -> tensor<?x12xi1>
  %y = onnx.Where condition(%stays : tensor<?x12xi1>) X(%scores : !all) Y(%lowest : !float) -> !all
  return %y : !all
}
