// RUN: hip-opt %s --split-input-file --verify-diagnostics

func.func @main(%a: tensor<2x4xf16>, %b: tensor<2x4xf32>) {
  // expected-error @+1 {{Add: B has type float32; expected float16, the type of A}}
  %y = onnx.Add A(%a : tensor<2x4xf16>) B(%b : tensor<2x4xf32>) -> tensor<2x4xf16>
  return
}

// -----
func.func @main(%a: tensor<2x4xf16>, %b: tensor<3xf16>) {
  // expected-error @+1 {{Mul: B has shape [3]; expected one that broadcasts with a size of 4}}
  %y = onnx.Mul A(%a : tensor<2x4xf16>) B(%b : tensor<3xf16>) -> tensor<2x4xf16>
  return
}

// -----
func.func @main(%a: tensor<2xi64>) {
  // expected-error @+1 {{Sigmoid: X has type int64}}
  %y = onnx.Sigmoid X(%a : tensor<2xi64>) -> tensor<2xi64>
  return
}

// -----
func.func @main(%a: tensor<2x4xf16>) {
  // expected-error @+1 {{Cast: to is 11; expected 1 (float32)}}
  %y = onnx.Cast input(%a : tensor<2x4xf16>) {to = 11} -> tensor<2x4xf16>
  return
}

// -----
func.func @main(%a: tensor<4xf16>) {
  // expected-error @+1 {{GatedAdd: gate_weight is given}}
  %y = onnx.GatedAdd X(%a : tensor<4xf16>) Y(%a : tensor<4xf16>) gate(%a : tensor<4xf16>)
    gate_weight(%a : tensor<4xf16>) -> tensor<4xf16>
  return
}

// -----
func.func @main(%a: tensor<2x4xf16>) {
  // expected-error @+1 {{MatMul: the last dimension of A (input0) is 4; expected 2}}
  %y = onnx.MatMul A(%a : tensor<2x4xf16>) B(%a : tensor<2x4xf16>) -> tensor<2x4xf16>
  return
}

// -----
func.func @main(%a: tensor<2x2x4xf16>, %b: tensor<3x4x4xf16>) {
  // expected-error @+1 {{MatMul: B has shape [3, 4, 4]; expected one that broadcasts with a size of 2 in place of 3}}
  %y = onnx.MatMul A(%a : tensor<2x2x4xf16>) B(%b : tensor<3x4x4xf16>) -> tensor<2x4xf16>
  return
}

// -----
func.func @main(%a: tensor<2x4xf16>) {
  // expected-error @+1 {{Softmax: axis is 2; expected -2 to 1}}
  %y = onnx.Softmax input(%a : tensor<2x4xf16>) {axis = 2} -> tensor<2x4xf16>
  return
}

// -----
func.func @main(%a: tensor<2x4xf16>) {
  %c = onnx.Constant "c" {value = dense<[1, -1]> : tensor<2xi64>} : tensor<2xi64>
  // expected-error @+1 {{ReduceSum: axes names axis 1 twice}}
  %y = onnx.ReduceSum data(%a : tensor<2x4xf16>) axes(%c : tensor<2xi64>) -> tensor<2x4xf16>
  return
}

// -----
func.func @main(%a: tensor<2x4xf16>, %c: tensor<2xi64>) {
  // expected-error @+1 {{Reshape: shape (input1) is known only on the device}}
  %y = onnx.Reshape data(%a : tensor<2x4xf16>) shape(%c : tensor<2xi64>) -> tensor<2x4xf16>
  return
}

// -----
func.func @main(%a: tensor<2x4xf16>) {
  %c = onnx.Constant "c" {value = dense<-1> : tensor<2xi64>} : tensor<2xi64>
  // expected-error @+1 {{Reshape: element 1 of shape is -1}}
  %y = onnx.Reshape data(%a : tensor<2x4xf16>) shape(%c : tensor<2xi64>) -> tensor<2x4xf16>
  return
}

// -----
func.func @main(%a: tensor<2x4xf16>) {
  %c = onnx.Constant "c" {value = dense<3> : tensor<2xi64>} : tensor<2xi64>
  // expected-error @+1 {{Reshape: the number of elements of data (input0) is 8; expected 9}}
  %y = onnx.Reshape data(%a : tensor<2x4xf16>) shape(%c : tensor<2xi64>) -> tensor<2x4xf16>
  return
}

// -----
func.func @main(%a: tensor<2x4xf16>) {
  %c = onnx.Constant "c" {value = dense<[0, -1]> : tensor<2xi64>} : tensor<2xi64>
  // expected-error @+1 {{Reshape: shape has both -1 and a size of 0}}
  %y = onnx.Reshape data(%a : tensor<2x4xf16>) shape(%c : tensor<2xi64>) {allowzero = 1} -> tensor<2x4xf16>
  return
}

