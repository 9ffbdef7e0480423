// The operators that only pick elements, read shapes or change them.
#include "BlockLowering.h"

#include "onnx-to-hip/model.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

Results view(Inference &check, const Operand &data, SizeList shape) {
  return only({data.element(), std::move(shape), check.sizes.contents(data.value)});
}

/// The shape of a table with one of its axes replaced by those of the indices.
SizeList gatheredShape(Inference &check, SizeList shape, int64_t axis, const Operand &indices) {
  if (std::optional<int64_t> length = shape[axis].known)
    for (Size index : check.sizes.contents(indices.value).value_or(SizeList()))
      if (index.known)
        check.inRange("an element of " + describe(indices), *index.known, -*length, *length - 1);
  SizeList inserted = check.sizes.shape(indices.value);
  shape.insert(shape.erase(shape.begin() + axis), inserted.begin(), inserted.end());
  return shape;
}

std::optional<SizeList> gatherOnHost(Sizes &sizes, Value data, Value indices) {
  std::optional<SizeList> table = sizes.contents(data), picked = sizes.contents(indices);
  if (!table || !picked) return std::nullopt;
  for (Size &index : *picked) {
    if (!index.known) return std::nullopt;
    index = (*table)[*index.known < 0 ? *index.known + table->size() : *index.known];
  }
  return picked;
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
  Size quotient = sizes.compute(Step::Div, total, sizes.replace(step, 0, 1));
  check.equal("the number of elements of " + describe(data) + " that shape leaves over",
              sizes.compute(Step::Sub, total, sizes.compute(Step::Mul, quotient, step)), 0);
  return quotient;
}

template <typename Op>
SmallVector<Argument> gatherArguments(BlockLowering &block, Op op, ArrayRef<Size> table,
                                      int64_t axis) {
  auto [outer, length, inner] = block.split(table, axis);
  return {{"outer", outer},          {"length", length},
          {"inner", inner},          {"index_count", block.count(block.shape(op.getIndices()))},
          {"table", op.getData()},   {"indices", op.getIndices()},
          {"output", op.getOutput()}};
}

Shape permutation(TransposeOp op) {
  if (op.getPermAttr()) return Shape(op.getPermAttr().asArrayRef());
  return llvm::to_vector<4>(llvm::reverse(llvm::seq(shapedType(op.getData()).getRank())));
}

} // namespace

Results TransposeOp::infer(Inference &check) {
  Operand data = check.required("data", getData(), kTensorTypes);
  if (check.failed()) return failure();
  Shape perm = permutation(*this);
  if (static_cast<int64_t>(perm.size()) != data.rank() || !isPermutationVector(perm))
    return check.refuse("perm is " + shapeText(perm), "each axis of " + describe(data) + " once");
  SizeList shape = check.sizes.shape(data.value);
  return only(
      {data.element(), llvm::map_to_vector<4>(perm, [&](int64_t axis) { return shape[axis]; })});
}

void TransposeOp::lower(BlockLowering &block) {
  auto index = [&](Size size) { return block.index(size); };
  block.call<hip::TransposeOp>(
      {{"shape", SmallVector<Value>(llvm::map_range(block.shape(getData()), index))},
       {"perm", SmallVector<Value>(llvm::map_range(permutation(*this), index))},
       {"input", getData()},
       {"output", getTransposed()}});
}

Results GatherOp::infer(Inference &check) {
  Operand data = check.required("data", getData(), kNumberTypes);
  Operand indices = check.required("indices", getIndices(), kIndexTypes);
  int64_t axis = check.failed() ? 0 : check.axis("axis", getAxis(), data.rank());
  if (check.failed()) return failure();
  SizeList shape = gatheredShape(check, check.sizes.shape(data.value), axis, indices);
  if (check.failed()) return failure();
  return only({data.element(), shape, gatherOnHost(check.sizes, data.value, indices.value)});
}

int64_t GatherBlockQuantizedOp::getCodesPerElement() {
  return shapedType(getData()).getElementTypeBitWidth() / getBits();
}

