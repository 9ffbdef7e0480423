#include "onnx-to-hip/Dialect/Hip/HipOps.h"

#include "../Checker.h"
#include "onnx-to-hip/model.h"

#include "mlir/IR/Builders.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace onnx_to_hip::hip {
namespace {

static_assert(static_cast<int>(Activation::SwigluInterleaved) == RT_ACTIVATION_SWIGLU_INTERLEAVED &&
              static_cast<int>(Activation::SwigluHalves) == RT_ACTIVATION_SWIGLU_HALVES);

void checkFc(Checker &check, const std::string &prefix, const Fc &fc) {
  Operand weights{prefix + "weights", fc.weights}, scales{prefix + "scales", fc.scales};
  Operand zeroPoints{prefix + "zero_points", fc.zeroPoints}, bias{prefix + "bias", fc.bias};
  const QuantizedMatrix &matrix = fc.matrix;
  check.oneOf("bits", matrix.bits, {4});
  check.matrix(weights.name, matrix);
  check.type(weights, {RT_TYPE_UINT8});
  check.type(scales, {RT_TYPE_FLOAT16});
  check.type(bias, {RT_TYPE_FLOAT16});
  check.type(zeroPoints, {RT_TYPE_UINT8, RT_TYPE_FLOAT16});
  if (check.failed()) return;

  check.oneOf(prefix + "zp_elem_size", fc.zpElemSize, {zeroPointElemSize(fc.zeroPoints)});
  int64_t rows = matrix.count * matrix.n, scaleCount = rows * matrix.blocks();
  int64_t packedZeroPoints = matrix.blockSize ? rows * matrix.packedBytes(matrix.blocks())
                                              : matrix.count * matrix.packedBytes(matrix.n);
  check.elementCount(weights, rows * matrix.packedBytes(matrix.storedColumns()));
  check.elementCount(scales, scaleCount);
  check.elementCount(zeroPoints, fc.zpElemSize == 1 ? packedZeroPoints : scaleCount);
  check.elementCount(bias, rows);
}

/// Rows of `k` elements go in, and as many rows of `n` come out.
void checkActivations(Checker &check, const Operand &input, int64_t k, const Operand &output,
                      int64_t n) {
  check.type(input, {RT_TYPE_FLOAT16});
  check.type(output, {RT_TYPE_FLOAT16});
  check.rowsOf(input, k);
  if (check.failed()) return;
  Shape expected(input.shape());
  expected.back() = n;
  check.compatibleShape(output, expected);
}

LogicalResult verifyFrameOp(Operation *op, int64_t index, size_t sizeCount) {
  Checker check(op);
  auto name = op->getAttrOfType<StringAttr>("tensor_name");
  Operand memref{name ? "'" + name.str() + "'" : "the memref", op->getResult(0)};
  check.inRange("the index", index, 0, INT32_MAX - 1);
  check.rank(memref, 0, RT_MAX_RANK);
  check.type(memref, {RT_TYPE_FLOAT16, RT_TYPE_BFLOAT16, RT_TYPE_FLOAT32, RT_TYPE_UINT8,
                      RT_TYPE_INT32, RT_TYPE_INT64});
  check.oneOf("the number of sizes", static_cast<int64_t>(sizeCount),
              {llvm::count_if(memref.shape(), ShapedType::isDynamic)});
  if (!check.failed() && !staticBytes(shapedType(memref.value)))
    check.report("the size of " + memref.name + " overflows", "a smaller shape");
  return check.result();
}

} // namespace

Fc QMoEOp::getFc1() {
  // Saturating, because the verifier has yet to see the size.
  auto gateAndUp = llvm::checkedMul<int64_t>(2, getIntermediateSize()).value_or(INT64_MAX);
  QuantizedMatrix matrix{getExperts(), gateAndUp,         getHiddenSize(),
                         getBits(),    getFc1BlockSize(), /*paddedRows=*/false};
  return {matrix,         getFc1ZpElemSize(), getFc1Weights(),
          getFc1Scales(), getFc1ZeroPoints(), getFc1Bias()};
}

Fc QMoEOp::getFc2() {
  QuantizedMatrix matrix{getExperts(), getHiddenSize(),   getIntermediateSize(),
                         getBits(),    getFc2BlockSize(), /*paddedRows=*/false};
  return {matrix,         getFc2ZpElemSize(), getFc2Weights(),
          getFc2Scales(), getFc2ZeroPoints(), getFc2Bias()};
}

LogicalResult QMoEOp::verify() {
  Checker check(*this);
  Operand input{"input", getInput()};
  checkFc(check, "fc1_", getFc1());
  checkFc(check, "fc2_", getFc2());
  checkActivations(check, input, getHiddenSize(), {"output", getOutput()}, getHiddenSize());
  check.routing(input, {"router_logits", getRouterLogits()}, getFc1().matrix, "top_k", getTopK());
  check.swiglu(getActivationAlpha(), getActivationBeta(), getSwigluLimit());
  return check.result();
}

Fc MatMulNBitsOp::getFc() {
  QuantizedMatrix matrix{/*count=*/1,        getN(), getK(), getBits(), getBlockSize(),
                         /*paddedRows=*/true};
  return {matrix, getZpElemSize(), getWeights(), getScales(), getZeroPoints(), getBias()};
}

LogicalResult MatMulNBitsOp::verify() {
  Checker check(*this);
  checkFc(check, "", getFc());
  checkActivations(check, {"input", getInput()}, getK(), {"output", getOutput()}, getN());
  return check.result();
}

void HipDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "onnx-to-hip/Dialect/Hip/HipOps.cpp.inc"
      >();
}

} // namespace onnx_to_hip::hip

#include "onnx-to-hip/Dialect/Hip/HipDialect.cpp.inc"
#include "onnx-to-hip/Dialect/Hip/HipEnums.cpp.inc"
#define GET_OP_CLASSES
#include "onnx-to-hip/Dialect/Hip/HipOps.cpp.inc"
