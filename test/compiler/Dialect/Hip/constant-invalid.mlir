// Each pair of lines spoils the valid ops below in one way.
// RUN: hip-opt %s | hip-opt | FileCheck %s
// CHECK: hip.constant "w" load sm80 {bits = 4 : i64,
// CHECK: hip.constant "g" load block_indices {blocks = 3 : i64,

%w = hip.constant "w" load sm80 {file = "data", bits = 4, n = 8, k = 64, padded_k = 128}
  : tensor<2x8x64xui8>
%g = hip.constant "g" load block_indices {file = "data", k = 80, blocks = 3} : tensor<96xi32>

// RUN: %{edit} 's/bits = 4/bits = 0/' \
// RUN:   | %{refused} "'w' has 0 bits; expected 4 or 8, as the load is sm80"
// RUN: %{edit} 's/sm80/fp4_along_n/; s/bits = 4/bits = 8/' \
// RUN:   | %{refused} "'w' has 8 bits; expected 4, as the load is fp4_along_n"
// RUN: %{edit} 's/n = 8/n = 0/' \
// RUN:   | %{refused} 'n is 0; expected 1 to'
// RUN: %{edit} 's/n = 8/n = 2/' \
// RUN:   | %{refused} "N of 'w' is 2; expected a multiple of 4"
// RUN: %{edit} 's/k = 64/k = 32/' \
// RUN:   | %{refused} "K of 'w' is 32; expected a multiple of 64"
// RUN: %{edit} 's/padded_k = 128/padded_k = 32/' \
// RUN:   | %{refused} 'padded_k is 32; expected 64 to'
// RUN: %{edit} 's/padded_k = 128/padded_k = 65/' \
// RUN:   | %{refused} 'padded_k is 65; expected a multiple of 16'
// RUN: %{edit} 's/sm80/fp4_along_n/; s/n = 8/n = 16/' \
// RUN:   | %{refused} 'padded_k is 128; expected 64 to 64'
// RUN: %{edit} 's/2x8x64/12x64/' \
// RUN:   | %{refused} "the size of 'w' is 768; expected a multiple of 512"
// RUN: %{edit} 's/ui8/f16/' \
// RUN:   | %{refused} "'w' has type float16; expected uint8"
// RUN: %{edit} 's/, blocks = 3//' \
// RUN:   | %{refused} 'blocks is 0; expected 1 to 80'
// RUN: %{edit} 's/96xi32/79xi32/' \
// RUN:   | %{refused} "the size of 'g' is 79; expected 80 to"
// RUN: %{edit} 's/i32/i64/' \
// RUN:   | %{refused} "'g' has type int64; expected int32"
