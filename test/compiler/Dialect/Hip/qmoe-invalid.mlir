// Each pair of lines spoils the valid op below in one way.
// RUN: hip-opt %s | hip-opt | FileCheck %s
// CHECK: hip.qmoe swiglu_halves tokens({{.*}}) output(%{{.*}} : memref<?x64xf16>)

!input = memref<?x64xf16>
!logits = memref<?x4xf16>
!fc1_weights = memref<4x192x32xui8>
!fc1_scales = memref<4x192x2xf16>
!fc1_zero_points = memref<4x192x1xui8>
!fc2_weights = memref<4x64x48xui8>
!fc2_scales = memref<4x64xf16>
!fc2_zero_points = memref<4x32xui8>
!fc2_bias = memref<4x64xf16>
!output = memref<?x64xf16>

func.func @main(%n: index, %x: !input, %r: !logits, %y: !output,
                %w1: !fc1_weights, %s1: !fc1_scales, %z1: !fc1_zero_points,
                %w2: !fc2_weights, %s2: !fc2_scales, %z2: !fc2_zero_points, %b2: !fc2_bias) {
  hip.qmoe swiglu_halves tokens(%n : index) input(%x : !input) router_logits(%r : !logits)
    fc1_weights(%w1 : !fc1_weights) fc1_scales(%s1 : !fc1_scales)
    fc1_zero_points(%z1 : !fc1_zero_points)
    fc2_weights(%w2 : !fc2_weights) fc2_scales(%s2 : !fc2_scales)
    fc2_zero_points(%z2 : !fc2_zero_points) fc2_bias(%b2 : !fc2_bias)
    output(%y : !output)
    {experts = 4, hidden_size = 64, intermediate_size = 96, bits = 4, top_k = 2,
     fc1_block_size = 32, fc1_zp_elem_size = 1, fc2_block_size = 0, fc2_zp_elem_size = 1,
     normalize_routing_weights = true,
     activation_alpha = 1.0 : f32, activation_beta = 0.0 : f32, swiglu_limit = 7.0 : f32}
  return
}

// Zero points: each FC's element size and count are its own.
// RUN: %{edit} 's/fc1_zp_elem_size = 1/fc1_zp_elem_size = 2/' \
// RUN:   | %{refused} 'qmoe: fc1_zp_elem_size is 2; expected 1'
// RUN: %{edit} '/ fc1_zero_points\(/d' \
// RUN:   | %{refused} 'fc1_zp_elem_size is 1; expected 0'
// RUN: %{edit} '/^!fc2_zero_points/s/ui8/f16/' \
// RUN:   | %{refused} 'fc2_zp_elem_size is 1; expected 2'
// RUN: %{edit} '/^!fc2_zero_points/s/ui8/f16/; s/fc2_zp_elem_size = 1/fc2_zp_elem_size = 2/' \
// RUN:   | %{refused} 'fc2_zero_points has shape [4, 32]; expected 256 elements'
// RUN: %{edit} 's/fc2_block_size = 0/fc2_block_size = 128/' \
// RUN:   | %{refused} 'fc2_zero_points has shape [4, 32]; expected 256 elements'
// RUN: %{edit} '/^!fc1_zero_points/s/x1x/x2x/' \
// RUN:   | %{refused} 'fc1_zero_points has shape [4, 192, 2]; expected 768 elements'
// RUN: %{edit} '/^!fc1_zero_points/s/ui8/i32/' \
// RUN:   | %{refused} 'fc1_zero_points has type int32; expected uint8 or float16'
// RUN: %{edit} '/^!fc1_zero_points/s/ui8/f32/' \
// RUN:   | %{refused} 'fc1_zp_elem_size is 1; expected 4'

