// RUN: hip-opt %s --convert-onnx-to-hip | FileCheck %s --implicit-check-not=hip.fill \
// RUN:   --implicit-check-not=hip.hint
// RUN: onnx-to-hip %s --emit=llvm -o - | FileCheck %s --check-prefix=CACHES

// A past's sizes are refined, and a total that the host knows is checked there.
// CHECK: func @main({{.*}} tensor<?x2x?x16xf16> {onnx.name = "past"}, %arg2: tensor<?x2x?x16xf16>,
// CHECK: "gqa: past_key (past) must hold all the tokens seen so far, but its length"
// CHECK: hip.attention
// CHECK-NOT: total_length
// CHECK-SAME: head_size = 16 : i64, heads = 4 : i64, keeps_cache, kv_heads = 2 : i64, rotary_width = 8 : i64,
// CHECK-SAME: scale = 2.500000e-01 : f32, window = 128 : i64}

// CACHES: ptr @program.run, ptr @program.caches, i64 2,
// CACHES: @program.caches = {{.*}} <{ i32 1, i32 2 }>, {{.*}} <{ i32 2, i32 1 }>]
// CACHES-NOT: rt_frame_copy
// CACHES-NOT: rt_frame_buffer

// A total on the device is passed on. If the host sees it too, it decides the present's length.
// RUN: %{edit} 's/length[(]%%total/length(%%given/' | hip-opt --convert-onnx-to-hip \
// RUN:   | FileCheck %s --check-prefix=DEVICE
// DEVICE: %[[GROWN:.*]] = arith.addi
// DEVICE: %[[HINT:.*]] = hip.hint 7 or %[[GROWN]]
// DEVICE: %[[ROOM:.*]] = arith.maxsi %{{.*}}, %[[HINT]]
// DEVICE: tensor.empty(%{{.*}}, %[[ROOM]]) : tensor<?x2x?x16xf16>
// DEVICE: total_length(%arg7 :

// RUN: %{edit} 's/length[(]%%total/length(%%given/' | hip-opt --convert-onnx-to-hip --convert-hip-to-llvm \
// RUN:   | grep 'llvm.call @rt_frame_hint'

// Even the shape of a past is a use, which a cache of another length would spoil.
// RUN: %{edit} 's/data[(]%%mask : !mask[)] [{].*[}]/data(%%pk : !past) {start = 2, end = 3}/' \
// RUN:   | hip-opt --convert-onnx-to-hip | FileCheck %s --check-prefix=NO_CACHE
// RUN: %{edit} 's/return %%y, %%v, %%k/return %%y, %%k, %%k/' \
// RUN:   | hip-opt --convert-onnx-to-hip | FileCheck %s --check-prefix=NO_CACHE
// NO_CACHE: hip.attention
// NO_CACHE-NOT: keeps_cache

// Without their norms, these two mean nothing.
// RUN: %{edit} 's/do_rotary = 1/q_norm_epsilon = 0.1 : f32, k_norm_epsilon = 0.1 : f32/' | hip-opt

// Each of these spoils the node in one way.
// RUN: %{edit} 's/kv_num_heads = 2/kv_num_heads = 3/' \
// RUN:   | %{refused} "num_heads is 4; expected a multiple of 3"
// RUN: %{edit} '/^![a-z]* = /s/<[?]x/<65536x/' \
// RUN:   | %{refused} "the batch size is 65536; expected 0 to 65535"
// RUN: %{edit} 's/size = 128/size = 0/' \
// RUN:   | %{refused} "local_window_size is 0; expected -1, or 1 or more"
// RUN: %{edit} 's/do_rotary = 1/qk_output = 1/' \
// RUN:   | %{refused} "qk_output is 1; expected 0"
// RUN: %{edit} 's/do_rotary = 1/causal = 0/' \
// RUN:   | %{refused} "local_window_size, without causal, is 128; expected -1"
// RUN: %{edit} 's/do_rotary = 1/k_quant_type = "PER_TENSOR"/' \
// RUN:   | %{refused} "k_quant_type is 'PER_TENSOR'; expected 'NONE'"
// RUN: %{edit} 's/head_sink/attention_bias/' \
// RUN:   | %{refused} "attention_bias has shape [4]; expected rank 4"
// RUN: %{edit} 's/head_sink/position_ids/' \
// RUN:   | %{refused} "position_ids is given; expected none, as it is not supported"
// RUN: %{edit} 's/past_value[(][^)]*[)]//' \
// RUN:   | %{refused} "past_value is missing"
// RUN: %{edit} 's/sin_cache[(][^)]*[)]//' \
// RUN:   | %{refused} "sin_cache is missing"
// RUN: %{edit} '/^!query/s/128/100/' \
// RUN:   | %{refused} "the last dimension of query is 100; expected a multiple of 8"
// RUN: %{edit} '/^!query/s/128/?/' \
// RUN:   | %{refused} "expected a static last dimension, there or in past_key"
// RUN: %{edit} '/^!past/s/f16/f32/' \
// RUN:   | %{refused} "past_key has type float32; expected float16, the type of query"
// RUN: %{edit} '/^!past/s/[?]xf16/8xf16/' \
// RUN:   | %{refused} "the last dimension of past_key (past) is 8; expected 16"
// RUN: %{edit} '/^!table/s/x4x/x9x/' \
// RUN:   | %{refused} "the last dimension of cos_cache is 9; expected 1 to 8"
// RUN: %{edit} '/^![a-z]* = /s/<[?]x/<3x/; /^!lasts/s/x1x/x2x/' \
// RUN:   | %{refused} "the number of elements of seqlens_k (input3) is 6; expected 3"
// RUN: %{edit} '/^!sinks/s/4/2/' \
// RUN:   | %{refused} "the last dimension of head_sink (input6) is 2; expected 4"

!query = tensor<?x?x128xf16>
!past = tensor<?x?x?x?xf16>
!lasts = tensor<?x1xi32>
!mask = tensor<?x?xi64>
!table = tensor<64x4xf16>
!sinks = tensor<4xf16>
!total = tensor<1xi32>
!y = tensor<?x?x64xf16>
!present = tensor<?x2x?x16xf16>

func.func @main(%q: !query, %pk: !past {onnx.name = "past"}, %pv: !past, %lasts: !lasts,
                %mask: !mask, %table: !table, %sinks: !sinks, %given: !total)
    -> (!y, !present, !present) {
  %length = onnx.Shape data(%mask : !mask) {start = 1} -> tensor<1xi64>
  %total = onnx.Cast input(%length : tensor<1xi64>) {to = 6} -> !total
  %y, %k, %v, %qk = onnx.GroupQueryAttention query(%q : !query)
    past_key(%pk : !past) past_value(%pv : !past)
    seqlens_k(%lasts : !lasts) total_sequence_length(%total : !total)
    cos_cache(%table : !table) sin_cache(%table : !table) head_sink(%sinks : !sinks)
    {num_heads = 4, kv_num_heads = 2, local_window_size = 128, do_rotary = 1}
    -> !y, !present, !present, none loc("gqa")
  return %y, %v, %k : !y, !present, !present
}
