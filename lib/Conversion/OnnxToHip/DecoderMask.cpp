// Exports hand attention only the sums of a mask's rows. So the mask must be checked as it runs,
// and a decoder may feed one that is as wide as its caches, with zeros after the tokens.
#include "DecoderMask.h"

#include "onnx-to-hip/Dialect/Hip/HipOps.h"
#include "onnx-to-hip/Dialect/Tensors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace onnx_to_hip {
namespace {

constexpr int64_t kMaskRank = 2, kWidthAxis = 1;

bool isWidth(Value size, Value mask) {
  auto dim = size.getDefiningOp<tensor::DimOp>();
  if (dim) return dim.getSource() == mask && dim.getConstantIndex() == kWidthAxis;
  return getConstantIntValue(size) == shapedType(mask).getDimSize(kWidthAxis);
}

bool sumsEachRow(Operation &op, Value mask) {
  auto sum = dyn_cast<hip::AxisOp>(op);
  return sum && sum.getFunction() == hip::AxisFunction::Sum && isWidth(sum.getLength(), mask) &&
         isOneInteger(sum.getInner());
}

/// Whether the mask is only summed for seqlens_k, and its width only checked, or made the caches'.
bool ignoresZerosAtTheEnd(Block &block, Value mask) {
  if (shapedType(mask).getRank() != kMaskRank) return false;
  DenseSet<Value> copies{mask}, fromWidth, fromSums;
  for (Operation &op : block) {
    auto uses = [&](const DenseSet<Value> &values) {
      return llvm::any_of(op.getOperands(), [&](Value value) { return values.contains(value); });
    };
    auto attention = dyn_cast<hip::AttentionOp>(op);
    if (attention && !fromSums.contains(attention.getLastPositions())) return false;
    if (attention && attention.getBias() && !attention.getBiasIsPadding()) return false;

    if (attention || isa<hip::RequireEqualOp, tensor::EmptyOp>(op)) continue;
    auto map = dyn_cast<hip::MapOp>(op);
    if (auto dim = dyn_cast<tensor::DimOp>(op)) {
      if (isWidth(dim, mask)) fromWidth.insert(dim);
    } else if (uses(fromWidth) && isa<arith::ArithDialect>(op.getDialect())) {
      fromWidth.insert(op.getResult(0));
    } else if (map && map.getFunction() == hip::MapFunction::Cast && uses(copies)) {
      copies.insert(op.getResult(0));
    } else if (uses(fromWidth) || uses(copies)) {
      if (!uses(copies) || !sumsEachRow(op, mask)) return false;
      fromSums.insert(op.getResult(0));
    } else if (uses(fromSums) && isa<hip::MapOp, hip::ViewOp>(op)) {
      fromSums.insert(op.getResult(0));
    }
  }
  return true;
}

/// The graph input of which a tensor is a cast or a view, or null.
Value inputBehind(Value tensor) {
  while (Operation *op = tensor.getDefiningOp()) {
    auto map = dyn_cast<hip::MapOp>(op);
    if (map && map.getFunction() == hip::MapFunction::Cast)
      tensor = map.getInputs().front();
    else if (auto view = dyn_cast<hip::ViewOp>(op))
      tensor = view.getSource();
    else
      return nullptr;
  }
  return tensor;
}

/// By its name, or else by its width, which a list of lengths to add up would have fixed.
bool sumsAMask(hip::AxisOp sum) {
  Value input = inputBehind(sum.getInput());
  return input && sum.getFunction() == hip::AxisFunction::Sum && isOneInteger(sum.getInner()) &&
         (StringRef(tensorName(input)).contains_insensitive("mask") ||
          !getConstantIntValue(sum.getLength()));
}

} // namespace

void haveMasksChecked(Block &block) {
  DenseMap<Value, hip::AxisOp> sumBehind;
  DenseSet<Operation *> checked;
  for (Operation &op : block) {
    if (auto sum = dyn_cast<hip::AxisOp>(op); sum && sum->getNumResults() && sumsAMask(sum))
      sumBehind[sum->getResult(0)] = sum;
    if (isa<hip::MapOp, hip::ViewOp>(op) && op.getNumResults())
      for (Value operand : op.getOperands())
        if (hip::AxisOp sum = sumBehind.lookup(operand)) sumBehind[op.getResult(0)] = sum;
    auto attention = dyn_cast<hip::AttentionOp>(op);
    hip::AxisOp sum = attention ? sumBehind.lookup(attention.getLastPositions()) : nullptr;
    if (!sum || attention.getBiasIsPadding() || !checked.insert(sum).second) continue;
    attention.getMaskMutable().assign(sum.getInput());
    attention.getMaskRowsMutable().assign(sum.getOuter());
    attention.getMaskWidthMutable().assign(sum.getLength());
  }
}

void withdrawCachesIfMaskWidthMatters(Block &block) {
  for (Value input : block.getArguments())
    if (isa<RankedTensorType>(input.getType()) && tensorName(input) == "attention_mask" &&
        !ignoresZerosAtTheEnd(block, input))
      for (Operation &op : block) op.removeAttr(hip::kKeepsCacheAttr);
}

} // namespace onnx_to_hip
