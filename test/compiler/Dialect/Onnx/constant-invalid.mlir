// RUN: hip-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{Constant: the element type is i2; expected a number of whole bytes}}
%0 = onnx.Constant "c" {value = dense<1> : tensor<2xi2>} : tensor<2xi2>

// -----
// expected-error @+1 {{the size in bytes overflows}}
%0 = onnx.Constant "c" {file = "data"} : tensor<4294967296x4294967296xf16>

// -----
// expected-error @+1 {{value and file are both missing}}
%0 = onnx.Constant "c" : tensor<2xf16>

// -----
// expected-error @+1 {{value and file are both given}}
%0 = onnx.Constant "c" {file = "data", value = dense<1.0> : tensor<2xf16>} : tensor<2xf16>

// -----
// expected-error @+1 {{offset is 9223372036854775806; expected 0 to 9223372036854775803}}
%0 = onnx.Constant "c" {file = "data", offset = 9223372036854775806} : tensor<2xf16>

// -----
// expected-error @+1 {{value does not fit the result}}
%0 = onnx.Constant "c" {value = dense<1.0> : tensor<3xf16>} : tensor<2xf16>

// -----
// expected-error @+1 {{the size of the embedded value in bytes is 2147483648}}
%0 = onnx.Constant "c" {value = dense<1> : tensor<2147483648xui8>} : tensor<2147483648xui8>

// -----
// expected-error @+1 {{the size of the resource in bytes is 2; expected 4}}
%0 = onnx.Constant "c" {value = dense_resource<short> : tensor<2xf16>} : tensor<2xf16>
{-# dialect_resources: { builtin: { short: "0x08000000003C" } } #-}
