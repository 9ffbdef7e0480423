#ifndef ONNX_TO_HIP_DIALECT_QUANTIZEDMATRIX_H
#define ONNX_TO_HIP_DIALECT_QUANTIZEDMATRIX_H

#include "onnx-to-hip/program.h"
#include "tables/formats.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cstdint>
#include <string>

namespace onnx_to_hip {

/// The sizes and format of `count` quantized [n, k] matrices. Once Checker::matrix has accepted
/// them, no product of these sizes overflows.
struct QuantizedMatrix {
  int64_t count, n, k, bits;
  /// As in rt_fc: 0 means one scale a row, with packed zero points running along n. FP8 then has no
  /// scales.
  int64_t blockSize;
  /// A lone matrix pads rows to whole blocks. QMoE does not, and its FP8 blocks are square.
  bool paddedRows;
  /// As in rt_fc: RT_TYPE_NONE for integers.
  rt_type codeType = RT_TYPE_NONE;

  /// Its row of formats.def, or the closest one with its type of codes.
  const rt_weight_format &format() const {
    auto likeness = [&](const rt_weight_format &row) {
      return std::tuple(row.code_type == codeType, rt_takes_block_size(&row, blockSize),
                        row.bits == bits, row.square_blocks != paddedRows);
    };
    return *llvm::max_element(rt_weight_formats,
                              [&](auto &a, auto &b) { return likeness(a) < likeness(b); });
  }

  bool hasScales() const { return format().scale_type != RT_TYPE_NONE; }
  bool hasSquareBlocks() const { return format().square_blocks; }
  bool hasGlobalScales() const { return format().scale_type != RT_TYPE_ANY; }

  int64_t blocks() const { return blockSize ? llvm::divideCeilSigned(k, blockSize) : 1; }
  int64_t scaleRows() const { return hasSquareBlocks() ? llvm::divideCeilSigned(n, blockSize) : n; }
  int64_t storedColumns() const { return paddedRows ? blocks() * blockSize : k; }
  int64_t packedBytes(int64_t codes) const { return llvm::divideCeilSigned(codes * bits, 8); }
};

/// The order in which a model keeps a matrix's codes.
struct StoredOrder {
  rt_load_kind kind = RT_LOAD_AS_IS;
  /// For messages, such as "weights_prepacked is 1".
  std::string because;
};

} // namespace onnx_to_hip

#endif
