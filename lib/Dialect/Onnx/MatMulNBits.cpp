// What com.microsoft::MatMulNBits accepts.
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"

#include "../Checker.h"

using namespace mlir;

namespace onnx_to_hip::onnx {

QuantizedMatrix MatMulNBitsOp::getMatrix() {
  return {/*count=*/1, getN().value_or(0),         getK().value_or(0),
          getBits(),   getBlockSize().value_or(0), /*paddedRows=*/true};
}

FailureOr<SmallVector<Type>> MatMulNBitsOp::inferResultTypes() {
  Checker check(*this);
  for (StringRef name : {"K", "N", "block_size"})
    if (!(*this)->getAttr(name))
      return check.refuse("attribute '" + name + "' is missing", "an integer");
  QuantizedMatrix matrix = getMatrix();
  check.oneOf("bits", matrix.bits, {4});
  check.oneOf("weight_prepacked", getWeightPrepacked(), {0});
  check.blockSize("block_size", matrix.blockSize);
  check.matrix("B", matrix);
  check.absent({"g_idx", getGIdx()}, "group indices");

  Operand input{"A", getA()}, weights{"B", getB()}, scales{"scales", getScales()};
  Operand zeroPoints{"zero_points", getZeroPoints()}, bias{"bias", getBias()};
  for (const Operand &operand : {input, weights, scales}) check.present(operand);
  for (const Operand &operand : {input, scales, bias}) check.type(operand, {RT_TYPE_FLOAT16});
  check.type(weights, {RT_TYPE_UINT8});
  check.type(zeroPoints, {RT_TYPE_UINT8, RT_TYPE_FLOAT16});
  if (check.failed()) return failure();

  int64_t n = matrix.n, blocks = matrix.blocks(), blockBytes = matrix.packedBytes(matrix.blockSize);
  int64_t zeroPointsInRow =
      zeroPointElemSize(zeroPoints.value) == 1 ? matrix.packedBytes(blocks) : blocks;
  check.rowsOf(input, matrix.k);
  check.shape(weights, {{n, blocks, blockBytes}, {n, blocks * blockBytes}});
  check.shape(scales, {{n, blocks}, {n * blocks}});
  check.shape(zeroPoints, {{n, zeroPointsInRow}, {n * zeroPointsInRow}});
  check.shape(bias, {Shape{n}});
  if (check.failed()) return failure();

  Shape shape(input.shape());
  shape.back() = n;
  return SmallVector<Type>{shapedType(input.value).clone(shape)};
}

} // namespace onnx_to_hip::onnx