// -----
func.func @main(%a: tensor<2x4xf16>) {
  %c = onnx.Constant "c" {value = dense<4294967296> : tensor<2xi64>} : tensor<2xi64>
  // expected-error @+1 {{Reshape: the product of shape overflows}}
  %y = onnx.Reshape data(%a : tensor<2x4xf16>) shape(%c : tensor<2xi64>) -> tensor<2x4xf16>
  return
}

// -----
func.func @main(%a: tensor<2x4xf16>) {
  %c = onnx.Constant "c" {value = dense<[0, 1]> : tensor<2xi64>} : tensor<2xi64>
  // expected-error @+1 {{Squeeze: dimension 0 of data (input0) is 2; expected 1}}
  %y = onnx.Squeeze data(%a : tensor<2x4xf16>) axes(%c : tensor<2xi64>) -> tensor<2x4xf16>
  return
}

// -----
func.func @main(%a: tensor<2x4xf16>, %b: tensor<2x3xf16>) {
  // expected-error @+1 {{Concat: the last dimension of input 1 (input1) is 3; expected 4}}
  %y = onnx.Concat inputs(%a, %b : tensor<2x4xf16>, tensor<2x3xf16>) -> tensor<4x4xf16>
  return
}

// -----
func.func @main(%a: tensor<2x4xf16>) {
  %c = onnx.Constant "c" {value = dense<[-2, 2]> : tensor<2xi64>} : tensor<2xi64>
  // expected-error @+1 {{Gather: an element of indices (c) is 2; expected -2 to 1}}
  %y = onnx.Gather data(%a : tensor<2x4xf16>) indices(%c : tensor<2xi64>) -> tensor<2x4xf16>
  return
}

// -----
func.func @main(%w: tensor<2x32xui8>, %i: tensor<2xi64>, %s: tensor<2x4xf16>) {
  // expected-error @+1 {{GatherBlockQuantized: quantize_axis is 2; expected -2 to 1}}
  %y = onnx.GatherBlockQuantized data(%w : tensor<2x32xui8>) indices(%i : tensor<2xi64>)
    scales(%s : tensor<2x4xf16>) {quantize_axis = 2} -> tensor<2x4xf16>
  return
}

// -----
func.func @main(%w: tensor<2x32xui8>, %i: tensor<2xi64>, %s: tensor<2x4xf16>) {
  // expected-error @+1 {{GatherBlockQuantized: scales has shape [2, 4]; expected [2, 2]}}
  %y = onnx.GatherBlockQuantized data(%w : tensor<2x32xui8>) indices(%i : tensor<2xi64>)
    scales(%s : tensor<2x4xf16>) {block_size = 32} -> tensor<2x4xf16>
  return
}

// -----
func.func @main() -> tensor<2xi4> {
  // expected-error @+1 {{Constant: the elements have 4 bits}}
  %c = onnx.Constant "c" {file = "data"} : tensor<2xi4>
  return %c : tensor<2xi4>
}

// -----
func.func @main(%a: tensor<2x4xf16>, %g: tensor<2xf16>) {
  // expected-error @+1 {{RMSNormalization: dimension 0 of scale (input1), unless 1, is 2; expected 4}}
  %y = onnx.RMSNormalization X(%a : tensor<2x4xf16>) scale(%g : tensor<2xf16>) {axis = 0} -> tensor<2x4xf16>
  return
}

// -----
func.func @main(%a: tensor<2x4xf16>, %b: tensor<2x4xf32>, %g: tensor<4xf16>) {
  // expected-error @+1 {{skip has type float32; expected float16, the type of input}}
  %y:4 = onnx.SkipSimplifiedLayerNormalization input(%a : tensor<2x4xf16>) skip(%b : tensor<2x4xf32>)
    gamma(%g : tensor<4xf16>) -> tensor<2x4xf16>, none, none, tensor<2x4xf16>
  return
}

// -----
func.func @main(%a: tensor<2x4xf16>, %b: tensor<3x4xf16>, %g: tensor<4xf16>) {
  // expected-error @+1 {{dimension 0 of skip (input1) is 3; expected 2}}
  %y:4 = onnx.SkipLayerNormalization input(%a : tensor<2x4xf16>) skip(%b : tensor<3x4xf16>)
    gamma(%g : tensor<4xf16>) -> tensor<2x4xf16>, none, none, tensor<2x4xf16>
  return
}

// -----
func.func @main(%a: tensor<4xf16>) -> none {
  // expected-error @+1 {{SimplifiedLayerNormalization: the output inv_std_var is used}}
  %y:2 = onnx.SimplifiedLayerNormalization X(%a : tensor<4xf16>) scale(%a : tensor<4xf16>) -> tensor<4xf16>, none
  return %y#1 : none
}
