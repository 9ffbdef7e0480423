// The steps of which an operator's lowering is made, where one call is not enough.
#include "BlockLowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace onnx_to_hip {

using onnx::Size;
using onnx::SizeList;

namespace {

/// The fast kernels load this many bytes at once.
constexpr int64_t kAlignment = 16;

RankedTensorType tensorType(Type element, ArrayRef<Size> shape) {
  return RankedTensorType::get(
      llvm::map_to_vector(shape,
                          [](Size size) { return size.known.value_or(ShapedType::kDynamic); }),
      element);
}

SizeList unknownAmong(ArrayRef<Size> shape) {
  return llvm::filter_to_vector<4>(shape, [](Size size) { return !size.known; });
}

/// Planning memory follows each buffer through its aliases, in quadratic time if those form a
/// chain.
bool endsLongChainOfAliases(Value tensor) {
  constexpr int kLongestChain = 16;
  for (int length = 0; length < kLongestChain; ++length) {
    if (auto view = tensor.getDefiningOp<hip::ViewOp>())
      tensor = view.getSource();
    else if (auto shortcut = tensor.getDefiningOp<hip::ShortcutOp>())
      tensor = shortcut.getSource();
    else
      return false;
  }
  return true;
}

} // namespace

Value BlockLowering::empty(Type element, ArrayRef<Size> shape) {
  Value tensor = create<tensor::EmptyOp>(tensorType(element, shape), indices(unknownAmong(shape)));
  remember(tensor, {element, SizeList(shape)});
  return tensor;
}

Value BlockLowering::constant(ElementsAttr value) {
  NamedAttribute attributes[] = {{"tensor_name", builder.getStringAttr(nodeName(node))},
                                 {"value", value}};
  return create<hip::ConstantOp>(value.getType(), ValueRange(), attributes);
}

Value BlockLowering::scalar(Type element, double value) {
  Attribute number = isa<FloatType>(element)
                         ? Attribute(builder.getFloatAttr(element, value))
                         : builder.getIntegerAttr(element, static_cast<int64_t>(value));
  return constant(DenseElementsAttr::get(RankedTensorType::get({}, element), number));
}

Value BlockLowering::reshape(Value tensor, ArrayRef<Size> shape) {
  Type element = shapedType(tensor).getElementType();
  Value source = onDevice(tensor);
  Value result =
      create<hip::ViewOp>(tensorType(element, shape), source, indices(unknownAmong(shape)));
  remember(result, {element, SizeList(shape)});
  return result;
}

Value BlockLowering::map(hip::MapFunction function, ArrayRef<Value> inputs, Value output) {
  if (!output) output = empty(shapedType(inputs.front()).getElementType(), shape(inputs.front()));
  SmallVector<Value> sizes;
  for (Value tensor : inputs) sizes.append(dynamicSizes(tensor));
  sizes.append(dynamicSizes(output));
  return call<hip::MapOp>({{"function", hip::MapFunctionAttr::get(builder.getContext(), function)},
                           {"sizes", sizes},
                           {"inputs", SmallVector<Value>(inputs)},
                           {"output", output}})
      ->getResult(0);
}

Value BlockLowering::cast(Value tensor, Type element) {
  if (shapedType(tensor).getElementType() == element) return tensor;
  return map(hip::MapFunction::Cast, tensor, empty(element, shape(tensor)));
}

Value BlockLowering::alongAxis(hip::AxisFunction function, std::array<Value, 3> sizes, Value input,
                               Value output, ArrayRef<Argument> more) {
  SmallVector<Argument> arguments(more);
  arguments.append({{"function", hip::AxisFunctionAttr::get(builder.getContext(), function)},
                    {"outer", sizes[0]},
                    {"length", sizes[1]},
                    {"inner", sizes[2]},
                    {"input", input},
                    {"output", output}});
  return call<hip::AxisOp>(arguments)->getResult(0);
}

SizeList BlockLowering::strides(Value tensor) {
  SizeList sizes = shape(tensor), result;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    result.push_back(product(ArrayRef(sizes).drop_front(axis + 1)));
  return result;
}

Value BlockLowering::strided(Value tensor, ArrayRef<Size> shape, ArrayRef<Size> strides,
                             Size offset) {
  Location loc = node->getLoc();
  Type element = shapedType(tensor).getElementType();
  auto holds = [&](arith::CmpIPredicate predicate, Value left, Size right) {
    return builder.createOrFold<arith::CmpIOp>(loc, predicate, left, index(right));
  };
  Value firstByte =
      index(compute(Step::Mul, offset, llvm::divideCeil(element.getIntOrFloatBitWidth(), 8)));
  Value isInOrder =
      holds(arith::CmpIPredicate::eq,
            builder.createOrFold<arith::AndIOp>(loc, firstByte, index(kAlignment - 1)), 0);
  for (auto [axis, size, stride] : llvm::enumerate(shape, strides)) {
    Value isDense =
        holds(arith::CmpIPredicate::eq, index(stride), product(shape.drop_front(axis + 1)));
    Value fits = builder.createOrFold<arith::OrIOp>(
        loc, isDense, holds(arith::CmpIPredicate::sle, index(size), 1));
    isInOrder = builder.createOrFold<arith::AndIOp>(loc, isInOrder, fits);
  }
  bool mayBeInOrder =
      getConstantIntValue(isInOrder) != 0 && !endsLongChainOfAliases(onDevice(tensor));
  Value copy = call<hip::StridedOp>(
                   {{"shape", indices(shape)},
                    {"strides", indices(strides)},
                    {"offset", index(offset)},
                    {"input_count", count(this->shape(tensor))},
                    {"is_skipped",
                     mayBeInOrder ? create<arith::IndexCastUIOp>(builder.getIndexType(), isInOrder)
                                  : Value()},
                    {"input", tensor},
                    {"output", empty(element, shape)}})
                   ->getResult(0);
  if (!mayBeInOrder) return copy;
  Value result = create<hip::ShortcutOp>(copy.getType(), isInOrder, onDevice(tensor), firstByte,
                                         copy, dynamicSizes(copy));
  remember(result, {element, SizeList(shape)});
  return result;
}

Value BlockLowering::transpose(Value tensor, ArrayRef<int64_t> permutation) {
  auto permuted = [&](const SizeList &sizes) {
    return llvm::map_to_vector<4>(permutation, [&](int64_t axis) { return sizes[axis]; });
  };
  return strided(tensor, permuted(shape(tensor)), permuted(strides(tensor)));
}

Value BlockLowering::expand(Value tensor, ArrayRef<Size> shape) {
  SizeList own = this->shape(tensor), steps = strides(tensor);
  if (llvm::equal(own, shape, [](Size a, Size b) { return a.isSurely(b); })) return tensor;
  // An axis of 1 repeats.
  for (auto [step, size] : llvm::zip(steps, own))
    step = compute(Step::Mul, step, compute(Step::Min, compute(Step::Sub, size, 1), 1));
  steps.insert(steps.begin(), shape.size() - own.size(), 0);
  return strided(tensor, shape, steps);
}

void BlockLowering::view(Value result, Value source) {
  Value tensor = onDevice(source);
  auto isSame = [](Size a, Size b) { return a.isSurely(b); };
  if (tensor.getType() != result.getType() || !llvm::equal(shape(source), shape(result), isSame))
    tensor = create<hip::ViewOp>(result.getType(), tensor, dynamicSizes(result));
  deviceTensors[result] = tensor;
}

} // namespace onnx_to_hip
