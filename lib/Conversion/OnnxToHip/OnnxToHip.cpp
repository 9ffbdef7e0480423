#include "Lowering.h"

#include "onnx-to-hip/Conversion/Passes.h"
#include "onnx-to-hip/Dialect/Limits.h"
#include "onnx-to-hip/Dialect/Tensors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;

namespace onnx_to_hip {

#define GEN_PASS_DEF_CONVERTONNXTOHIP
#include "onnx-to-hip/Passes.h.inc"

using onnx::Size;

namespace {

bool isNode(Operation *op) { return isa<onnx::Operator, onnx::ConstantOp>(op); }

Size sizeOf(Value index) {
  std::optional<int64_t> known = getConstantIntValue(index);
  return known ? Size(*known) : Size(index);
}

void eraseUnused(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    bool fillsTensors = isa<DestinationStyleOpInterface>(op) && op.getNumResults() > 0;
    if (fillsTensors ? op.use_empty() : isOpTriviallyDead(&op)) op.erase();
  }
}

/// Exports leave a past's head size symbolic, but a caller that allocates the cache must know it.
void refinePastInputs(onnx::GroupQueryAttentionOp op) {
  auto function = dyn_cast<FunctionOpInterface>(op->getParentOp());
  for (Value past : {op.getPastKey(), op.getPastValue()}) {
    if (!past || !function || !llvm::is_contained(function.getArguments(), past) ||
        !llvm::all_of(past.getUsers(), isNode))
      continue;
    SmallVector<int64_t> shape(shapedType(past).getShape());
    if (ShapedType::isDynamic(shape[1])) shape[1] = op.getKvNumHeads();
    if (ShapedType::isDynamic(shape[3])) shape[3] = op.getHeadSize();
    past.setType(shapedType(past).clone(shape));
    function.setType(
        function.cloneTypeWith(function.front().getArgumentTypes(), function.getResultTypes()));
  }
}

void simplify(Block &block) {
  for (auto identity : block.getOps<onnx::IdentityOp>())
    identity.replaceAllUsesWith(identity.getInput());
  eraseUnused(block);
  for (auto attention : block.getOps<onnx::GroupQueryAttentionOp>()) refinePastInputs(attention);
}

/// Early gpt-oss exports leave swiglu_fusion out in every layer, so one warning stands for all.
void warnOfUnstatedFusion(ModuleOp module) {
  SmallVector<onnx::QMoEOp> nodes;
  module.walk([&](onnx::QMoEOp op) {
    if (op.fusesGateAndUp() && op.getSwigluFusion() == 0) nodes.push_back(op);
  });
  if (nodes.empty()) return;
  InFlightDiagnostic warning = emitWarning(nodes.front().getLoc())
                               << "QMoE: swiglu_fusion is 0 and there is no FC3, so FC1 is read as "
                                  "interleaved (swiglu_fusion 1)";
  if (nodes.size() > 1) warning << "; " << nodes.size() << " nodes are like this";
}

/// The driver settles every order beforehand. This is for the pass on its own.
LogicalResult checkOrdersAreKnown(ModuleOp module) {
  WalkResult found = module.walk([](onnx::QMoEOp op) -> WalkResult {
    onnx::ExpertMatrices matrices = *op.inferMatrices();
    if (!matrices.isOrderUnstated || !matrices.hasLegacyShape) return success();
    return onnx::refuseUnstatedOrder(op, onnx::kLegacyShapeDoubt);
  });
  return failure(found.wasInterrupted());
}

struct ConvertOnnxToHip final : impl::ConvertOnnxToHipBase<ConvertOnnxToHip> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(checkLimits(module))) return signalPassFailure();
    SetVector<Block *> blocks;
    module.walk([&](Operation *op) {
      if (isNode(op)) blocks.insert(op->getBlock());
    });
    auto isWholeFunction = [](Block *block) {
      return isa<FunctionOpInterface>(block->getParentOp()) && block->getParent()->hasOneBlock();
    };
    if (!llvm::all_of(blocks, isWholeFunction)) {
      emitError(module.getLoc(), "expected the onnx dialect only in functions of one block");
      return signalPassFailure();
    }
    for (Block *block : blocks) simplify(*block);
    if (failed(checkOrdersAreKnown(module))) return signalPassFailure();
    warnOfUnstatedFusion(module);
    for (Block *block : blocks)
      if (failed(BlockLowering(*block).run())) return signalPassFailure();
    module->removeAttr(onnx::kWeightsLayoutAttr);
    module->removeAttr(onnx::kProducerAttr);
  }
};

} // namespace

LogicalResult BlockLowering::run() {
  SmallVector<Operation *> nodes;
  SmallVector<std::pair<OpOperand *, Value>> otherUses;
  for (Operation &op : block) {
    builder.setInsertionPoint(&op);
    if (!isNode(&op)) continue;
    nodes.push_back(node = &op);
    if (auto constant = dyn_cast<onnx::ConstantOp>(op)) {
      define(constant, lowerConstant(constant));
    } else {
      if (failed(infer(node))) return failure();
      if (!contents(op.getResult(0))) lowerOperator(node, *this);
    }
    for (OpOperand &use : op.getUses())
      if (!isNode(use.getOwner())) otherUses.emplace_back(&use, onDevice(use.get()));
  }
  for (auto [use, tensor] : otherUses) use->set(tensor);
  for (Operation *op : nodes) op->dropAllReferences();
  for (Operation *op : nodes) op->erase();
  // Such as folded arithmetic's operands, and a loaded constant's original.
  eraseUnused(block);
  withdrawCachesIfMaskWidthMatters(block);
  haveMasksChecked(block);
  return success();
}

