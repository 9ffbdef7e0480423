// RUN: hip-opt %s --split-input-file --verify-diagnostics --hip-plan-memory

// expected-error @+1 {{buffer: the index is -1; expected 0 to 2147483646}}
%0 = hip.buffer -1 () : memref<2xf16>

// -----
// expected-error @+1 {{'x' has shape [1, 1, 1, 1, 1, 1, 1, 1, 1]; expected rank 0 to 8}}
%0 = hip.input 0 "x" : memref<1x1x1x1x1x1x1x1x1xf16>

// -----
// expected-error @+1 {{'x' has type f64; expected float16 or bfloat16 or float32}}
%0 = hip.input 0 "x" : memref<2xf64>

// -----
// expected-error @+1 {{the number of sizes is 0; expected 1}}
%0 = hip.output 0 "y" () : memref<?x2xf16>

// -----
// expected-error @+1 {{the size of the memref overflows}}
%0 = hip.buffer 0 () : memref<4294967296x4294967296xf16>

// -----
// expected-error @+1 {{constant: value and file are both missing}}
%0 = hip.constant "c" : memref<2xf16>

// -----
// expected-error @+1 {{a model cannot take or return 'tensor<2xf16>'}}
func.func @not_bufferized(%x: tensor<2xf16>) -> tensor<2xf16> {
  return %x : tensor<2xf16>
}

// -----
// expected-error @+1 {{expected a function of one block that ends in a return}}
func.func private @no_body()
