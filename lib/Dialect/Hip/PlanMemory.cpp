#include "onnx-to-hip/Conversion/Passes.h"
#include "onnx-to-hip/Dialect/Hip/HipOps.h"
#include "onnx-to-hip/Dialect/Tensors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace onnx_to_hip {

#define GEN_PASS_DEF_PLANMEMORY
#include "onnx-to-hip/Passes.h.inc"

namespace {

LogicalResult checkForm(func::FuncOp function) {
  if (!function.getBody().hasOneBlock() || !isa<func::ReturnOp>(function.front().back()))
    return emitError(function.getLoc(), "expected a function of one block that ends in a return");
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(), function.getResultTypes()))
    if (!isa<MemRefType>(type) || runtimeType(getElementTypeOrSelf(type)) == RT_TYPE_NONE ||
        !staticBytes(cast<ShapedType>(type)))
      return emitError(function.getLoc()) << "a model cannot take or return " << type;
  return success();
}

void bindInputs(func::FuncOp function) {
  auto builder = OpBuilder::atBlockBegin(&function.front());
  for (BlockArgument argument : function.getArguments()) {
    unsigned index = argument.getArgNumber();
    SmallVector<Type> sizes(shapedType(argument).getNumDynamicDims(), builder.getIndexType());
    auto input =
        hip::InputOp::create(builder, argument.getLoc(), argument.getType(), sizes, index,
                             portName(function.getArgAttr(index, kTensorNameAttr), "input", index));
    for (StringRef name : {hip::kRoleAttr, hip::kWindowAttr})
      if (Attribute value = function.getArgAttr(index, name)) input->setAttr(name, value);
    argument.replaceAllUsesWith(input.getMemref());
  }
}

void copyToOutput(OpBuilder &builder, Value source, unsigned index, StringRef name) {
  Location loc = source.getLoc();
  ShapedType type = shapedType(source);
  SmallVector<Value> sizes;
  Value bytes = arith::ConstantIndexOp::create(builder, loc, staticBytes(type).value_or(0));
  for (int64_t axis = 0; axis < type.getRank(); ++axis) {
    if (!type.isDynamicDim(axis)) continue;
    sizes.push_back(memref::DimOp::create(builder, loc, source, axis));
    bytes = arith::MulIOp::create(builder, loc, bytes, sizes.back());
  }
  Value output = hip::OutputOp::create(builder, loc, type, index, name, sizes);
  hip::CopyOp::create(builder, loc, source, output, bytes);
}

void bindOutputs(func::FuncOp function) {
  Operation *terminator = function.front().getTerminator();
  IRRewriter rewriter(function.getContext());
  for (OpOperand &result : terminator->getOpOperands()) {
    unsigned index = result.getOperandNumber();
    std::string name = portName(function.getResultAttr(index, kTensorNameAttr), "output", index);
    if (auto alloc = result.get().getDefiningOp<memref::AllocOp>()) {
      rewriter.setInsertionPoint(alloc);
      rewriter.replaceOpWithNewOp<hip::OutputOp>(alloc, alloc.getType(), index, name,
                                                 alloc.getDynamicSizes());
    } else {
      rewriter.setInsertionPoint(terminator);
      copyToOutput(rewriter, result.get(), index, name);
    }
  }
  terminator->setOperands({});
}

Operation *lastUser(memref::AllocOp alloc, const BufferViewFlowAnalysis &aliases) {
  Operation *last = alloc;
  for (Value alias : aliases.resolve(alloc))
    for (Operation *user : alias.getUsers()) {
      Operation *inBlock = alloc->getBlock()->findAncestorOpInBlock(*user);
      if (last->isBeforeInBlock(inBlock)) last = inBlock;
    }
  return last;
}

void assignSlots(func::FuncOp function) {
  struct Slot {
    Type type;
    Operation *lastUser;
  };
  BufferViewFlowAnalysis aliases(function);
  SmallVector<Slot> slots;
  SmallVector<std::pair<memref::AllocOp, int64_t>> plan;
  for (auto alloc : function.getOps<memref::AllocOp>()) {
    auto isFree = [&](const Slot &slot) { return slot.lastUser->isBeforeInBlock(alloc); };
    // A slot is as large as its largest tensor, so like tensors should share.
    auto *slot = llvm::find_if(
        slots, [&](const Slot &slot) { return slot.type == alloc.getType() && isFree(slot); });
    if (slot == slots.end()) slot = llvm::find_if(slots, isFree);
    if (slot == slots.end()) slot = &slots.emplace_back();
    *slot = {alloc.getType(), lastUser(alloc, aliases)};
    plan.emplace_back(alloc, slot - slots.begin());
  }

  IRRewriter rewriter(function.getContext());
  for (auto [alloc, slot] : plan) {
    rewriter.setInsertionPoint(alloc);
    rewriter.replaceOpWithNewOp<hip::BufferOp>(alloc, alloc.getType(), slot,
                                               alloc.getDynamicSizes());
  }
}

/// Afterwards no size is read from a memref, which can then be a bare pointer.
void resolveDimensions(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  for (auto dim : llvm::make_early_inc_range(function.getOps<memref::DimOp>())) {
    ShapedType type = shapedType(dim.getSource());
    int64_t axis = dim.getConstantIndex().value_or(-1);
    if (!type.hasRank() || axis < 0 || axis >= type.getRank()) continue;
    rewriter.setInsertionPoint(dim);
    if (!type.isDynamicDim(axis)) {
      rewriter.replaceOpWithNewOp<arith::ConstantIndexOp>(dim, type.getDimSize(axis));
      continue;
    }
    TypeSwitch<Operation *>(dim.getSource().getDefiningOp())
        .Case<hip::InputOp, hip::OutputOp, hip::BufferOp, hip::ViewOp, hip::ShortcutOp>(
            [&](auto source) {
              rewriter.replaceOp(dim, source.getSizes()[type.getDynamicDimIndex(axis)]);
            });
  }
}

struct PlanMemory final : impl::PlanMemoryBase<PlanMemory> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (failed(checkForm(function))) return signalPassFailure();
    if (function.getNumArguments() == 0 && function.getNumResults() == 0) return;

    bindInputs(function);
    bindOutputs(function);
    assignSlots(function);
    resolveDimensions(function);
    IRRewriter rewriter(&getContext());
    (void)runRegionDCE(rewriter, function.getBody());

    function.front().eraseArguments(0, function.getNumArguments());
    function.removeArgAttrsAttr();
    function.removeResAttrsAttr();
    function.setFunctionType(FunctionType::get(&getContext(), {}, {}));
  }
};

} // namespace
} // namespace onnx_to_hip
