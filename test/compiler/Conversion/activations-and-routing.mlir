// FC3, the activations and the routing modes through both conversions.
// DEFINE: %{hip} = hip-opt --convert-onnx-to-hip 2>&1 \
// DEFINE:   | FileCheck %s --implicit-check-not=warning --check-prefix
// DEFINE: %{llvm} = hip-opt --convert-onnx-to-hip --convert-hip-to-llvm \
// DEFINE:   | mlir-translate --mlir-to-llvmir | FileCheck %s --check-prefix

!x = tensor<?x64xf32>
!r = tensor<?x4xf16>
!mix = tensor<?x4xbf16>
!w1 = tensor<4x96x16xui8>
!s1 = tensor<4x96xf16>
!w2 = tensor<4x64x24xui8>
!s2 = tensor<4x64x3xbf16>
!s3 = tensor<4x96x4xf32>
!z3 = tensor<4x96x4xf32>

func.func @main(%x: !x, %r: !r, %mix: !mix, %w1: !w1, %s1: !s1, %w2: !w2, %s2: !s2, %s3: !s3,
                %z3: !z3) -> !x {
  %y = onnx.QMoE input(%x : !x) router_probs(%r : !r)
    fc1_experts_weights(%w1 : !w1) fc1_scales(%s1 : !s1)
    fc2_experts_weights(%w2 : !w2) fc2_scales(%s2 : !s2)
    fc3_experts_weights(%w1 : !w1) fc3_scales(%s3 : !s3)
    fc3_zero_points(%z3 : !z3)
    router_weights(%mix : !mix)
    {activation_type = "swiglu", expert_weight_bits = 2, use_sparse_mixer = 1} -> !x loc("moe")
  return %y : !x
}

// router_weights takes the place of the sparse mixer, so k need not be 2.
// RUN: %{edit} '' | %{hip}=FC3
// FC3: hip.require_equal {{.*}} "moe: the row count of router_weights (input2)"
// FC3: hip.qmoe swiglu_fc3 {{.*}} router_weights(%arg2 : {{.*}} fc3_zero_points(%arg8 :
// FC3-SAME: bits = 2 : i64, {{.*}} fc3_block_size = 16 : i64, fc3_zp_elem_size = 4 :
// FC3-SAME: top_k = 1 : i64}
// RUN: %{edit} '/^!z3/s/f32/bf16/' | %{hip}=BF16
// BF16: fc3_zp_elem_size = 2 :
// RUN: %{edit} '/^!z3/s/4xf32/1xui8/' | %{hip}=PACKED
// PACKED: fc1_zp_elem_size = 0 : {{.*}} fc3_zp_elem_size = 1 :
// RUN: %{edit} '/fc3_zero_points/d' | %{hip}=NONE
// NONE: fc3_zp_elem_size = 0 :

// RUN: %{edit} '' | %{llvm}=LLVM
// LLVM: <{ i32 152, i32 2, i64 96, i64 64, i64 0, i32 10, i32 0, i32 0, i32 0,
// LLVM: <{ i32 152, i32 2, i64 64, i64 96, i64 32, i32 16, i32 0, i32 0, i32 0,
// LLVM: <{ i32 152, i32 2, i64 96, i64 64, i64 16, i32 1, i32 0, i32 1, i32 4,
// LLVM: store {{.*}}, ptr %[[THIRD:.*]], align 8
// LLVM: <{ i32 136, i32 1, {{.*}} i32 10, i32 0, i32 3, float {{.*}} ptr null, ptr null, i32 16, i32 0, i32 0, float 0.000000e+00 }>
// LLVM: ptr %[[THIRD]], 17

// RUN: %{edit} '/ router_weights/d; s/mixer = 1/&, k = 2/' | %{llvm}=MIXER
// MIXER: <{ i32 136, {{.*}} ptr null, ptr null, i32 0, i32 1, i32 0, float 0.000000e+00 }>

// SwiGLU's attributes mean nothing to the other activations, with or without FC3.
// DEFINE: %{swiglu} = s/mixer = 1/&, swiglu_fusion = 1, swiglu_limit = -1.0 : f32/
// RUN: %{edit} '%{swiglu}; s/"swiglu"/"silu"/' | %{hip}=OTHER -DNAME=silu
// RUN: %{edit} '%{swiglu}; s/"swiglu"/"gelu"/; /fc3_/d' | %{hip}=OTHER -DNAME=gelu
// RUN: %{edit} 's/"swiglu"/"identity"/; /fc3_/d' | %{hip}=OTHER -DNAME=identity
// RUN: %{edit} 's/activation_type = "swiglu",//; /fc3_/d' | %{hip}=OTHER -DNAME=relu
// OTHER: hip.qmoe [[NAME]] {{.*}} swiglu_limit = 0x7F800000

// RUN: %{edit} '/^!z3/s/x4xf32/x2xui8/' \
// RUN:   | %{refused} 'fc3_zero_points has shape [4, 96, 2]; expected [4, 96, 1]'
