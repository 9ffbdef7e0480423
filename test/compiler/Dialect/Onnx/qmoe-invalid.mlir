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
// RUN: %{edit} 's/k = 2/quant_type = "fp6"/' \
// RUN:   | %{refused} "quant_type is 'fp6'; expected 'int' or 'fp4' or 'nvfp4' or 'fp8' or 'wfp4afp8'"
// RUN: %{edit} 's/k = 2/expert_weight_bits = 5/' \
// RUN:   | %{refused} 'expert_weight_bits is 5; expected 2 or 3 or 4 or 8'
// RUN: %{edit} 's/k = 2/expert_weight_bits = 0/' \
// RUN:   | %{refused} 'expert_weight_bits is 0; expected 2 or 3 or 4 or 8'
// RUN: %{edit} 's/"swiglu"/"mish"/' \
// RUN:   | %{refused} "activation_type is 'mish'; expected 'relu' or 'gelu'"
// RUN: %{edit} 's/activation_type = "swiglu",//' \
// RUN:   | %{refused} 'fc1_experts_weights has shape [4, 192, 32]; expected [4, 96, 32]'
// RUN: %{edit} 's/k = 2/swiglu_fusion = 3/' \
// RUN:   | %{refused} 'swiglu_fusion is 3; expected 0 or 1 or 2'
// RUN: %{edit} 's/k = 2/normalize_routing_weights = 2/' \
// RUN:   | %{refused} 'normalize_routing_weights is 2; expected 0 or 1'
// RUN: %{edit} 's/k = 2/use_sparse_mixer = 2/' \
// RUN:   | %{refused} 'use_sparse_mixer is 2; expected 0 or 1'
// RUN: %{edit} 's/k = 2/k = 3, use_sparse_mixer = 1/' \
// RUN:   | %{refused} 'k is 3; expected 2, as use_sparse_mixer is set'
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
// RUN:   | %{refused} 'K of fc2_experts_weights is 96; expected a multiple of 64, as weights_prepacked is 1'
// RUN: %{edit} 's/k = 2/weights_prepacked = 1, expert_weight_bits = 2/; s/192x32/192x16/; s/x48x/x24x/' \
// RUN:   | %{refused} 'fc1_experts_weights has 2 bits; expected 4 or 8, as weights_prepacked is 1'
// RUN: %{edit} 's/attributes \{/&onnx.weights_layout = "cuda"/' \
// RUN:   | %{refused} 'K of fc2_experts_weights is 96; expected a multiple of 64, as --weights-layout is cuda'
// RUN: %{edit} 's/attributes \{/&onnx.weights_layout = "rocm"/' \
// RUN:   | %{refused} "onnx.weights_layout is 'rocm'; expected 'raw' or 'cuda'"

// Operands that are missing, or out of place
// RUN: %{edit} '/ input\(/d' \
// RUN:   | %{refused} 'input is missing'
// RUN: %{edit} '/ router_probs\(/d' \
// RUN:   | %{refused} 'router_probs is missing'
// RUN: %{edit} '/ fc1_experts_weights\(/d' \
// RUN:   | %{refused} 'fc1_experts_weights is missing'
// RUN: %{edit} '/ fc2_scales\(/d' \
// RUN:   | %{refused} 'fc2_scales is missing'
// RUN: %{edit} 's/ fc1_zero_points\(/ fc3_experts_weights(/; s/k = 2/swiglu_fusion = 2/' \
// RUN:   | %{refused} 'fc3_experts_weights is given; expected none, as swiglu_fusion is 2'
// RUN: %{edit} 's/ fc1_zero_points\(/ fc3_experts_weights(/' \
// RUN:   | %{refused} 'fc3_scales is missing'
// RUN: %{edit} 's/ fc2_zero_points\(/ fc3_zero_points(/' \
// RUN:   | %{refused} 'fc3_experts_weights is missing'
// RUN: %{edit} 's/ fc2_zero_points\(/ fc1_act_scale(/' \
// RUN:   | %{refused} "fc1_act_scale is given; expected none, as quant_type is 'int'"
// RUN: %{edit} 's/ fc2_zero_points\(/ fc1_global_scale(/' \
// RUN:   | %{refused} 'fc1_global_scale is given; expected none'

// Types
// RUN: %{edit} '/^!input/s/f16/f64/' \
// RUN:   | %{refused} 'input has type f64; expected float16 or bfloat16 or float32'
// RUN: %{edit} '/^!router_probs/s/f16/i32/' \
// RUN:   | %{refused} 'router_probs has type int32; expected float16 or bfloat16 or float32'
// RUN: %{edit} '/^!fc1_weights/s/ui8/i8/' \
// RUN:   | %{refused} 'fc1_experts_weights has type i8; expected uint8'
// RUN: %{edit} '/^!fc2_scales/s/f16/f8E8M0FNU/' \
// RUN:   | %{refused} 'fc2_scales has type float8e8m0; expected float16 or bfloat16 or float32'
// RUN: %{edit} '/^!fc1_bias/s/f16/ui8/' \
// RUN:   | %{refused} 'fc1_experts_bias has type uint8; expected float16 or bfloat16 or float32'
// RUN: %{edit} '/^!fc1_zero_points/s/ui8/i32/' \
// RUN:   | %{refused} 'fc1_zero_points has type int32; expected uint8 or float16'
// RUN: %{edit} '/^!fc2_zero_points/s/f16/f64/' \
// RUN:   | %{refused} 'fc2_zero_points has type f64; expected uint8 or float16 or bfloat16 or float32'
// RUN: %{edit} 's/ fc2_zero_points\(/ router_weights(/; /^!fc2_zero_points/s/f16/i32/' \
// RUN:   | %{refused} 'router_weights has type int32; expected float16 or bfloat16 or float32'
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
// RUN: %{edit} 's/ fc2_zero_points\(/ router_weights(/' \
// RUN:   | %{refused} 'router_weights has shape [4, 64, 3]; expected [?, 4]'
// RUN: %{edit} '/^!fc1_bias/s/4x/?x/' \
// RUN:   | %{refused} 'fc1_experts_bias has shape [?, 192]; expected [4, 192], with no symbolic dimension'

// Limits
// RUN: %{edit} 's/<4x/<1025x/' \
// RUN:   | %{refused} 'the number of experts is 1025; expected 1 to 1024'
// RUN: %{edit} '/^!fc2_weights/s/48/4611686018427387904/' \
// RUN:   | %{refused} 'a dimension of fc2_experts_weights is 4611686018427387904; expected 1 to 1048576'
// RUN: %{edit} '/^!fc2_weights/s/48/524288/' \
// RUN:   | %{refused} 'N of fc1_experts_weights is 2097152; expected 1 to 1048576'
// RUN: %{edit} '/^!input/s/\?/4294967296x4294967296/' \
// RUN:   | %{refused} 'expected at most 2147483647 rows'
