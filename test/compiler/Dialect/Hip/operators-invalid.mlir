// RUN: hip-opt %s --split-input-file --verify-diagnostics

func.func @main(%a: memref<4xf16>) {
  // expected-error @+1 {{map: the number of inputs is 1; expected one for each operand}}
  hip.map add inputs(%a : memref<4xf16>) output(%a : memref<4xf16>)
  return
}

// -----
func.func @main(%a: memref<?xf16>, %n: index) {
  // expected-error @+1 {{map: the number of sizes is 1; expected 2}}
  hip.map sigmoid sizes(%n : index) inputs(%a : memref<?xf16>) output(%a : memref<?xf16>)
  return
}

// -----
func.func @main(%a: memref<4xf16>, %y: memref<f16>) {
  // expected-error @+1 {{map: an input has shape [4]; expected rank 0}}
  hip.map sigmoid inputs(%a : memref<4xf16>) output(%y : memref<f16>)
  return
}

// -----
func.func @main(%a: memref<4xf16>, %y: memref<4xf32>, %n: index) {
  // expected-error @+1 {{axis: output has type float32; expected float16}}
  hip.axis sum outer(%n : index) length(%n : index) inner(%n : index)
    input(%a : memref<4xf16>) output(%y : memref<4xf32>)
  return
}

// -----
func.func @main(%a: memref<4xf16>, %n: index) {
  // expected-error @+1 {{norm: gain has shape [4]; expected 8 elements}}
  hip.norm rows(%n : index) input(%a : memref<4xf16>) gain(%a : memref<4xf16>)
    output(%a : memref<4xf16>) {width = 8, epsilon = 0.0 : f32}
  return
}

// -----
func.func @main(%y: memref<2xi64>, %n: index) {
  // expected-error @+1 {{fill: output has shape [2]; expected 1 elements}}
  hip.fill values(%n : index) output(%y : memref<2xi64>)
  return
}

// -----
func.func @main(%a: memref<4xf16>) {
  // expected-error @+1 {{view: the result has shape [2, 3]; expected 4 elements}}
  %y = hip.view %a() : memref<4xf16> to memref<2x3xf16>
  return
}

// -----
func.func @main(%a: memref<4xf16>) {
  // expected-error @+1 {{view: it mixes a tensor and a memref}}
  %y = hip.view %a() : memref<4xf16> to tensor<4xf16>
  return
}
