// RUN: onnx-to-hip %s --emit=onnx -o - | FileCheck %s
// RUN: onnx-to-hip %s -o %t.so
// RUN: tr '\n' '\r' < %s > %t.mlir && onnx-to-hip %t.mlir --emit=onnx -o - | grep onnx.QMoE

// CHECK: func @main(%arg0: tensor<?x?x16xf16> {onnx.name = "hidden"}
// CHECK-SAME: -> (tensor<?x?x16xf32> {onnx.name = "y"}, tensor<?x?x16xf16> {onnx.name = "sum"})
// CHECK: onnx.SkipSimplifiedLayerNormalization {{.*}} {epsilon = 9.99999974E-6 : f32}
// CHECK: onnx.MatMulNBits {{.*}} bias({{.*}} {K = 16 : i64, N = 2 : i64, block_size = 16 : i64}
// CHECK: onnx.Reshape {{.*}} -> tensor<?x2xf16>
// CHECK: onnx.QMoE {{.*}} fc2_scales({{.*}} {activation_type = "silu", k = 2 : i64, weights_prepacked = 0 : i64}
// CHECK: onnx.Cast {{.*}} {to = 1 : i64}
// CHECK-DAG: loc("/moe/QMoE")
// CHECK-DAG: loc("Cast at line {{[0-9]+}}")

// Older versions list the names on the function.
// RUN: %{edit} 's/ [{]onnx[.][^}]*[}]//g; s/^    [{]$/attributes {input_names = ["a"], output_names = ["b", "c"]} {/' > %t.mlir
// RUN: onnx-to-hip %t.mlir --emit=onnx -o - | FileCheck %s --check-prefix=LISTS
// LISTS: func @main({{.*}} {onnx.name = "a"}{{.*}} {onnx.name = "b"}{{.*}} {onnx.name = "c"})

// RUN: %{edit} 's/k = 2/k = 3/' > %t.mlir
// RUN: not onnx-to-hip %t.mlir -o - 2>&1 | grep -F "/moe/QMoE: error: QMoE: k is 3; expected 1 to 2"
// RUN: %{edit} 's/func = @main_graph/func = @other/' > %t.mlir
// RUN: not onnx-to-hip %t.mlir -o - 2>&1 | grep -F "as the entry point"
// RUN: %{edit} 's/Return %%y/Return %%typo/' > %t.mlir
// RUN: not onnx-to-hip %t.mlir -o - 2>&1 | grep -E "mlir:[0-9]+:[0-9]+: error: use of undeclared SSA"

// No number changes or drops out on the way.
// RUN: %{edit} 's/k = 2 : si64/k = 2 : ui2, normalize_routing_weights = true/' > %t.mlir
// RUN: onnx-to-hip %t.mlir --emit=onnx -o - | grep -F "k = 2 : i64, normalize_routing_weights = 1"
// RUN: %{edit} 's/k = 2 : si64/k = 0x10000000000000002 : i128/' > %t.mlir
// RUN: not onnx-to-hip %t.mlir -o - 2>&1 | grep -F "attribute 'k' has kind UNDEFINED"
// RUN: %{edit} 's/-1, 2/-1, 2, 2.0/' > %t.mlir
// RUN: not onnx-to-hip %t.mlir -o - 2>&1 | grep -F "'value_ints' has kind UNDEFINED; expected INTS"

// RUN: %{edit} 's/onnx.Cast/onnx.Erf/' > %t.mlir
// RUN: not onnx-to-hip %t.mlir -o - 2> %t.report
// RUN: grep -F "operator Erf is not supported (1 node)" %t.report
// RUN: tail -n 1 %t.report | xargs onnx-to-hip %t.mlir -o %t.so

module attributes {"onnx-mlir.symbol-postfix" = "model"} {
  func.func @main_graph(%x: tensor<?x?x16xf16> {onnx.dim_params = "0:batch", onnx.name = "hidden"})
    -> (tensor<*xf32> {onnx.name = "y"}, tensor<?x?x16xf16> {onnx.name = "sum"})
    {
    %none = "onnx.NoValue"() {value} : () -> none
    %gain = onnx.Constant dense<1.0> : tensor<16xf16>
    %router = onnx.Constant dense<"0x000102030405060708090A0B0C0D0E0F"> : tensor<2x1x8xui8>
    %pair = "onnx.Constant"() {value = dense<[0.5, 2.0]> : tensor<2xf16>} : () -> tensor<2xf16>
    %to = onnx.Constant {value_ints = [-1, 2]} : tensor<2xi64>
    %w = onnx.Constant dense<137> : tensor<2x16x8xui8>
    %s = onnx.Constant dense<0.25> : tensor<2x16xf16>
    %norm:4 = "onnx.Custom"(%x, %x, %gain) {domain_name = "com.microsoft", epsilon = 1.0e-5 : f32,
      function_name = "SkipSimplifiedLayerNormalization"}
      : (tensor<?x?x16xf16>, tensor<?x?x16xf16>, tensor<16xf16>)
      -> (tensor<*xf16>, none, none, tensor<?x?x16xf16>)
    %logits = "onnx.Custom"(%norm#0, %router, %pair, %none, %none, %pair)
      <{function_name = "MatMulNBits"}>
      {K = 16 : si64, N = 2 : si64, block_size = 16 : si64, domain_name = "com.microsoft"}
      : (tensor<*xf16>, tensor<2x1x8xui8>, tensor<2xf16>, none, none, tensor<2xf16>) -> tensor<*xf16>
    %flat = "onnx.Reshape"(%logits, %to) <{allowzero = 0 : si64}>
      : (tensor<*xf16>, tensor<2xi64>) -> tensor<*xf16>
    %moe = "onnx.Custom"(%norm#0, %flat, %w, %s, %none, %w, %s, %none) {activation_type = "silu",
      domain_name = "com.microsoft", function_name = "QMoE", k = 2 : si64,
      onnx_node_name = "/moe/QMoE"}
      : (tensor<*xf16>, tensor<*xf16>, tensor<2x16x8xui8>, tensor<2x16xf16>, none,
         tensor<2x16x8xui8>, tensor<2x16xf16>, none) -> tensor<*xf16>
    %y = "onnx.Cast"(%moe) {saturate = 1 : si64, to = f32} : (tensor<*xf16>) -> tensor<*xf32>
    onnx.Return %y, %norm#3 : tensor<*xf32>, tensor<?x?x16xf16>
  }
  "onnx.EntryPoint"() {func = @main_graph} : () -> ()
}