// The rest of an FC
// RUN: %{edit} 's/bits = 4/bits = 5/' \
// RUN:   | %{refused} 'bits is 5; expected 2 or 3 or 4 or 8'
// RUN: %{edit} 's/bits = 4/&, code_type = f16/' \
// RUN:   | %{refused} 'code_type is float16; expected f4E2M1FN or f8E4M3FN'
// RUN: %{edit} 's/bits = 4/&, code_type = f8E4M3FN/' \
// RUN:   | %{refused} 'bits is 4; expected 8, as the weights are FP8'
// RUN: %{edit} 's/bits = 4/&, code_type = f4E2M1FN/' \
// RUN:   | %{refused} 'fc1_global_scales is missing; expected a tensor, as the weights are MXFP4'
// RUN: %{edit} 's/bits = 4/&, code_type = f4E2M1FN/; s/size = 32/size = 64/' \
// RUN:   | %{refused} 'the block size of fc1_weights is 64; expected 16 or 32'
// RUN: %{edit} 's/ fc2_bias\(/ fc2_global_scales(/' \
// RUN:   | %{refused} 'fc2_global_scales is given; expected none, as the weights are integers'
// RUN: %{edit} 's/fc1_block_size = 32/fc1_block_size = 24/' \
// RUN:   | %{refused} 'the block size of fc1_weights is 24; expected a power of two'
// RUN: %{edit} 's/intermediate_size = 96/intermediate_size = 9223372036854775807/' \
// RUN:   | %{refused} 'N of fc1_weights is 9223372036854775807; expected 1 to 1048576'
// RUN: %{edit} 's/experts = 4/experts = 8/' \
// RUN:   | %{refused} 'fc1_weights has shape [4, 192, 32]; expected 49152 elements'
// RUN: %{edit} '/^!fc1_weights/s/4x/?x/' \
// RUN:   | %{refused} 'fc1_weights has shape [?, 192, 32]; expected no symbolic dimension'
// RUN: %{edit} '/^!fc2_weights/s/ui8/f16/' \
// RUN:   | %{refused} 'fc2_weights has type float16; expected uint8'
// RUN: %{edit} 's/fc1_block_size = 32/fc1_block_size = 16/' \
// RUN:   | %{refused} 'fc1_scales has shape [4, 192, 2]; expected 3072 elements'
// RUN: %{edit} '/^!fc2_scales/s/f16/ui8/' \
// RUN:   | %{refused} 'fc2_scales has type uint8; expected float16'
// RUN: %{edit} '/^!fc2_bias/s/<4x/</' \
// RUN:   | %{refused} 'fc2_bias has shape [64]; expected 256 elements'
// RUN: %{edit} '/^!fc2_bias/s/f16/f64/' \
// RUN:   | %{refused} 'fc2_bias has type f64; expected float16'

// FC3
// RUN: %{edit} 's/swiglu_halves/swiglu_fc3/' \
// RUN:   | %{refused} 'fc3_weights is missing'
// RUN: %{edit} 's/bits = 4/&, fc3_zp_elem_size = 1/' \
// RUN:   | %{refused} 'fc3_weights is missing'
// RUN: %{edit} 's/ fc2_bias\(/ fc3_weights(/' \
// RUN:   | %{refused} 'fc3_weights is given; expected none, as the activation is swiglu_halves'
// RUN: %{edit} 's/swiglu_halves/relu/' \
// RUN:   | %{refused} 'fc1_weights has shape [4, 192, 32]; expected 12288 elements'

// Activations and routing
// RUN: %{edit} 's/top_k = 2/top_k = 1, use_sparse_mixer/' \
// RUN:   | %{refused} 'top_k is 1; expected 2, as use_sparse_mixer is set'
// RUN: %{edit} '/^!input/s/f16/f64/' \
// RUN:   | %{refused} 'input has type f64; expected float16'
// RUN: %{edit} '/^!input/s/64/32/' \
// RUN:   | %{refused} 'input has shape [?, 32]; expected [?, 64]'
// RUN: %{edit} '/^!input/s/f16/f16, strided<[128, 1]>/' \
// RUN:   | %{refused} 'dense memref'
// RUN: %{edit} '/^!output/s/f16/f32/' \
// RUN:   | %{refused} 'output has type float32; expected float16'
// RUN: %{edit} '/^!output/s/64/32/' \
// RUN:   | %{refused} 'output has shape [?, 32]; expected [?, 64]'
// RUN: %{edit} '/^!logits/s/x4x/x8x/' \
// RUN:   | %{refused} 'router_logits has shape [?, 8]; expected [?, 4]'
// RUN: %{edit} 's/top_k = 2/top_k = 5/' \
// RUN:   | %{refused} 'top_k is 5; expected 1 to 4'
// RUN: %{edit} 's/7.0/0x7FC00000/' \
// RUN:   | %{refused} 'swiglu_limit is NaN; expected 0 or more'