Value BlockLowering::lowerConstant(onnx::ConstantOp op) {
  auto constant = create<hip::ConstantOp>(op.getType(), ValueRange(), op->getAttrs());
  if (!isNibble(op.getType().getElementType())) return constant;
  auto bytes = RankedTensorType::get({staticBytes(op.getType()).value_or(0)},
                                     builder.getIntegerType(8, /*isSigned=*/false));
  constant.getResult().setType(bytes);
  if (ElementsAttr value = op.getValueAttr()) {
    std::string packed = packedBytes(value);
    constant.setValueAttr(
        DenseElementsAttr::getFromRawBuffer(bytes, {packed.data(), packed.size()}));
  }
  return constant;
}

bool BlockLowering::hasOneUse(Value tensor) const {
  unsigned measured = 0;
  for (int64_t axis = 0; axis < shapedType(tensor).getRank(); ++axis)
    measured += dimensions.count({tensor, axis});
  return tensor.hasNUses(measured + 1);
}

Value BlockLowering::index(Size size) {
  if (!size.known) return size.value;
  IntegerAttr number = builder.getIndexAttr(*size.known);
  Value &known = numbers[number];
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(&block);
  if (!known) known = create<arith::ConstantOp>(number);
  return known;
}

Value BlockLowering::onDevice(Value tensor) {
  if (!tensor || !tensor.getDefiningOp() || !isNode(tensor.getDefiningOp())) return tensor;
  if (Value known = deviceTensors.lookup(tensor)) return known;
  auto values = llvm::map_to_vector(*contents(tensor), [&](Size size) { return index(size); });
  auto fill =
      hip::FillOp::create(builder, tensor.getLoc(), tensor.getType(), values, destination(tensor));
  return deviceTensors[tensor] = fill->getResult(0);
}

SmallVector<Value> BlockLowering::dynamicSizes(Value tensor) {
  SmallVector<Value> sizes;
  for (auto [axis, size] : llvm::enumerate(shapedType(tensor).getShape()))
    if (ShapedType::isDynamic(size)) sizes.push_back(index(dimension(tensor, axis)));
  return sizes;
}

Value BlockLowering::destination(Value result) {
  return create<tensor::EmptyOp>(result.getType(), dynamicSizes(result));
}

Value BlockLowering::scratch(Type element, Size count) {
  return create<tensor::EmptyOp>(RankedTensorType::get({ShapedType::kDynamic}, element),
                                 index(count));
}

Value BlockLowering::loaded(hip::ConstantOp stored, function_ref<void(hip::ConstantOp)> describe) {
  OwningOpRef<hip::ConstantOp> copy = stored.clone();
  describe(*copy);
  Value &known = loadedConstants[{stored, (*copy)->getAttrDictionary()}];
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(stored);
  if (!known) known = builder.insert(copy.release())->getResult(0);
  return known;
}

void BlockLowering::requireAtRunTime(const Twine &what, Size found, Size expected) {
  std::pair<Value, Value> sides{index(found), index(expected)};
  if (requiredEqual.insert(sides).second)
    create<hip::RequireEqualOp>(sides.first, sides.second, (nodeName(node) + ": " + what).str());
}

void BlockLowering::requireFitAtRunTime(const Twine &what, Step step, Size left, Size right,
                                        unsigned bits) {
  Value a = index(left), b = index(right);
  if (!requiredToFit.insert({step, a, b, bits}).second) return;
  Type wide = builder.getIntegerType(128);
  auto widen = [&](Value size) -> Value {
    return builder.createOrFold<arith::IndexCastOp>(node->getLoc(), wide, size);
  };
  auto number = [&](uint64_t value) -> Value {
    return create<arith::ConstantOp>(builder.getIntegerAttr(wide, APInt(128, value)));
  };
  a = widen(a);
  b = widen(b);
  // Adding half of the range moves every result that fits to [0, 2^bits).
  Value exact = buildStep(step, a, b);
  Value moved = create<arith::AddIOp>(exact, number(uint64_t{1} << (bits - 1)));
  Value carry = create<arith::ShRSIOp>(moved, number(bits));
  requireAtRunTime(what + " overflows int" + Twine(bits) + ": its carry",
                   Size(create<arith::IndexCastOp>(builder.getIndexType(), carry)), 0);
}

Size BlockLowering::measureAtRunTime(Value tensor, int64_t axis) {
  Value &known = dimensions[{tensor, axis}];
  if (!known) known = create<tensor::DimOp>(tensor, index(axis));
  return Size(known);
}

Size BlockLowering::computeAtRunTime(Step step, Size left, Size right) {
  Value a = index(left), b = index(right);
  Value &known = steps[{step, a, b}];
  if (!known) known = buildStep(step, a, b);
  return sizeOf(known);
}

Value BlockLowering::buildStep(Step step, Value left, Value right) {
  Location loc = node->getLoc();
  switch (step) {
  case Step::Add:
    return builder.createOrFold<arith::AddIOp>(loc, left, right);
  case Step::Sub:
    return builder.createOrFold<arith::SubIOp>(loc, left, right);
  case Step::Mul:
    return builder.createOrFold<arith::MulIOp>(loc, left, right);
  case Step::Div:
    return builder.createOrFold<arith::DivUIOp>(loc, left, right);
  }
  llvm_unreachable("every step returns");
}

Size BlockLowering::replaceAtRunTime(Size size, int64_t special, Size replacement) {
  Value number = index(special), other = index(replacement);
  Value &known = replacements[{size.value, number, other}];
  if (!known) {
    Value isSpecial = create<arith::CmpIOp>(arith::CmpIPredicate::eq, size.value, number);
    known = create<arith::SelectOp>(isSpecial, other, size.value);
  }
  return Size(known);
}

} // namespace onnx_to_hip
