// Each pair of lines spoils the valid op below in one way.
// RUN: hip-opt %s | hip-opt | FileCheck %s
// CHECK: hip.matmul_nbits rows({{.*}} -> tensor<?x7xf16>

!output = tensor<?x7xf16>

func.func @main(%n: index, %x: tensor<?x80xf16>, %w: tensor<7x48xui8>, %s: tensor<21xf16>,
                %y: !output) {
  %0 = hip.matmul_nbits rows(%n : index) input(%x : tensor<?x80xf16>)
    weights(%w : tensor<7x48xui8>) scales(%s : tensor<21xf16>) output(%y : !output)
    {n = 7, k = 80, bits = 4, block_size = 32, zp_elem_size = 0} -> !output
  return
}

// RUN: %{edit} 's/7x48/7x40/g' \
// RUN:   | %{refused} 'matmul_nbits: weights has shape [7, 40]; expected 336 elements'
// RUN: %{edit} 's/block_size = 32/block_size = 0/' \
// RUN:   | %{refused} 'the block size of weights is 0; expected a power of two'
// RUN: %{edit} 's/zp_elem_size = 0/zp_elem_size = 1/' \
// RUN:   | %{refused} 'zp_elem_size is 1; expected 0'
// RUN: %{edit} '/^!output/s/7/80/' \
// RUN:   | %{refused} 'output has shape [?, 80]; expected [?, 7]'
// RUN: %{edit} 's/ output\(/ block_index(%%s : tensor<21xf16>)&/' \
// RUN:   | %{refused} 'block_index has type float16; expected int32'
// RUN: %{edit} 's/%n: index/&, %i: tensor<79xi32>/; s/ output\(/ block_index(%i : tensor<79xi32>)&/' \
// RUN:   | %{refused} 'the size of block_index is 79; expected 80 to'
