// What integer codes tell of the order that they are stored in. A quantizer leaves marks on each
// block, and reading the codes in the wrong order moves them to other blocks.
#ifndef ONNX_TO_HIP_LIB_DRIVER_CODEEVIDENCE_H
#define ONNX_TO_HIP_LIB_DRIVER_CODEEVIDENCE_H

#include "onnx-to-hip/Dialect/QuantizedMatrix.h"
#include "onnx-to-hip/Driver/Compile.h"

namespace onnx_to_hip {

class CodeEvidence {
public:
  /// Samples a matrix that could be prepacked. Bytes that cannot be read count for nothing.
  void add(const QuantizedMatrix &matrix, mlir::Value weights, mlir::Value zeroPoints);

  /// Unstated unless the marks are beyond chance, and agree.
  WeightsLayout verdict() const;

  /// Whether int8 codes without zero points gather at 0 and 255, and not around 128.
  bool looksSigned() const { return outerBytes > 1024 && outerBytes > 2 * innerBytes; }

private:
  /// The blocks that speak for just one of the orders.
  struct Votes {
    int64_t raw = 0, prepacked = 0;

    void add(double rawMiss, double prepackedMiss) {
      raw += rawMiss < prepackedMiss;
      prepacked += prepackedMiss < rawMiss;
    }
  };

  void addBlock(int64_t bits, llvm::ArrayRef<uint8_t> raw, llvm::ArrayRef<uint8_t> unpacked,
                std::optional<int> zeroPoint);

  /// A block's largest weight gets a code at the end of the range.
  Votes peaks;
  /// Weights average near 0, so a block's codes average near its zero point.
  Votes centers;
  int64_t innerBytes = 0, outerBytes = 0;
};

} // namespace onnx_to_hip

#endif
