#include "StepRows.h"

#include "onnx-to-hip/Dialect/Hip/HipOps.h"
#include "onnx-to-hip/Dialect/Tensors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace onnx_to_hip {
namespace {

bool computesSize(Operation *op) { return isa<arith::ArithDialect>(op->getDialect()); }

class RowCut {
public:
  RowCut(Block &block, Value tokens)
      : block(block), tokens(tokens), byTokens(sizesThatFollow(block, tokens)) {}

  /// The first op that takes only the rows, if there is a place for that from this op on.
  Operation *findPlace(Operation *earliest) {
    SetVector<Value> live;
    Operation *found = nullptr;
    Operation *end = block.getTerminator();
    live.insert(end->getOperand(0));
    for (Operation *op = end;; op = op->getPrevNode()) {
      if (op != end) {
        for (Value result : op->getResults()) live.remove(result);
        for (Value operand : op->getOperands())
          if (differsByToken(operand)) live.insert(operand);
      }
      if (llvm::all_of(live, [&](Value tensor) { return elementsPerToken(tensor).has_value(); })) {
        found = op;
        crossing.assign(live.begin(), live.end());
      }
      if (op == earliest) return found;
    }
  }

  void cutBefore(Operation *first, Value rows) {
    OpBuilder builder(first);
    Location loc = first->getLoc();
    IRMapping forRows;
    Operation *count = tensor::DimOp::create(builder, loc, rows, 0);
    forRows.map(tokens, count->getResult(0));
    for (Operation &op : llvm::make_range(block.begin(), Block::iterator(count)))
      if (computesSize(&op) && byTokens.contains(op.getResult(0))) builder.clone(op, forRows);
    for (Value tensor : crossing) forRows.map(tensor, gatherRows(builder, tensor, rows, forRows));
    for (Operation *op = first; op; op = op->getNextNode())
      for (OpOperand &operand : op->getOpOperands())
        operand.set(forRows.lookupOrDefault(operand.get()));
  }

private:
  static bool differsByToken(Value value) {
    return isa<RankedTensorType>(value.getType()) && !shapedType(value).hasStaticShape();
  }

  std::optional<int64_t> elementsPerToken(Value tensor) const {
    std::optional<ValueRange> sizes = dynamicSizesOf(tensor);
    if (!sizes || tensor.getDefiningOp<tensor::EmptyOp>() || !shapedType(tensor).isDynamicDim(0) ||
        sizes->front() != tokens)
      return std::nullopt;
    SmallVector<int64_t> shape(shapedType(tensor).getShape());
    for (Value size : sizes->drop_front()) {
      std::optional<int64_t> known = getConstantIntValue(size);
      if (!known) return std::nullopt;
      shape.push_back(*known);
    }
    return staticProduct(shape);
  }

  /// Where every token's logits are wanted, as in plain decoding, nothing is copied.
  Value gatherRows(OpBuilder &builder, Value tensor, Value rows, const IRMapping &forRows) const {
    Location loc = tensor.getLoc();
    auto index = [&](int64_t value) -> Value {
      return arith::ConstantIndexOp::create(builder, loc, value);
    };
    SmallVector<Value> sizes = *dynamicSizesOf(tensor);
    Value count = sizes.front() = forRows.lookup(tokens);
    Value takesAll = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq, count, tokens);
    Value copied = arith::SelectOp::create(builder, loc, takesAll, index(0), count);
    Value one = index(1), inner = index(elementsPerToken(tensor).value_or(0));
    Value empty = tensor::EmptyOp::create(builder, loc, tensor.getType(), sizes);
    auto gather = hip::GatherOp::create(builder, loc, tensor.getType(), one, tokens, inner, copied,
                                        tensor, rows, Value(), Value(), empty);
    return hip::ShortcutOp::create(builder, loc, tensor.getType(), takesAll, tensor, index(0),
                                   gather->getResult(0), sizes);
  }

  Block &block;
  Value tokens;
  DenseSet<Value> byTokens;
  SmallVector<Value> crossing;
};

} // namespace

std::optional<ValueRange> dynamicSizesOf(Value tensor) {
  if (auto call = tensor.getDefiningOp<DestinationStyleOpInterface>())
    tensor = call.getTiedOpOperand(cast<OpResult>(tensor))->get();
  if (auto empty = tensor.getDefiningOp<tensor::EmptyOp>()) return empty.getDynamicSizes();
  if (auto view = tensor.getDefiningOp<hip::ViewOp>()) return view.getSizes();
  if (auto shortcut = tensor.getDefiningOp<hip::ShortcutOp>()) return shortcut.getSizes();
  return std::nullopt;
}

DenseSet<Value> sizesThatFollow(Block &block, ArrayRef<Value> sizes) {
  DenseSet<Value> found(sizes.begin(), sizes.end());
  for (Operation &op : block)
    if (computesSize(&op) &&
        llvm::any_of(op.getOperands(), [&](Value size) { return found.contains(size); }))
      found.insert_range(op.getResults());
  return found;
}

LogicalResult keepOnlyRows(Operation *lastCarrier, Value tokens, Value rows) {
  RowCut cut(*lastCarrier->getBlock(), tokens);
  Operation *first = cut.findPlace(lastCarrier->getNextNode());
  if (first) cut.cutBefore(first, rows);
  return success(first);
}

} // namespace onnx_to_hip
