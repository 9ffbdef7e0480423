// Each pair of lines spoils the valid node below in one way.
// RUN: hip-opt %s | hip-opt | FileCheck %s
// CHECK: onnx.QMoE input({{.*}}) fc2_zero_points(%{{.*}} : tensor<4x64x3xf16>)

// 4 experts, hidden size 64, intermediate size 96.
!input = tensor<?x64xf16>
!router_probs = tensor<?x4xf16>
!fc1_weights = tensor<4x192x32xui8>
!fc1_scales = tensor<4x192x2xf16>
!fc1_bias = tensor<4x192xf16>
!fc1_zero_points = tensor<4x192x1xui8>
!fc2_weights = tensor<4x64x48xui8>
!fc2_scales = tensor<4x64x3xf16>
!fc2_zero_points = tensor<4x64x3xf16>

module attributes {} {
  func.func @main(%x: !input, %r: !router_probs,
                  %w1: !fc1_weights, %s1: !fc1_scales, %b1: !fc1_bias, %z1: !fc1_zero_points,
                  %w2: !fc2_weights, %s2: !fc2_scales, %z2: !fc2_zero_points) {
    %y = onnx.QMoE
      input(%x : !input)
      router_probs(%r : !router_probs)
      fc1_experts_weights(%w1 : !fc1_weights)
      fc1_scales(%s1 : !fc1_scales)
      fc1_experts_bias(%b1 : !fc1_bias)
      fc2_experts_weights(%w2 : !fc2_weights)
      fc2_scales(%s2 : !fc2_scales)
      fc1_zero_points(%z1 : !fc1_zero_points)
      fc2_zero_points(%z2 : !fc2_zero_points)
      {activation_type = "swiglu", k = 2} -> !input
    return
  }
}

// Attributes
// RUN: %{edit} 's/k = 2/k = 0/' \
// RUN:   | %{refused} 'QMoE: k is 0; expected 1 to 4'
// RUN: %{edit} 's/k = 2/k = 5/' \
// RUN:   | %{refused} 'k is 5; expected 1 to 4'
// RUN: %{edit} 's/<4x/<64x/; s/x4xf16/x64xf16/; s/k = 2/k = 33/' \
// RUN:   | %{refused} 'k is 33; expected 1 to 32'
// RUN: %{edit} 's/k = 2/quant_type = "fp4"/' \
// RUN:   | %{refused} "quant_type is 'fp4'; expected 'int'"
// RUN: %{edit} 's/k = 2/expert_weight_bits = 8/' \
// RUN:   | %{refused} 'expert_weight_bits is 8; expected 4'
// RUN: %{edit} 's/activation_type = "swiglu",//' \
// RUN:   | %{refused} "activation_type is 'relu'; expected 'swiglu'"
// RUN: %{edit} 's/k = 2/swiglu_fusion = 3/' \
// RUN:   | %{refused} 'swiglu_fusion is 3; expected 0 or 1 or 2'
// RUN: %{edit} 's/k = 2/normalize_routing_weights = 2/' \
// RUN:   | %{refused} 'normalize_routing_weights is 2; expected 0 or 1'
// RUN: %{edit} 's/k = 2/use_sparse_mixer = 1/' \
// RUN:   | %{refused} 'use_sparse_mixer is 1; expected 0'
// RUN: %{edit} 's/k = 2/block_size = 8/' \
// RUN:   | %{refused} 'block_size is 8; expected a power of two from 16 to 1048576'
// RUN: %{edit} 's/k = 2/block_size = 48/' \
// RUN:   | %{refused} 'block_size is 48; expected a power of two'
// RUN: %{edit} 's/k = 2/block_size = 2097152/' \
// RUN:   | %{refused} 'block_size is 2097152; expected a power of two'
// RUN: %{edit} 's/k = 2/activation_alpha = 0x7F800000 : f32/' \
// RUN:   | %{refused} 'activation_alpha is +Inf; expected a finite number'
// RUN: %{edit} 's/k = 2/activation_beta = 0x7FC00000 : f32/' \
// RUN:   | %{refused} 'activation_beta is NaN; expected a finite number'
// RUN: %{edit} 's/k = 2/swiglu_limit = -1.0 : f32/' \
// RUN:   | %{refused} 'swiglu_limit is -1; expected 0 or more'
// RUN: %{edit} 's/k = 2/capacity = 2/' \
// RUN:   | %{refused} "attribute 'capacity' is unknown"

// Prepacked weights
// RUN: %{edit} 's/k = 2/weights_prepacked = 2/' \
// RUN:   | %{refused} 'weights_prepacked is 2; expected -1 or 0 or 1'
// RUN: %{edit} 's/k = 2/weights_prepacked = 1/' \
// RUN:   | %{refused} 'weights_prepacked is 1; expected raw weights'
// RUN: %{edit} 's/attributes \{/&onnx.weights_layout = "cuda"/' \
// RUN:   | %{refused} '--weights-layout is cuda; expected raw weights'
// RUN: %{edit} 's/4x192x32/4x64x96/; s/4x64x48/4x96x32/' \
// RUN:   | %{refused} 'legacy shape [E, K, N/2]' | grep -F -- '--weights-layout=raw'

