// RUN: hip-opt %s --convert-onnx-to-hip | FileCheck %s --implicit-check-not=hip.strided

// Between two transposes it reads tokens where they are. The state keeps its order.
// CHECK: hip.convolution {{.*}} input(%arg0 :
// CHECK-SAME: channels_last, dilation = 1 : i64, keeps_cache, taps = 4 : i64}

// The result must not be wanted in both orders.
// RUN: %{edit} '/^!extra/s/x[?]x8x/x8x?x/; s/(return .*)%%after/\1%%y#0/' | hip-opt --convert-onnx-to-hip \
// RUN:   | FileCheck %s --check-prefix=STAYS
// STAYS: hip.strided
// STAYS: hip.convolution
// STAYS-NOT: channels_last

// A decoder cannot carry a state that something else reads too.
// RUN: %{edit} '/^!extra/s/x[?]x8x/x8x3x/; s/(return .*)%%after/\1%%past/' | hip-opt --convert-onnx-to-hip \
// RUN:   | FileCheck %s --check-prefix=SHARED
// SHARED: hip.convolution
// SHARED-NOT: keeps_cache

!last = tensor<?x?x8xf16>
!first = tensor<?x8x?xf16>
!state = tensor<?x8x3xf16>
!extra = tensor<?x?x8xf16>

func.func @main(%x: !last, %w: tensor<8x1x4xf16>, %past: !state) -> (!last, !state, !extra) {
  %before = onnx.Transpose data(%x : !last) {perm = array<i64: 0, 2, 1>} -> !first
  %y:3 = onnx.CausalConvWithState input(%before : !first) weight(%w : tensor<8x1x4xf16>)
    past_state(%past : !state) -> !first, !state, none
  %after = onnx.Transpose data(%y#0 : !first) {perm = array<i64: 0, 2, 1>} -> !last
  return %after, %y#1, %after : !last, !state, !extra
}