Results GatherBlockQuantizedOp::infer(Inference &check) {
  Operand data{"data", getData()};
  check.present(data);
  check.rank(data, 2, RT_MAX_RANK);
  check.staticShape(data);
  Operand indices = check.required("indices", getIndices(), kIndexTypes);
  Operand scales = check.required("scales", getScales(), kFloatTypes);
  Operand zeroPoints = check.optionalLike("zero_points", getZeroPoints(), data);
  check.blockSize("block_size", getBlockSize());
  if (check.failed()) return failure();
  if (isNibble(data.element()))
    check.oneOf("bits", getBits(), {4});
  else if (data.element().isUnsignedInteger(8))
    check.oneOf("bits", getBits(), {2, 4, 8});
  else
    check.report("data has type " + typeName(data.element()), "uint8, int4 or uint4");
  int64_t last = data.rank() - 1, axis = check.axis("gather_axis", getGatherAxis(), data.rank());
  check.oneOf("quantize_axis", getQuantizeAxis(), {-1, last});
  if (axis == last) check.report("gather_axis is quantize_axis", "an axis before it");
  check.inRange("the last dimension of data", data.shape().back(), 1, INT32_MAX);
  if (check.failed()) return failure();

  int64_t width = data.shape().back() * getCodesPerElement();
  Shape perBlock(data.shape());
  perBlock.back() = llvm::divideCeilSigned(width, getBlockSize());
  check.shape(scales, {perBlock});
  perBlock.back() = llvm::divideCeilSigned(perBlock.back(), getCodesPerElement());
  check.shape(zeroPoints, {perBlock});
  SizeList table = check.sizes.shape(data.value);
  table.back() = width;
  return only({scales.element(), gatheredShape(check, table, axis, indices)});
}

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

Results ConcatOp::infer(Inference &check) {
  if (getInputs().empty()) return check.refuse("there are no inputs", "at least one");
  Operand first{"input 0", getInputs().front()};
  SizeList contents;
  for (auto [position, value] : llvm::enumerate(getInputs())) {
    Operand input = check.optionalLike("input " + std::to_string(position), value, first);
    if (!fitsOnHost(value.getType()))
      check.report(describe(input) + " is not a short vector of integers",
                   "a part of a shape, as no other Concat is supported");
    check.rank(input, 1, 1);
    contents.append(check.hostContents(input));
  }
  auto length = static_cast<int64_t>(contents.size());
  check.axis("axis", getAxis(), 1);
  check.inRange("the result's length", length, 0, RT_MAX_RANK);
  return only({first.element(), {length}, contents});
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

void GatherOp::lower(BlockLowering &block) {
  block.call<hip::GatherOp>(gatherArguments(block, *this, block.shape(getData()), getAxis()));
}

void GatherBlockQuantizedOp::lower(BlockLowering &block) {
  ShapedType data = shapedType(getData());
  int64_t perElement = getCodesPerElement(), width = data.getShape().back() * perElement;
  int64_t blocks = shapedType(getScales()).getShape().back();
  SizeList shape = block.shape(getData());
  shape.back() = width;
  SmallVector<Argument> arguments = gatherArguments(block, *this, shape, getGatherAxis());
  arguments.append(
      {{"scales", getScales()},
       {"zero_points", getZeroPoints()},
       {"bits", getBits()},
       {"is_signed", !data.getElementType().isUnsignedInteger()},
       {"default_zero_point", isNibble(data.getElementType()) ? 0 : int64_t{1} << (getBits() - 1)},
       {"row_width", width},
       {"block_size", getBlockSize()},
       {"zp_pitch", llvm::divideCeilSigned(blocks, perElement) * perElement}});
  block.call<hip::GatherOp>(arguments);
}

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

// These never run on the device.
void ConcatOp::lower(BlockLowering &) {}
void ShapeOp::lower(BlockLowering &) {}

} // namespace onnx_to_hip::onnx
