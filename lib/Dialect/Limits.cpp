#include "onnx-to-hip/Dialect/Limits.h"

#include "onnx-to-hip/Dialect/Hip/HipOps.h"
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"
#include "onnx-to-hip/Dialect/Tensors.h"

#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;

namespace onnx_to_hip {
namespace {

/// A decoder's step repeats its model, and so has the same allowance once more.
int64_t countCopies(ModuleOp module) {
  return 1 +
         llvm::any_of(module.getOps(), [](Operation &op) { return op.hasAttr(hip::kStepAttr); });
}

LogicalResult checkCounts(ModuleOp module) {
  int64_t nodes = 0, constants = 0, inputs = 0, outputs = 0, ops = 0;
  module.walk([&](Operation *op) {
    ++ops;
    nodes += isa<onnx::Operator, DestinationStyleOpInterface>(op);
    constants += isa<onnx::ConstantOp, hip::ConstantOp>(op);
    auto function = dyn_cast<FunctionOpInterface>(op);
    inputs += function ? function.getNumArguments() : isa<hip::InputOp>(op);
    outputs += function ? function.getNumResults() : isa<hip::OutputOp>(op);
  });
  for (int64_t *count : {&nodes, &constants, &inputs, &outputs, &ops})
    *count /= countCopies(module);
  Location loc = module.getLoc();
  return failure(failed(checkAtMost(loc, "the number of nodes", nodes, kMaxNodes)) ||
                 failed(checkAtMost(loc, "the number of constants", constants, kMaxConstants)) ||
                 failed(checkAtMost(loc, "the number of inputs", inputs, kMaxPorts)) ||
                 failed(checkAtMost(loc, "the number of outputs", outputs, kMaxPorts)) ||
                 failed(checkAtMost(loc, "the number of MLIR ops", ops, kMaxOps)));
}

LogicalResult checkSplats(ModuleOp module) {
  int64_t bytes = 0, copies = countCopies(module);
  WalkResult walk = module.walk([&](Operation *op) -> WalkResult {
    auto splat = op->getAttrOfType<SplatElementsAttr>("value");
    if (!splat || !isa<onnx::ConstantOp, hip::ConstantOp>(op)) return success();
    bytes += staticBytes(splat.getType()).value_or(0);
    return checkAtMost(op->getLoc(), "the size in bytes of the splat constants so far",
                       bytes / copies, kMaxSplatBytes);
  });
  return failure(walk.wasInterrupted());
}

LogicalResult checkViews(ModuleOp module) {
  DenseMap<Value, Value> owners;
  DenseMap<Value, int64_t> counts;
  WalkResult walk = module.walk([&](hip::ViewOp view) -> WalkResult {
    Value owner = owners.lookup_or(view.getSource(), view.getSource());
    owners[view] = owner;
    return checkAtMost(view.getLoc(), "the number of reshaped views of one tensor", ++counts[owner],
                       kMaxViews);
  });
  return failure(walk.wasInterrupted());
}

/// Of a type or an attribute, with every alias written out.
struct Extent {
  int64_t depth = 0;
  uint64_t parts = 1;
};

template <typename Element>
Extent extentOf(Element element,
                DenseMap<const void *, Extent> &known) { // NOLINT(misc-no-recursion)
  if (known.contains(element.getAsOpaquePointer())) return known.at(element.getAsOpaquePointer());
  Extent extent;
  auto add = [&](auto part) {
    Extent inner = extentOf(part, known);
    extent = {std::max(extent.depth, inner.depth + 1),
              llvm::SaturatingAdd(extent.parts, inner.parts)};
  };
  element.walkImmediateSubElements([&](Attribute part) { add(part); },
                                   [&](Type part) { add(part); });
  return known[element.getAsOpaquePointer()] = extent;
}

} // namespace

LogicalResult checkNesting(Operation *root, size_t textBytes) {
  constexpr uint64_t kMostGrowth = 1 << 20;
  DenseMap<const void *, Extent> known;
  WalkResult walk = root->walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    Builder builder(op->getContext());
    Type types = builder.getFunctionType(op->getOperandTypes(), op->getResultTypes());
    Extent extent = extentOf<Attribute>(
        builder.getArrayAttr(
            {op->getAttrDictionary(), LocationAttr(op->getLoc()), TypeAttr::get(types)}),
        known);
    for (Operation *outer = op; outer != root; outer = outer->getParentOp()) ++extent.depth;
    Location loc = builder.getUnknownLoc();
    if (extent.parts > textBytes + kMostGrowth)
      return emitError(loc, "aliases expand to over " + Twine(textBytes + kMostGrowth) +
                                " parts; expected at most that many");
    return checkAtMost(loc, "the number of nested levels", extent.depth, kMaxNesting);
  });
  return failure(walk.wasInterrupted());
}

LogicalResult checkAtMost(Location loc, const Twine &what, int64_t found, int64_t most) {
  if (found <= most) return success();
  return emitError(loc, what + " is " + Twine(found) + "; expected at most " + Twine(most));
}

LogicalResult checkLimits(ModuleOp module) {
  return failure(failed(checkCounts(module)) || failed(checkSplats(module)) ||
                 failed(checkViews(module)));
}

} // namespace onnx_to_hip
