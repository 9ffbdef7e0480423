// Both conversions keep each FC's zero points apart. Each run gives them other types.
// DEFINE: %{hip} = hip-opt --convert-onnx-to-hip | FileCheck %s --check-prefixes
// DEFINE: %{llvm} = hip-opt --convert-onnx-to-hip --convert-hip-to-llvm \
// DEFINE:   | mlir-translate --mlir-to-llvmir | FileCheck %s --check-prefixes
// DEFINE: %{half1} = /^!z1/s/1xui8/2xf16/
// DEFINE: %{half2} = /^!z2/s/2xui8/3xf16/
// DEFINE: %{none1} = /fc1_zero_points/d
// DEFINE: %{none2} = /fc2_zero_points/d

// RUN: %{edit} '' | %{hip}=HIP-U8-1,HIP-U8-2
// RUN: %{edit} '' | %{llvm}=LLVM,LLVM-U8-1,LLVM-U8-2
// RUN: %{edit} '%{half1}; %{half2}' | %{hip}=HIP-F16-1,HIP-F16-2
// RUN: %{edit} '%{half1}; %{half2}' | %{llvm}=LLVM,LLVM-F16-1,LLVM-F16-2
// RUN: %{edit} '%{half2}' | %{hip}=HIP-U8-1,HIP-F16-2
// RUN: %{edit} '%{half2}' | %{llvm}=LLVM,LLVM-U8-1,LLVM-F16-2
// RUN: %{edit} '%{half1}' | %{hip}=HIP-F16-1,HIP-U8-2
// RUN: %{edit} '%{half1}' | %{llvm}=LLVM,LLVM-F16-1,LLVM-U8-2
// RUN: %{edit} '%{none1}' | %{hip}=HIP-NONE-1,HIP-U8-2
// RUN: %{edit} '%{none1}' | %{llvm}=LLVM,LLVM-NONE-1,LLVM-U8-2
// RUN: %{edit} '%{half1}; %{none2}' | %{hip}=HIP-F16-1,HIP-NONE-2
// RUN: %{edit} '%{half1}; %{none2}' | %{llvm}=LLVM,LLVM-F16-1,LLVM-NONE-2
// RUN: %{edit} '%{none1}; %{none2}' | %{hip}=HIP-NONE-1,HIP-NONE-2
// RUN: %{edit} '%{none1}; %{none2}' | %{llvm}=LLVM,LLVM-NONE-1,LLVM-NONE-2

!x = tensor<?x64xf16>
!r = tensor<?x4xf16>
!w1 = tensor<4x192x32xui8>
!s1 = tensor<4x192x2xf16>
!z1 = tensor<4x192x1xui8>
!w2 = tensor<4x64x48xui8>
!s2 = tensor<4x64x3xf16>
!z2 = tensor<4x64x2xui8>

func.func @main(%x: !x, %r: !r, %w1: !w1, %s1: !s1, %z1: !z1, %w2: !w2, %s2: !s2, %z2: !z2) -> !x {
  %y = onnx.QMoE input(%x : !x) router_probs(%r : !r)
    fc1_experts_weights(%w1 : !w1) fc1_scales(%s1 : !s1)
    fc2_experts_weights(%w2 : !w2) fc2_scales(%s2 : !s2)
    fc1_zero_points(%z1 : !z1)
    fc2_zero_points(%z2 : !z2)
    {activation_type = "swiglu", swiglu_fusion = 1, block_size = 32} -> !x
  return %y : !x
}

// HIP-U8-1-DAG: fc1_zero_points(%arg4 : tensor<4x192x1xui8>)
// HIP-U8-1-DAG: fc1_zp_elem_size = 1 :
// HIP-F16-1-DAG: fc1_zero_points(%arg4 : tensor<4x192x2xf16>)
// HIP-F16-1-DAG: fc1_zp_elem_size = 2 :
// HIP-NONE-1-DAG: fc1_scales(%arg3 : tensor<4x192x2xf16>) fc2_weights(
// HIP-NONE-1-DAG: fc1_zp_elem_size = 0 :
// HIP-U8-2-DAG: fc2_zero_points(%arg7 : tensor<4x64x2xui8>)
// HIP-U8-2-DAG: fc2_zp_elem_size = 1 :
// HIP-F16-2-DAG: fc2_zero_points(%arg7 : tensor<4x64x3xf16>)
// HIP-F16-2-DAG: fc2_zp_elem_size = 2 :
// HIP-NONE-2-DAG: fc2_scales(%arg6 : tensor<4x64x3xf16>) output(
// HIP-NONE-2-DAG: fc2_zp_elem_size = 0 :

// The fifth and the eighth rt_tensor hold the zero points.
// LLVM: getelementptr i8, ptr %{{.*}}, i32 384
// LLVM-NEXT: %[[Z1:.*]] = load ptr
// LLVM: getelementptr i8, ptr %{{.*}}, i32 672
// LLVM-NEXT: %[[Z2:.*]] = load ptr

// In an rt_fc, zp_type and zp_elem_size precede the spans, of which zero_points is the third.
// LLVM: <{ i32 152, i32 4, i64 192, i64 64, i64 32, i32 10, i32 0,
// LLVM-U8-1-SAME: i32 2, i32 1, ptr null, i64 24576, ptr null, i64 3072, ptr null, i64 768,
// LLVM-U8-1: ptr %[[Z1]], 13
// LLVM-F16-1-SAME: i32 10, i32 2, ptr null, i64 24576, ptr null, i64 3072, ptr null, i64 3072,
// LLVM-F16-1: ptr %[[Z1]], 13
// LLVM-NONE-1-SAME: i32 0, i32 0, ptr null, i64 24576, ptr null, i64 3072, ptr null, i64 0,
// LLVM-NONE-1-NOT: , 13
// LLVM: store {{.*}}, ptr %[[FC1:.*]], align 8

// LLVM: <{ i32 152, i32 4, i64 64, i64 96, i64 32, i32 10, i32 0,
// LLVM-U8-2-SAME: i32 2, i32 1, ptr null, i64 12288, ptr null, i64 1536, ptr null, i64 512,
// LLVM-U8-2: ptr %[[Z2]], 13
// LLVM-F16-2-SAME: i32 10, i32 2, ptr null, i64 12288, ptr null, i64 1536, ptr null, i64 1536,
// LLVM-F16-2: ptr %[[Z2]], 13
// LLVM-NONE-2-SAME: i32 0, i32 0, ptr null, i64 12288, ptr null, i64 1536, ptr null, i64 0,
// LLVM-NONE-2-NOT: , 13
// LLVM: store {{.*}}, ptr %[[FC2:.*]], align 8

// LLVM: ptr %[[FC1]], 9
// LLVM-NEXT: ptr %[[FC2]], 10
// LLVM-NEXT: store {{.*}}, ptr %[[ARGS:.*]], align 8
// LLVM-NEXT: call i32 @wrap_qmoe(ptr %{{.*}}, ptr %[[ARGS]])
