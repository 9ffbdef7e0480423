// A decoder feeds an attention_mask that is as wide as its caches, with zeros after the tokens.
#include "Lowering.h"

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
  return sum && sum.getFunction() == hip::AxisFunction::Sum && sum.getInput() == mask &&
         isWidth(sum.getLength(), mask) && isOneInteger(sum.getInner());
}

/// Whether the mask is only summed for seqlens_k, and its width only checked.
bool ignoresZerosAtTheEnd(Block &block, Value mask) {
  if (shapedType(mask).getRank() != kMaskRank) return false;
  DenseSet<Value> fromWidth, fromSums;
  for (Operation &op : block) {
    auto uses = [&](const DenseSet<Value> &values) {
      return llvm::any_of(op.getOperands(), [&](Value value) { return values.contains(value); });
    };
    auto attention = dyn_cast<hip::AttentionOp>(op);
    if (attention && !fromSums.contains(attention.getLastPositions())) return false;

    if (isa<hip::RequireEqualOp>(op)) continue;
    if (auto dim = dyn_cast<tensor::DimOp>(op)) {
      if (isWidth(dim, mask)) fromWidth.insert(dim);
    } else if (uses(fromWidth) && isa<arith::ArithDialect>(op.getDialect())) {
      fromWidth.insert(op.getResult(0));
    } else if (uses(fromWidth) || llvm::is_contained(op.getOperands(), mask)) {
      if (!sumsEachRow(op, mask)) return false;
      fromSums.insert(op.getResult(0));
    } else if (uses(fromSums) && isa<hip::MapOp, hip::ViewOp>(op)) {
      fromSums.insert(op.getResult(0));
    }
  }
  return true;
}

} // namespace

void withdrawCachesIfMaskWidthMatters(Block &block) {
  for (Value input : block.getArguments())
    if (isa<RankedTensorType>(input.getType()) && tensorName(input) == "attention_mask" &&
        !ignoresZerosAtTheEnd(block, input))
      for (auto attention : block.getOps<hip::AttentionOp>()) attention.setKeepsCache(false);
}

} // namespace onnx_to_hip
