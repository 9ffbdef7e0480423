// The operators that read shapes, or change them and leave the elements in order.
#include "BlockLowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

Results view(Inference &check, const Operand &data, SizeList shape) {
  return only({data.element(), std::move(shape), check.sizes.contents(data.value)});
}

SizeList factorsThatAreKnown(ArrayRef<Size> factors, bool known) {
  return llvm::filter_to_vector<4>(factors,
                                   [&](Size size) { return size.known.has_value() == known; });
}

/// Whether `given` only takes a share of the static factors of `had`, as it mostly does. The run
/// then has nothing to divide, and no product can grow.
bool dividesStatics(Sizes &sizes, ArrayRef<Size> had, ArrayRef<Size> given) {
  int64_t step = sizes.product(given).known.value_or(0);
  return step > 0 && sizes.product(factorsThatAreKnown(had, true)).known.value_or(0) % step == 0;
}

/// A product that wrapped around could match the number of elements. As in a static shape, an empty
/// axis does not excuse the others.
void requireProductToFit(Sizes &sizes, ArrayRef<Size> factors) {
  Size product = 1;
  for (Size size : factors) {
    Size factor = sizes.replace(size, 0, 1);
    if (!(product.known && factor.known) && !product.isSurely(1) && !factor.isSurely(1))
      sizes.requireFitAtRunTime("the product of shape", Step::Mul, product, factor, 64);
    product = sizes.compute(Step::Mul, product, factor);
  }
}

/// The size that -1 stands for, where the factors `had` are regrouped into `given` and it.
Size remainingSize(Inference &check, const Operand &data, ArrayRef<Size> had,
                   ArrayRef<Size> given) {
  Sizes &sizes = check.sizes;
  Size step = sizes.product(given);
  if (step.isSurely(0)) {
    check.report("shape has both -1 and a size of 0", "one of them");
    return {};
  }
  if (dividesStatics(sizes, had, given)) {
    Size share = sizes.compute(Step::Div, sizes.product(factorsThatAreKnown(had, true)), step);
    return sizes.compute(Step::Mul, sizes.product(factorsThatAreKnown(had, false)), share);
  }

  Size total = sizes.product(had);
  Size quotient = sizes.compute(Step::Div, total, sizes.compute(Step::Max, step, 1));
  check.equal("the number of elements of " + describe(data) + " that shape leaves over",
              sizes.compute(Step::Sub, total, sizes.compute(Step::Mul, quotient, step)), 0);
  return quotient;
}

} // namespace

Results ShapeOp::infer(Inference &check) {
  Operand data = check.required("data", getData(), kTensorTypes);
  if (check.failed()) return failure();
  int64_t rank = data.rank();
  auto clamp = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  SizeList contents;
  for (int64_t axis = clamp(getStart()); axis < clamp(getEnd().value_or(rank)); ++axis)
    contents.push_back(check.sizes.dimension(data.value, axis));
  return only(
      {Builder(getContext()).getI64Type(), {static_cast<int64_t>(contents.size())}, contents});
}

Results IdentityOp::infer(Inference &check) {
  Operand input = check.required("input", getInput(), kTensorTypes);
  if (check.failed()) return failure();
  return view(check, input, check.sizes.shape(input.value));
}

Results ReshapeOp::infer(Inference &check) {
  Operand data = check.required("data", getData(), kTensorTypes), target{"shape", getShape()};
  check.oneOf("allowzero", getAllowzero(), {0, 1});
  check.rank(target, 1, 1);
  SizeList shape = check.hostContents(target);
  if (check.failed()) return failure();

  // An axis that is copied drops out of both lists, so that the others can be static.
  SizeList before = check.sizes.shape(data.value), had, given;
  SmallVector<bool> isCopied(before.size());
  Size *remaining = nullptr;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    if (size.isSurely(-1) && !remaining) {
      remaining = &size;
      continue;
    }
    bool canCopy = !getAllowzero() && axis < before.size();
    if (size.known && *size.known < (canCopy || getAllowzero() ? 0 : 1))
      return check.refuse("element " + Twine(axis) + " of shape is " + Twine(*size.known),
                          "a size, a 0 that copies an axis of data, or the only -1");
    bool copies = canCopy && (size.isSurely(0) || (!size.known && size.isSurely(before[axis])));
    if (canCopy) size = check.sizes.replace(size, 0, before[axis]);
    if (copies)
      isCopied[axis] = true;
    else
      given.push_back(size);
  }
  for (auto [size, copied] : llvm::zip(before, isCopied))
    if (!copied) had.push_back(size);
  if (!staticProduct(llvm::map_to_vector(given, [](Size s) { return s.known.value_or(1); })))
    return check.refuse("the product of shape overflows", "a smaller shape");
  if (!dividesStatics(check.sizes, had, given) || check.sizes.product(had).isSurely(0)) {
    // What -1 stands for cannot pass the number of elements.
    if (remaining) *remaining = 1;
    requireProductToFit(check.sizes, shape);
  }

  if (remaining) {
    *remaining = remainingSize(check, data, had, given);
  } else {
    Size found = check.sizes.product(had), expected = check.sizes.product(given);
    check.equal("the number of elements of " + describe(data) +
                    (had.size() < before.size() ? " in the axes that change" : ""),
                found, expected);
  }
  return view(check, data, shape);
}

Results SqueezeOp::infer(Inference &check) {
  Operand data = check.required("data", getData(), kTensorTypes);
  if (check.failed()) return failure();
  SmallVector<bool> named = check.axes({"axes", getAxes()}, data.rank());
  // As in ONNX Runtime, an empty list is the same as none.
  bool namesAny = llvm::is_contained(named, true);
  if (!namesAny) check.staticShape(data);
  SizeList shape;
  for (int64_t axis = 0; axis < data.rank(); ++axis) {
    if (namesAny ? named[axis] : data.shape()[axis] == 1)
      check.dimension(data, axis, 1);
    else
      shape.push_back(check.sizes.dimension(data.value, axis));
  }
  return view(check, data, shape);
}

Results UnsqueezeOp::infer(Inference &check) {
  Operand data = check.required("data", getData(), kTensorTypes), axes{"axes", getAxes()};
  auto added = static_cast<int64_t>(check.hostContents(axes).size());
  if (check.failed()) return failure();
  SizeList shape = check.sizes.shape(data.value);
  for (auto [axis, isNew] : llvm::enumerate(check.axes(axes, data.rank() + added)))
    if (isNew && !check.failed()) shape.insert(shape.begin() + axis, 1);
  return view(check, data, shape);
}

OpFoldResult IdentityOp::fold(FoldAdaptor) { return getInput(); }

/// Two negative sizes would pass the check of their product.
void ReshapeOp::lower(BlockLowering &block) {
  SizeList shape = block.contents(getShape()).value_or(SizeList());
  for (auto [axis, size] : llvm::enumerate(shape))
    if (!size.known && !size.value.getDefiningOp<tensor::DimOp>())
      static_cast<Sizes &>(block).requireAtRunTime(
          "a computed size cannot be negative, but element " + Twine(axis) + " of shape", size,
          Size(block.create<arith::MaxSIOp>(size.value, block.index(0))));
  block.view(getReshaped(), getData());
}

void IdentityOp::lower(BlockLowering &block) { block.view(getOutput(), getInput()); }
void SqueezeOp::lower(BlockLowering &block) { block.view(getSqueezed(), getData()); }
void UnsqueezeOp::lower(BlockLowering &block) { block.view(getExpanded(), getData()); }

// It never runs on the device.
void ShapeOp::lower(BlockLowering &) {}

} // namespace onnx_to_hip::onnx
