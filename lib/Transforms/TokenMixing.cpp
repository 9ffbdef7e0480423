#include "TokenMixing.h"

#include "StepRows.h"

#include "onnx-to-hip/Dialect/Hip/HipOps.h"
#include "onnx-to-hip/Dialect/Tensors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace onnx_to_hip {
namespace {

/// The size along which a call combines elements, or null.
Value combinedSize(Operation *op) {
  return TypeSwitch<Operation *, Value>(op)
      .Case<hip::AxisOp, hip::TopKOp, hip::GatherOp>([](auto call) { return call.getLength(); })
      .Case([](hip::DenseOp call) { return call.getK(); })
      .Default(Value());
}

class TokenAxis {
public:
  TokenAxis(Block &block, Value tokens)
      : tokens(tokens), byTokens(sizesThatFollow(block, tokens)) {}

  bool isCombinedBy(Operation *op) const { return byTokens.contains(combinedSize(op)); }

  /// As a slice or a concatenation along it would be.
  bool isChangedBy(Operation *op) const {
    auto count = [&](Value tensor, auto isCounted) {
      return llvm::count_if(dynamicSizesOf(tensor).value_or(ValueRange()), isCounted);
    };
    auto follows = [&](Value size) { return byTokens.contains(size); };
    auto hasAxis = [&](Value tensor) { return count(tensor, follows) > 0; };
    if (!op->getNumResults() || !isa<RankedTensorType>(op->getResult(0).getType()) ||
        llvm::none_of(op->getOperands(), hasAxis))
      return false;
    return count(op->getResult(0), follows) != 1 ||
           count(op->getResult(0), [&](Value size) { return isMultiple(size); }) != 1;
  }

private:
  bool isMultiple(Value size) const {
    Operation *op = size.getDefiningOp();
    if (!isa_and_nonnull<arith::MulIOp, arith::DivUIOp, arith::DivSIOp>(op)) return size == tokens;
    Value left = op->getOperand(0), right = op->getOperand(1);
    if (isa<arith::MulIOp>(op) && byTokens.contains(right)) std::swap(left, right);
    return isMultiple(left) && !byTokens.contains(right);
  }

  Value tokens;
  DenseSet<Value> byTokens;
};

} // namespace

Operation *findLookAlongSequence(Operation *lastCarrier, ArrayRef<Value> feeds) {
  Block &block = *lastCarrier->getBlock();
  SmallVector<Value> lengths;
  for (auto dim : block.getOps<tensor::DimOp>())
    if (llvm::is_contained(feeds, dim.getSource()) &&
        dim.getConstantIndex() == shapedType(dim.getSource()).getRank() - 1)
      lengths.push_back(dim);
  DenseSet<Value> byLength = sizesThatFollow(block, lengths);
  for (Operation &op : block) {
    bool mayPruneHead = isa<hip::GatherOp>(op) && lastCarrier->isBeforeInBlock(&op);
    if (byLength.contains(combinedSize(&op)) && !mayPruneHead) return &op;
  }
  return nullptr;
}

Operation *findMixedTokens(Block &step, Value tokens, Value rows) {
  TokenAxis axis(step, tokens);
  for (Operation &op : step)
    if (!llvm::is_contained(op.getOperands(), rows) &&
        (axis.isCombinedBy(&op) || axis.isChangedBy(&op)))
      return &op;
  return nullptr;
}

} // namespace onnx_to_hip
