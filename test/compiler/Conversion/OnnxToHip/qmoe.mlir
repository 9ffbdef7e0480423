// Each run after the first changes the node below in one way.
// DEFINE: %{check} = hip-opt --convert-onnx-to-hip 2>&1 \
// DEFINE:   | FileCheck %s --implicit-check-not=warning --implicit-check-not=require_equal --check-prefix

// 4 experts, hidden size 64, intermediate size 96.
!x = tensor<?x64xf16>
!r = tensor<?x4xf16>
!w1 = tensor<4x192x32xui8>
!s1 = tensor<4x192x2xf16>
!z1 = tensor<4x192x1xui8>
!w2 = tensor<4x64x48xui8>
!s2 = tensor<4x64x2xf16>

module attributes {} {
  func.func @main(%x: !x {onnx.name = "hidden"}, %r: !r {onnx.name = "logits"},
                  %w1: !w1, %s1: !s1, %z1: !z1, %w2: !w2, %s2: !s2) -> !x {
    %y = onnx.QMoE input(%x : !x) router_probs(%r : !r)
      fc1_experts_weights(%w1 : !w1) fc1_scales(%s1 : !s1)
      fc2_experts_weights(%w2 : !w2) fc2_scales(%s2 : !s2) fc1_zero_points(%z1 : !z1)
      {activation_type = "swiglu", swiglu_fusion = 1} -> !x loc("moe")
    return %y : !x
  }
}

// Without block_size, each FC's follows from its own scales.
// RUN: %{edit} '' | %{check}=DEFAULTS
// DEFAULTS: %[[TOKENS:.*]] = tensor.dim %arg0, %c0
// DEFAULTS: %[[ROWS:.*]] = tensor.dim %arg1, %c0
// DEFAULTS: hip.require_equal %[[ROWS]], %[[TOKENS]], "moe: the row count of router_probs (logits)"
// DEFAULTS: %[[OUT:.*]] = tensor.empty(%[[TOKENS]]) : tensor<?x64xf16>
// DEFAULTS: %[[Y:.*]] = hip.qmoe swiglu_interleaved tokens(%[[TOKENS]] : index) input(%arg0
// DEFAULTS-SAME: output(%[[OUT]] :
// DEFAULTS-SAME: activation_alpha = 1.000000e+00 : f32, activation_beta = 0.000000e+00 : f32
// DEFAULTS-SAME: bits = 4 : i64, experts = 4 : i64, fc1_block_size = 32 : i64
// DEFAULTS-SAME: fc2_block_size = 64 : i64
// DEFAULTS-SAME: hidden_size = 64 : i64, intermediate_size = 96 : i64
// DEFAULTS-SAME: normalize_routing_weights = false, swiglu_limit = 0x7F800000 : f32, top_k = 1 :
// DEFAULTS: return %[[Y]]

// The runs below have static shapes, unless they are about shapes.
// DEFINE: %{static} = s/\?/5/

// RUN: %{edit} -e '%{static}; s/fusion = 1/fusion = 2, k = 3, normalize_routing_weights = 1/' \
// RUN:   -e 's/k = 3/&, activation_alpha = 1.5 : f32, activation_beta = 2.0 : f32, swiglu_limit = 0.0 : f32/' \
// RUN:   | %{check}=STATED
// STATED: hip.qmoe swiglu_halves tokens(%c5 : index)
// STATED-SAME: activation_alpha = 1.500000e+00 : f32, activation_beta = 2.000000e+00 : f32
// STATED-SAME: normalize_routing_weights = true, swiglu_limit = 0.000000e+00 : f32, top_k = 3 :

// RUN: %{edit} '%{static}; s/, swiglu_fusion = 1//' | %{check}=UNFUSED
// UNFUSED: warning: {{.*}}swiglu_fusion is 0 and there is no FC3
// UNFUSED: hip.qmoe swiglu_interleaved

// Scales of rank 2 are per-row whatever block_size says.
// RUN: %{edit} '%{static}; /^!s/s/x2x/x/; /^!z1/s/192x1/96/; s/fusion = 1/&, block_size = 32/' \
// RUN:   | %{check}=ALONG-N
// ALONG-N: fc1_block_size = 0 : i64, fc1_zp_elem_size = 1 : i64, fc2_block_size = 0 :

// With one block a row, zero points of rank 3 take a byte for each row.
// RUN: %{edit} '%{static}; /^!s/s/x2x/x1x/' | %{check}=ALONG-K
// ALONG-K: fc1_block_size = 64 : i64, fc1_zp_elem_size = 1 : i64, fc2_block_size = 0 :

// DEFINE: %{legacy} = %{static}; s/4x192x32/4x64x96/; s/4x64x48/4x96x32/
// RUN: %{edit} '%{legacy}; s/attributes \{/&onnx.weights_layout = "raw"/' | %{check}=LEGACY
// RUN: %{edit} '%{legacy}; s/attributes \{/&onnx.weights_layout = "cuda"/; s/fusion = 1/&, weights_prepacked = 0/' \
// RUN:   | %{check}=LEGACY
// LEGACY: hidden_size = 64 : i64, intermediate_size = 96 :

// If H = I, only FC1 shows the legacy shape.
// DEFINE: %{square} = %{static}; s/x192x/x128x/; s/4x64x48/4x64x32/
// RUN: %{edit} '%{square}' | %{check}=SQUARE
// RUN: %{edit} '%{square}; s/4x128x32/4x64x64/' \
// RUN:   | not hip-opt --convert-onnx-to-hip 2>&1 | grep -F 'legacy shape [E, K, N/pack]' \
// RUN:   | grep -F -- '--weights-layout=cuda'
// SQUARE: hidden_size = 64 : i64, intermediate_size = 64 :

// RUN: %{edit} '/^!x/s/64/?x?/; /^!r/s/4/?/' | %{check}=SYMBOLIC
// SYMBOLIC: %[[HIDDEN:.*]] = tensor.dim %arg0, %c2
// SYMBOLIC: hip.require_equal %[[HIDDEN]], %c64, "moe: the last dimension of input (hidden)"
// SYMBOLIC: %[[BATCH:.*]] = tensor.dim %arg0, %c0
// SYMBOLIC: %[[LENGTH:.*]] = tensor.dim %arg0, %c1
// SYMBOLIC: %[[TOKENS:.*]] = arith.muli %[[BATCH]], %[[LENGTH]]
// SYMBOLIC: hip.require_equal %{{.*}}, %c4, "moe: the last dimension of router_probs (logits)"
// SYMBOLIC: hip.require_equal %{{.*}}, %[[TOKENS]], "moe: the row count
// SYMBOLIC: tensor.empty(%[[BATCH]], %[[LENGTH]], %[[HIDDEN]])
// SYMBOLIC: tokens(%[[TOKENS]] : index)
