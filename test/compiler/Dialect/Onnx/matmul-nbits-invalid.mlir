// Each pair of lines spoils the valid node below in one way.
// RUN: hip-opt %s | hip-opt | FileCheck %s
// CHECK: onnx.MatMulNBits A({{.*}}) bias(%{{.*}} : tensor<7xf16>)

!A = tensor<?x80xf16>
!B = tensor<7x3x16xui8>
!scales = tensor<7x3xf16>
!zero_points = tensor<7x2xui8>
!bias = tensor<7xf16>

func.func @main(%a: !A, %b: !B, %s: !scales, %z: !zero_points, %c: !bias) {
  %y = onnx.MatMulNBits
    A(%a : !A)
    B(%b : !B)
    scales(%s : !scales)
    zero_points(%z : !zero_points)
    bias(%c : !bias)
    {K = 80, N = 7, block_size = 32, accuracy_level = 4} -> tensor<?x7xf16>
  return
}

// Attributes
// RUN: %{edit} 's/K = 80,//' \
// RUN:   | %{refused} "MatMulNBits: attribute 'K' is missing"
// RUN: %{edit} 's/accuracy_level = 4/bits = 5/' \
// RUN:   | %{refused} 'bits is 5; expected 2 or 3 or 4 or 8'
// RUN: %{edit} 's/accuracy_level = 4/bits = 2/' \
// RUN:   | %{refused} 'B has shape [7, 3, 16]; expected [7, 3, 8] or [7, 24]'
// RUN: %{edit} 's/accuracy_level = 4/weight_prepacked = 3/' \
// RUN:   | %{refused} 'weight_prepacked is 3; expected 0 or 1 or 2'
// RUN: %{edit} 's/accuracy_level = 4/weight_prepacked = 2, bits = 2/' \
// RUN:   | %{refused} 'B has 2 bits; expected 4 or 8, as weight_prepacked is 2'
// RUN: %{edit} 's/accuracy_level = 4/weight_prepacked = 2/' \
// RUN:   | %{refused} 'K of B is 80; expected a multiple of 64, as weight_prepacked is 2'
// RUN: %{edit} 's/accuracy_level = 4/weight_prepacked = 1/; s/80/64/' \
// RUN:   | %{refused} 'N of B is 7; expected a multiple of 4, as weight_prepacked is 1'
// RUN: %{edit} 's/accuracy_level = 4/weight_prepacked = 2/; s/80/64/' \
// RUN:   | %{refused} 'B (input1) is not a constant; expected an initializer or a Constant node'
// RUN: %{edit} 's/block_size = 32/block_size = 0/' \
// RUN:   | %{refused} 'block_size is 0; expected a power of two from 16'
// RUN: %{edit} 's/N = 7/N = -7/' \
// RUN:   | %{refused} 'N of B is -7; expected 1 to 1048576'
// RUN: %{edit} 's/K = 80/K = 1048577/' \
// RUN:   | %{refused} 'K of B is 1048577; expected 1 to 1048576'
// RUN: %{edit} 's/N = 7/N = 8192/; s/block_size = 32/block_size = 1048576/' \
// RUN:   | %{refused} 'N times K of B is 8589934592; expected 1 to 4294967296'

// Operands
// RUN: %{edit} '/ scales\(/d' \
// RUN:   | %{refused} 'scales is missing'
// RUN: %{edit} 's/ bias\(/ g_idx(/' \
// RUN:   | %{refused} 'g_idx has type float16; expected int32'
// RUN: %{edit} 's/ bias\(/ g_idx(/; /^!bias/s/f16/i32/' \
// RUN:   | %{refused} 'g_idx has shape [7]; expected [80] or [96]'
// RUN: %{edit} '/^!A/s/f16/ui8/' \
// RUN:   | %{refused} 'A has type uint8; expected float16 or bfloat16 or float32'
// RUN: %{edit} '/^!B/s/ui8/i32/' \
// RUN:   | %{refused} 'B has type int32; expected uint8'
// RUN: %{edit} '/^!zero_points/s/ui8/i32/' \
// RUN:   | %{refused} 'zero_points has type int32; expected uint8 or float16 or bfloat16 or float32'
// RUN: %{edit} '/^!A/s/\?x80x//' \
// RUN:   | %{refused} 'A has shape []; expected rank 1 to 8'
// RUN: %{edit} '/^!A/s/80/96/' \
// RUN:   | %{refused} 'A has shape [?, 96]; expected [?, 80]'
// RUN: %{edit} '/^!B/s/3x16/40/' \
// RUN:   | %{refused} 'B has shape [7, 40]; expected [7, 3, 16] or [7, 48]'
// RUN: %{edit} '/^!B/s/7x/?x/' \
// RUN:   | %{refused} 'B has shape [?, 3, 16]; expected [7, 3, 16] or [7, 48], with no symbolic dimension'
// RUN: %{edit} '/^!scales/s/7x3/3x7/' \
// RUN:   | %{refused} 'scales has shape [3, 7]; expected [7, 3] or [21]'
// RUN: %{edit} '/^!zero_points/s/7x2/11/' \
// RUN:   | %{refused} 'zero_points has shape [11]; expected [7, 2] or [14]'
// RUN: %{edit} '/^!zero_points/s/ui8/f16/' \
// RUN:   | %{refused} 'zero_points has shape [7, 2]; expected [7, 3] or [21]'
// RUN: %{edit} '/^!bias/s/7/8/' \
// RUN:   | %{refused} 'bias has shape [8]; expected [7]'
