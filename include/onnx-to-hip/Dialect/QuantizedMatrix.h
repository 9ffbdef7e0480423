#ifndef ONNX_TO_HIP_DIALECT_QUANTIZEDMATRIX_H
#define ONNX_TO_HIP_DIALECT_QUANTIZEDMATRIX_H

#include "llvm/Support/MathExtras.h"

#include <cstdint>

namespace onnx_to_hip {

constexpr int64_t kSmallestBlockSize = 16;

/// The sizes of `count` quantized [n, k] matrices. Once Checker::matrix has accepted them, no
/// product of these sizes overflows.
struct QuantizedMatrix {
  int64_t count, n, k, bits;
  /// As in rt_fc: 0 means one scale a row, with packed zero points running along n.
  int64_t blockSize;
  /// MatMulNBits pads rows to whole blocks, and QMoE does not.
  bool paddedRows;

  int64_t blocks() const { return blockSize ? llvm::divideCeilSigned(k, blockSize) : 1; }
  int64_t storedColumns() const { return paddedRows ? blocks() * blockSize : k; }
  int64_t packedBytes(int64_t codes) const { return llvm::divideCeilSigned(codes * bits, 8); }
};

} // namespace onnx_to_hip

#endif
