// RUN: hip-opt %s --split-input-file --verify-diagnostics --convert-hip-to-llvm

// expected-error @+1 {{expected a module of exactly one func.func}}
module {
  func.func @first() { return }
  func.func @second() { return }
}

// -----
// expected-error @+1 {{the model has no outputs}}
module {
  func.func @main() { return }
}

// -----
func.func @main() {
  // expected-error @+1 {{hip.output has index 1; expected 0}}
  %y = hip.output 1 "y" () : memref<2xf16>
  return
}

// -----
func.func @main() {
  %x = hip.input 0 "x" : memref<2xf16>
  // expected-error @+1 {{hip.input repeats the name 'x'}}
  %y = hip.input 1 "x" : memref<2xf16>
  return
}
