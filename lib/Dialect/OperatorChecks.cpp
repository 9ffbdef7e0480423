// The Checker's rules about quantized matrices and routing, which hold in both dialects.
#include "Checker.h"

#include "onnx-to-hip/limits.h"

#include "mlir/IR/Operation.h"
#include "llvm/ADT/SmallString.h"

using namespace mlir;

namespace onnx_to_hip {
namespace {

/// Of all formats with the matrix's type of codes.
Shape valuesFor(const QuantizedMatrix &matrix, int32_t rt_weight_format::*column) {
  Shape values;
  for (const rt_weight_format &row : rt_weight_formats)
    if (row.code_type == matrix.codeType) values.push_back(row.*column);
  llvm::sort(values);
  return values;
}

} // namespace

void Checker::bits(const Twine &name, const QuantizedMatrix &format, StringRef because) {
  if (format.codeType == RT_TYPE_NONE)
    return oneOf(name, format.bits, valuesFor(format, &rt_weight_format::bits));
  if (int64_t expected = format.format().bits; format.bits != expected)
    report(name + " is " + Twine(format.bits), Twine(expected) + ", as " + because);
}

void Checker::fcTypes(const FcOperands &fc, const QuantizedMatrix &format, StringRef because) {
  auto presentIf = [&](bool needed, const Operand &operand) {
    if (!needed) return absent(operand, because);
    if (!operand.value) report(operand.name + " is missing", "a tensor, as " + because);
  };
  present(fc.weights);
  presentIf(format.hasScales(), fc.scales);
  presentIf(format.hasGlobalScales(), fc.globalScales);
  if (format.codeType != RT_TYPE_NONE) absent(fc.zeroPoints, because);

  type(fc.weights, {format.bits == 8 && format.codeType ? format.codeType : RT_TYPE_UINT8});
  if (int32_t scales = format.format().scale_type; scales != RT_TYPE_ANY)
    type(fc.scales, {static_cast<rt_type>(scales)});
  else
    type(fc.scales, kFloatTypes);
  type(fc.zeroPoints, {RT_TYPE_UINT8, RT_TYPE_FLOAT16, RT_TYPE_BFLOAT16, RT_TYPE_FLOAT32});
  type(fc.bias, kFloatTypes);
  type(fc.globalScales, {RT_TYPE_FLOAT32});
}

void Checker::matrix(StringRef name, const QuantizedMatrix &matrix) {
  bool hasFixedBlocks = matrix.format().block_size > 0;
  inRange("the number of experts", matrix.count, 1, RT_MAX_EXPERTS);
  inRange("N of " + name, matrix.n, 1, RT_MAX_MATRIX_SIDE);
  inRange("K of " + name, matrix.k, 1, RT_MAX_MATRIX_SIDE);
  if (hasFixedBlocks)
    oneOf("the block size of " + name, matrix.blockSize,
          valuesFor(matrix, &rt_weight_format::block_size));
  if (matrix.blockSize || matrix.paddedRows)
    blockSize("the block size of " + name, matrix.blockSize);
  if (hasFailed) return;
  inRange("N times K of " + name, matrix.n * matrix.storedColumns(), 1, RT_MAX_MATRIX_WEIGHTS);
  if (hasFixedBlocks)
    multipleOf("K of " + name, matrix.k, matrix.blockSize,
               Twine(matrix.format().label) + " has only whole blocks");
  if (matrix.storedColumns() * matrix.bits % 8 != 0)
    report("K of " + name + " is " + Twine(matrix.k), "rows of whole bytes");
}

void Checker::rearrangeable(StringRef name, const QuantizedMatrix &matrix,
                            const StoredOrder &order) {
  if (hasFailed || order.kind == RT_LOAD_AS_IS) return;
  bool isFp4 = order.kind == RT_LOAD_FP4_ALONG_N;
  if (matrix.bits != 4 && (isFp4 || matrix.bits != 8))
    return report(name + " has " + Twine(matrix.bits) + " bits",
                  Twine(isFp4 ? "4" : "4 or 8") + ", as " + order.because);
  multipleOf("K of " + name, matrix.k, isFp4 ? RT_FP4_TILE : RT_PREPACKED_TILE, order.because);
  if (order.kind != RT_LOAD_SM90)
    multipleOf("N of " + name, matrix.n, isFp4 ? int64_t{RT_FP4_TILE} : 16 / matrix.bits,
               order.because);
}

void Checker::loadedAsConstant(const Operand &weights, const StoredOrder &order) {
  if (skips(weights) || order.kind == RT_LOAD_AS_IS) return;
  Operation *producer = weights.value.getDefiningOp();
  if (!producer || producer->getName().getStringRef() != "onnx.Constant")
    report(weights.name + " (" + tensorName(weights.value) + ") is not a constant",
           "an initializer or a Constant node, which is rearranged at load, as " + order.because);
}

void Checker::swiglu(const APFloat &alpha, const APFloat &beta, const APFloat &limit) {
  auto require = [&](bool holds, StringRef name, const APFloat &value, StringRef expected) {
    SmallString<16> text;
    value.toString(text);
    if (!holds) report(name + " is " + text, expected);
  };
  require(alpha.isFinite(), "activation_alpha", alpha, "a finite number");
  require(beta.isFinite(), "activation_beta", beta, "a finite number");
  require(limit.convertToFloat() >= 0, "swiglu_limit", limit, "0 or more");
}

void Checker::routing(const Operand &input, const Operand &logits, Value routerWeights,
                      const QuantizedMatrix &fc1, StringRef topKName, int64_t topK,
                      bool sparseMixer) {
  inRange(topKName, topK, 1, std::min<int64_t>(fc1.count, RT_MAX_TOP_K));
  if (sparseMixer && topK != 2)
    report(topKName + " is " + Twine(topK), "2, as use_sparse_mixer is set");
  rowsOf(input, fc1.k);
  if (hasFailed) return;
  ArrayRef<int64_t> leading = input.shape().drop_back();
  int64_t tokens =
      ShapedType::isDynamicShape(leading) ? ShapedType::kDynamic : llvm::product_of(leading);
  for (const Operand &operand : {logits, Operand{"router_weights", routerWeights}}) {
    type(operand, kFloatTypes);
    compatibleShape(operand, {tokens, fc1.count});
  }
}

} // namespace onnx_to_hip