// Operands that are missing, or not supported
// RUN: %{edit} '/ input\(/d' \
// RUN:   | %{refused} 'input is missing'
// RUN: %{edit} '/ router_probs\(/d' \
// RUN:   | %{refused} 'router_probs is missing'
// RUN: %{edit} '/ fc1_experts_weights\(/d' \
// RUN:   | %{refused} 'fc1_experts_weights is missing'
// RUN: %{edit} '/ fc2_scales\(/d' \
// RUN:   | %{refused} 'fc2_scales is missing'
// RUN: %{edit} 's/ fc1_zero_points\(/ fc3_experts_weights(/' \
// RUN:   | %{refused} 'fc3_experts_weights is given; expected none, as this version does not support FC3'
// RUN: %{edit} 's/ fc2_zero_points\(/ router_weights(/' \
// RUN:   | %{refused} 'router_weights is given; expected none'
// RUN: %{edit} 's/ fc2_zero_points\(/ fc1_global_scale(/' \
// RUN:   | %{refused} 'fc1_global_scale is given; expected none'

// Types
// RUN: %{edit} '/^!input/s/f16/bf16/' \
// RUN:   | %{refused} 'input has type bfloat16; expected float16'
// RUN: %{edit} '/^!router_probs/s/f16/f32/' \
// RUN:   | %{refused} 'router_probs has type float32; expected float16'
// RUN: %{edit} '/^!fc1_weights/s/ui8/i8/' \
// RUN:   | %{refused} 'fc1_experts_weights has type i8; expected uint8'
// RUN: %{edit} '/^!fc2_scales/s/f16/f32/' \
// RUN:   | %{refused} 'fc2_scales has type float32; expected float16'
// RUN: %{edit} '/^!fc1_bias/s/f16/f32/' \
// RUN:   | %{refused} 'fc1_experts_bias has type float32; expected float16'
// RUN: %{edit} '/^!fc1_zero_points/s/ui8/i32/' \
// RUN:   | %{refused} 'fc1_zero_points has type int32; expected uint8 or float16'
// RUN: %{edit} '/^!fc2_zero_points/s/f16/bf16/' \
// RUN:   | %{refused} 'fc2_zero_points has type bfloat16; expected uint8 or float16'
// RUN: %{edit} 's/-> !input/-> tensor<?x32xf16>/' \
// RUN:   | %{refused} 'the result is tensor<?x32xf16>; expected tensor<?x64xf16>'

// Shapes
// RUN: %{edit} '/^!input/s/\?x//' \
// RUN:   | %{refused} 'input has shape [64]; expected rank 2 to 3'
// RUN: %{edit} '/^!input/s/64/60/' \
// RUN:   | %{refused} 'fc2_experts_weights has shape [4, 64, 48]; expected [E, 60, I/2]'
// RUN: %{edit} '/^!router_probs/s/x4x/x5x/' \
// RUN:   | %{refused} 'router_probs has shape [?, 5]; expected [?, 4]'
// RUN: %{edit} '/^!input/s/\?/2x3/; /^!router_probs/s/\?/5/' \
// RUN:   | %{refused} 'router_probs has shape [5, 4]; expected [6, 4]'
// RUN: %{edit} '/^!fc1_weights/s/4x192/768/' \
// RUN:   | %{refused} 'fc1_experts_weights has shape [768, 32]; expected rank 3'
// RUN: %{edit} '/^!fc1_weights/s/4x/?x/' \
// RUN:   | %{refused} 'fc1_experts_weights has shape [?, 192, 32]; expected no symbolic dimension'
// RUN: %{edit} '/^!fc1_weights/s/192/96/' \
// RUN:   | %{refused} 'fc1_experts_weights has shape [4, 96, 32]; expected [4, 192, 32]'
// RUN: %{edit} '/^!fc1_scales/s/4x192x2/1536/' \
// RUN:   | %{refused} 'fc1_scales has shape [1536]; expected rank 2 to 3'
// RUN: %{edit} 's/k = 2/block_size = 16/' \
// RUN:   | %{refused} 'fc1_scales has shape [4, 192, 2]; expected [4, 192, 4]'
// RUN: %{edit} '/^!fc1_scales/s/x2x/x3x/' \
// RUN:   | %{refused} 'fc1_scales has 3 blocks for K = 64'
// RUN: %{edit} '/^!fc1_scales/s/x2x/x8x/' \
// RUN:   | %{refused} 'fc1_scales has 8 blocks for K = 64'
// RUN: %{edit} '/^!fc1_zero_points/s/x1x/x2x/' \
// RUN:   | %{refused} 'fc1_zero_points has shape [4, 192, 2]; expected [4, 192, 1]'
// RUN: %{edit} '/^!fc1_zero_points/s/192x1/96/' \
// RUN:   | %{refused} 'fc1_zero_points has shape [4, 96]; expected [4, 192, 1]'
// RUN: %{edit} '/^!fc2_zero_points/s/x3x/x2x/' \
// RUN:   | %{refused} 'fc2_zero_points has shape [4, 64, 2]; expected [4, 64, 3]'
// RUN: %{edit} '/^!fc1_bias/s/4x/3x/' \
// RUN:   | %{refused} 'fc1_experts_bias has shape [3, 192]; expected [4, 192]'
// RUN: %{edit} 's/x64x/x63x/' \
// RUN:   | %{refused} 'K of fc1_experts_weights is 63; expected rows of whole bytes'

// Limits
// RUN: %{edit} 's/<4x/<1025x/' \
// RUN:   | %{refused} 'the number of experts is 1025; expected 1 to 1024'
// RUN: %{edit} '/^!fc2_weights/s/48/4611686018427387904/' \
// RUN:   | %{refused} 'a dimension of fc2_experts_weights is 4611686018427387904; expected 1 to 1048576'
// RUN: %{edit} '/^!fc2_weights/s/48/524288/' \
// RUN:   | %{refused} 'N of fc1_experts_weights is 2097152; expected 1 to 1048576'
// RUN: %{edit} '/^!input/s/\?/4294967296x4294967296/' \
// RUN:   | %{refused} 'expected at most 2147483647 rows'
