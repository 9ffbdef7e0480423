// What decides the order of QMoE's integer weights. Each run changes the nodes below.
// DEFINE: %{check} = hip-opt --convert-onnx-to-hip \
// DEFINE:   | FileCheck %s --implicit-check-not=hip.constant --check-prefix
// DEFINE: %{cuda} = s/attributes \{/&onnx.weights_layout = "cuda"/
// DEFINE: %{raw} = s/attributes \{/&onnx.weights_layout = "raw"/
// DEFINE: %{legacy} = s/4x128x32/4x64x64/; /^!w2/s/64x64/128x32/
// DEFINE: %{int8} = /^!w1/s/32/64/; /^!w2/s/64x64/64x128/; s/k = 2/&, expert_weight_bits = 8/

// 4 experts, hidden size 64, intermediate size 128.
!x = tensor<5x64xf16>
!r = tensor<5x4xf16>
!w1 = tensor<4x128x32xui8>
!s1 = tensor<4x128xf16>
!w2 = tensor<4x64x64xui8>
!s2 = tensor<4x64xf16>
!b = tensor<64x32xui8>
!s = tensor<64xf16>

module attributes {} {
  func.func @main(%x: !x, %r: !r, %s1: !s1, %s2: !s2, %b: !b, %s: !s, %fed: !w1) -> !x {
    %w1 = onnx.Constant "w1" {file = "data"} : !w1
    %w2 = onnx.Constant "w2" {file = "data"} : !w2
    %w3 = onnx.Constant "w3" {file = "data"} : !w1
    %h = onnx.QMoE input(%x : !x) router_probs(%r : !r)
      fc1_experts_weights(%w1 : !w1) fc1_scales(%s1 : !s1)
      fc2_experts_weights(%w2 : !w2) fc2_scales(%s2 : !s2)
      fc3_experts_weights(%w3 : !w1) fc3_scales(%s1 : !s1) {k = 2} -> !x
    %y = onnx.MatMulNBits A(%h : !x) B(%b : !b) scales(%s : !s)
      {K = 64, N = 64, block_size = 64} -> !x
    return %y : !x
  }
}

// RUN: %{edit} '' | %{check}=RAW
// RUN: %{edit} '%{legacy}; %{raw}' | %{check}=RAW
// RUN: %{edit} '%{legacy}; %{cuda}; s/k = 2/weights_prepacked = 0/' | %{check}=RAW
// RAW-COUNT-3: hip.constant "w{{.}}" {
// RAW: hidden_size = 64 : i64, intermediate_size = 128 :

// MatMulNBits is never touched, or its B would have to be a constant.
// RUN: %{edit} '%{cuda}' | %{check}=SM80 -DBITS=4
// RUN: %{edit} '%{legacy}; %{cuda}; s/k = 2/weights_prepacked = -1/' | %{check}=SM80 -DBITS=4
// RUN: %{edit} '%{legacy}; s/k = 2/weights_prepacked = 1/' | %{check}=SM80 -DBITS=4
// RUN: %{edit} '%{raw}; s/k = 2/weights_prepacked = 1/' | %{check}=SM80 -DBITS=4
// RUN: %{edit} '%{int8}; %{cuda}' | %{check}=SM80 -DBITS=8
// SM80: hip.constant "w1" load sm80 {bits = [[BITS]] : i64, file = "data", k = 64 : i64, n = 128 :
// SM80: hip.constant "w2" load sm80 {bits = [[BITS]] : i64, file = "data", k = 128 : i64, n = 64 :
// SM80: hip.constant "w3" load sm80 {bits = [[BITS]] : i64, file = "data", k = 64 : i64, n = 128 :

// If H = I and FC1 is not fused, the legacy shape is the standard one.
// RUN: %{edit} 's/128/64/; /^!w2/s/64xui8/32xui8/' | %{check}=SQUARE
// SQUARE-COUNT-3: hip.constant "w{{.}}" {

// RUN: %{edit} '%{legacy}' \
// RUN:   | not hip-opt --convert-onnx-to-hip 2>&1 | grep -F 'legacy shape'
// RUN: %{edit} '%{int8}; /^!w1/s/128x64/64x128/; /^!w2/s/64x128/128x64/' \
// RUN:   | not hip-opt --convert-onnx-to-hip 2>&1 | grep -F 'legacy shape'
// RUN: %{edit} '/^!w2/s/64x64/128x32/; %{raw}' \
// RUN:   | %{refused} 'fc1_experts_weights has shape [4, 128, 32]; expected [4, 64, 64]'
// RUN: %{edit} '%{cuda}; s/\(%w3/(%fed/' \
// RUN:   | %{refused} 'fc3_experts_weights (input6) is not a constant'
