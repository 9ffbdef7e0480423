// RUN: hip-opt %s --convert-onnx-to-hip --hip-make-step | FileCheck %s
// RUN: onnx-to-hip %s --emit=llvm -o - | FileCheck %s --check-prefix=PROGRAM

// CHECK: func @main(
// CHECK: func @main.step(
// CHECK-SAME: tensor<?xi64> {hip.role = "tokens"
// CHECK-SAME: %[[STARTS:[a-z0-9]*]]: tensor<?xi32> {hip.role = "starts"
// CHECK-SAME: {hip.role = "past_lengths"
// CHECK-SAME: %[[ROWS:[a-z0-9]*]]: tensor<?xi32> {hip.role = "rows"
// CHECK-SAME: tensor<?x?x1x16xf16> {hip.role = "pages", hip.window = 8 : i64
// CHECK-SAME: tensor<?x?x1x16xf16> {hip.role = "pages", hip.window = 8 : i64
// CHECK-SAME: %[[TABLE:[a-z0-9]*]]: tensor<?x?xi32> {hip.role = "page_table", hip.window = 8 : i64
// CHECK-NOT: hip.axis
// CHECK: hip.attention
// CHECK-SAME: starts(%[[STARTS]] :
// CHECK-SAME: page_table(%[[TABLE]] :

// Only the rows that are asked for reach the head.
// CHECK: hip.gather {{.*}} indices(%[[ROWS]] :
// CHECK: hip.dense

// PROGRAM: @program.table = {{.*}} ptr @step.table,

// What cannot be packed keeps its one function, and says why.
// DEFINE: %{unpacked} = hip-opt --convert-onnx-to-hip --hip-make-step \
// DEFINE:   | FileCheck %s --implicit-check-not=main.step --check-prefix
// RUN: %{edit} '/^![a-z]* = /s/<[?]x/<1x/' | %{unpacked} FIXED
// FIXED: hip.unpacked = "its batch size is fixed"
// RUN: %{edit} 's/dense<1> : !long} : !long loc/dense<2> : !long} : !long loc/' | %{unpacked} SHIFTED
// SHIFTED: hip.unpacked = "'gqa' does not take its positions from the mask's sums"
// RUN: %{edit} 's/axis = 2/axis = 0/' | %{unpacked} MIXED
// MIXED: hip.unpacked = "'softmax' combines the batch's entries"
// RUN: %{edit} 's/axis = 2/axis = 1/' | %{unpacked} ALONG
// ALONG: hip.unpacked = "'softmax' combines a sequence's tokens"
// RUN: %{edit} 's/Add A[(]%%rows : !query[)] B[(]%%rows/Add A(%%rows : !query) B(%%first/' \
// RUN:   | %{unpacked} SLICED
// SLICED: hip.unpacked = "'slice' combines the batch's entries"

!ids = tensor<?x?xi64>
!query = tensor<?x?x48xf16>
!y = tensor<?x?x16xf16>
!cache = tensor<?x1x?x16xf16>
!sums = tensor<?xi64>
!lasts = tensor<?xi32>
!long = tensor<1xi64>
!int = tensor<1xi32>
!table = tensor<16x48xf16>
!head = tensor<16x16xf16>

func.func @main(%ids: !ids {onnx.name = "input_ids"}, %mask: !ids {onnx.name = "attention_mask"},
                %pk: !cache, %pv: !cache) -> (!y {onnx.name = "logits"}, !cache, !cache) {
  %table = onnx.Constant "table" {value = dense<0.5> : !table} : !table
  %head = onnx.Constant "head" {value = dense<0.25> : !head} : !head
  %axes = onnx.Constant "axes" {value = dense<1> : !long} : !long
  %one = onnx.Constant "one" {value = dense<1> : !long} : !long loc("one")
  %width = onnx.Shape data(%mask : !ids) {start = 1} -> !long
  %total = onnx.Cast input(%width : !long) {to = 6} -> !int
  %sums = onnx.ReduceSum data(%mask : !ids) axes(%axes : !long) {keepdims = 0} -> !sums
  %last = onnx.Sub A(%sums : !sums) B(%one : !long) -> !sums
  %lasts = onnx.Cast input(%last : !sums) {to = 6} -> !lasts
  %rows = onnx.Gather data(%table : !table) indices(%ids : !ids) -> !query
  %zero = onnx.Constant "zero" {value = dense<0> : !long} : !long
  %first = onnx.Slice data(%rows : !query) starts(%zero : !long) ends(%axes : !long)
    -> !query loc("slice")
  %q = onnx.Add A(%rows : !query) B(%rows : !query) -> !query
  %y, %k, %v, %qk = onnx.GroupQueryAttention query(%q : !query)
    past_key(%pk : !cache) past_value(%pv : !cache)
    seqlens_k(%lasts : !lasts) total_sequence_length(%total : !int)
    {num_heads = 1, kv_num_heads = 1, local_window_size = 8} -> !y, !cache, !cache, none loc("gqa")
  %soft = onnx.Softmax input(%y : !y) {axis = 2} -> !y loc("softmax")
  %logits = onnx.MatMul A(%soft : !y) B(%head : !head) -> !y
  return %logits, %k, %v : !y, !cache, !cache
}
