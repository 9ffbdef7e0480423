// RUN: hip-opt %s --convert-onnx-to-hip | grep keeps_cache

// A decoder's mask is wider than its tokens. That must not reach seqlens_k, nor anything else.
// RUN: %{edit} 's/Sub A[(]%%sums/Sub A(%%width/' | hip-opt --convert-onnx-to-hip | FileCheck %s
// RUN: %{edit} 's/B[(]%%one/B(%%width/' | hip-opt --convert-onnx-to-hip | FileCheck %s
// RUN: %{edit} 's/%%v, %%batch/%%v, %%width/' | hip-opt --convert-onnx-to-hip | FileCheck %s
// RUN: %{edit} 's/Sub A[(]%%sums/Sub A(%%batch/' | hip-opt --convert-onnx-to-hip | FileCheck %s
// CHECK: hip.attention
// CHECK-NOT: keeps_cache

!query = tensor<1x?x48xf16>
!y = tensor<1x?x16xf16>
!cache = tensor<1x1x?x16xf16>
!mask = tensor<1x?xi64>
!long = tensor<1xi64>
!int = tensor<1xi32>

func.func @main(%q: !query, %pk: !cache, %pv: !cache, %mask: !mask {onnx.name = "attention_mask"})
    -> (!y, !cache, !cache, !long) {
  %one = onnx.Constant "one" {value = dense<1> : !long} : !long
  %batch = onnx.Shape data(%mask : !mask) {end = 1} -> !long
  %width = onnx.Shape data(%mask : !mask) {start = 1} -> !long
  %total = onnx.Cast input(%width : !long) {to = 6} -> !int
  %sums = onnx.ReduceSum data(%mask : !mask) axes(%one : !long) {keepdims = 0} -> !long
  %last = onnx.Sub A(%sums : !long) B(%one : !long) -> !long
  %lasts = onnx.Cast input(%last : !long) {to = 6} -> !int
  %y, %k, %v, %qk = onnx.GroupQueryAttention query(%q : !query)
    past_key(%pk : !cache) past_value(%pv : !cache)
    seqlens_k(%lasts : !int) total_sequence_length(%total : !int)
    {num_heads = 1, kv_num_heads = 1} -> !y, !cache, !cache, none
  return %y, %k, %v, %batch : !y, !cache, !cache, !long
}
