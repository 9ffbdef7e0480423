// Elementwise functions, sums and products of unquantized tensors.
#include "BlockLowering.h"

#include "tables/calls.h"

#include "mlir/IR/Builders.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

/// As in NumPy. Dynamic sizes that do not fit are left to rt_op_map.
SizeList broadcast(Inference &check, ArrayRef<Operand> operands) {
  SizeList shape;
  for (const Operand &operand : operands) {
    SizeList own = check.sizes.shape(operand.value);
    if (own.size() > shape.size()) shape.insert(shape.begin(), own.size() - shape.size(), 1);
    for (auto [size, other] : llvm::zip(llvm::reverse(shape), llvm::reverse(own))) {
      if (!other.known) {
        size = check.sizes.replace(size, 1, other);
      } else if (!other.isSurely(1)) {
        if (size.known && !size.isSurely(1) && !size.isSurely(other))
          check.report(operand.name + " has shape " + shapeText(operand.shape()),
                       "one that broadcasts with a size of " + Twine(*size.known) +
                           " in place of " + Twine(*other.known));
        size = other;
      }
    }
  }
  return shape;
}

/// These numbers are sizes as a rule, and one that wrapped around could pass for a valid size.
void checkOverflow(Inference &check, Step step, Size left, Size right, Type element) {
  unsigned bits = element.getIntOrFloatBitWidth();
  if (!left.known || !right.known)
    return check.sizes.requireFitAtRunTime("the result", step, left, right, bits);
  int64_t a = *left.known, b = *right.known;
  std::optional<int64_t> exact = llvm::checkedMul(a, b);
  if (step != Step::Mul)
    exact = step == Step::Add ? llvm::checkedAdd(a, b) : llvm::checkedSub(a, b);
  if (!exact || !llvm::isIntN(bits, *exact))
    check.report("the result for " + Twine(a) + " and " + Twine(b) + " overflows",
                 "one that fits " + typeName(element));
}

/// A known number wraps around, as on the device. A dynamic one is a size, so it must fit.
std::optional<SizeList> castOnHost(Sizes &sizes, const Operand &input, Type target) {
  if (!target.isInteger()) return std::nullopt;
  std::optional<SizeList> contents = sizes.contents(input.value);
  unsigned bits = target.getIntOrFloatBitWidth();
  if (contents && bits < input.element().getIntOrFloatBitWidth())
    for (Size size : *contents)
      if (!size.known) sizes.requireFitAtRunTime("the result", Step::Add, size, 0, bits);
  return contents;
}

/// A row of elementwise.def. Shapes take a few of them, which the host then computes.
Results inferElementwise(Inference &check, rt_map_function function, ArrayRef<Value> inputs) {
  const rt_map_traits &traits = rt_map_functions[function];
  Operand a = check.required(traits.inputs == 1 ? "X" : "A", inputs.front(),
                             traits.only_floats ? ArrayRef<rt_type>(kFloatTypes) : kNumberTypes);
  Operand b = check.requiredLike("B", inputs.back(), a);
  if (check.failed()) return failure();
  Result result{a.element(), broadcast(check, {a, b})};
  if (!llvm::is_contained({RT_MAP_Add, RT_MAP_Sub, RT_MAP_Mul}, function)) return only(result);
  Step step = function == RT_MAP_Add ? Step::Add : function == RT_MAP_Sub ? Step::Sub : Step::Mul;
  std::optional<SizeList> as = check.sizes.contents(a.value), bs = check.sizes.contents(b.value);
  if (check.failed() || !as || !bs) return only(result);

  result.contents.emplace();
  for (size_t i = 0; i < (as->size() == 1 ? bs : as)->size(); ++i) {
    Size x = (*as)[i % as->size()], y = (*bs)[i % bs->size()];
    checkOverflow(check, step, x, y, a.element());
    result.contents->push_back(check.sizes.compute(step, x, y));
  }
  return only(result);
}

void lowerElementwise(BlockLowering &block, hip::MapFunction function, Operation *node) {
  SmallVector<Value> inputs = node->getOperands(), sizes;
  for (Value tensor : inputs) sizes.append(block.dynamicSizes(tensor));
  sizes.append(block.dynamicSizes(node->getResult(0)));
  block.call<hip::MapOp>({{"function", hip::MapFunctionAttr::get(node->getContext(), function)},
                          {"sizes", sizes},
                          {"inputs", inputs},
                          {"output", node->getResult(0)}});
}

Value alongAxis(BlockLowering &block, hip::AxisFunction function, std::array<Value, 3> sizes,
                Value input, Value output) {
  return block
      .call<hip::AxisOp>({{"function", hip::AxisFunctionAttr::get(input.getContext(), function)},
                          {"outer", sizes[0]},
                          {"length", sizes[1]},
                          {"inner", sizes[2]},
                          {"input", input},
                          {"output", output}})
      ->getResult(0);
}

} // namespace

#define INPUTS_1 {getX()}
#define INPUTS_2 {getA(), getB()}
#define OWN_SCHEMA(Name, ...)                                                                      \
  void Name##Op::lower(BlockLowering &block) {                                                     \
    lowerElementwise(block, hip::MapFunction::Name, *this);                                        \
  }
#define ELEMENTWISE(Name, name, inputs, ...)                                                       \
  OWN_SCHEMA(Name, )                                                                               \
  Results Name##Op::infer(Inference &check) {                                                      \
    return inferElementwise(check, RT_MAP_##Name, INPUTS_##inputs);                                \
  }
#include "tables/elementwise.def"

Results GatedAddOp::infer(Inference &check) {
  Operand x = check.required("X", getX(), kFloatTypes), y = check.requiredLike("Y", getY(), x);
  Operand gate = check.requiredLike("gate", getGate(), x);
  check.unsupported("gate_weight", getGateWeight());
  if (check.failed()) return failure();
  return only({x.element(), broadcast(check, {x, y, gate})});
}

Results CastOp::infer(Inference &check) {
  Operand input = check.required("input", getInput(), kNumberTypes);
  if (check.failed()) return failure();
  Builder builder(getContext());
  const Type targets[] = {builder.getF32Type(), builder.getI32Type(), builder.getI64Type(),
                          builder.getF16Type(), builder.getBF16Type()};
  // rt_type is numbered as ONNX's types are.
  for (Type target : targets)
    if (runtimeType(target) == getTo())
      return only({target, check.sizes.shape(input.value), castOnHost(check.sizes, input, target)});
  return check.refuse("to is " + Twine(getTo()),
                      "1 (float32), 6 (int32), 7 (int64), 10 (float16) or 16 (bfloat16)");
}

Results MatMulOp::infer(Inference &check) {
  Operand a = check.required("A", getA(), kFloatTypes), b = check.requiredLike("B", getB(), a);
  check.rank(a, 1, RT_MAX_RANK);
  check.rank(b, 1, RT_MAX_RANK);
  if (check.failed()) return failure();
  if (b.rank() > 2 && b.rank() != a.rank())
    return check.refuse("B has shape " + shapeText(b.shape()),
                        "rank 1 or 2, or the batch dimensions of A, " + shapeText(a.shape()));

  SizeList shape = check.sizes.shape(a.value), right = check.sizes.shape(b.value);
  int64_t batchRank = std::max<int64_t>(b.rank() - 2, 0);
  for (int64_t axis = 0; axis < batchRank; ++axis) check.dimension(b, axis, shape[axis]);
  check.dimension(a, a.rank() - 1, right[batchRank]);
  shape.pop_back();
  if (b.rank() > 1) shape.push_back(right.back());
  return only({a.element(), shape});
}

Results SoftmaxOp::infer(Inference &check) {
  Operand input = check.required("input", getInput(), kFloatTypes);
  if (check.failed()) return failure();
  check.axis("axis", getAxis(), input.rank());
  return only({input.element(), check.sizes.shape(input.value)});
}

SmallVector<bool> ReduceSumOp::getSummedAxes(Sizes &sizes) {
  SmallVector<bool> summed =
      Inference(*this, sizes).axes({"axes", getAxes()}, shapedType(getData()).getRank());
  if (!llvm::is_contained(summed, true) && !getNoopWithEmptyAxes()) llvm::fill(summed, true);
  return summed;
}

Results ReduceSumOp::infer(Inference &check) {
  Operand data = check.required("data", getData(), kNumberTypes);
  check.oneOf("keepdims", getKeepdims(), {0, 1});
  check.oneOf("noop_with_empty_axes", getNoopWithEmptyAxes(), {0, 1});
  if (!check.failed()) check.axes({"axes", getAxes()}, data.rank());
  if (check.failed()) return failure();

  SizeList shape;
  for (auto [size, summed] : llvm::zip(check.sizes.shape(data.value), getSummedAxes(check.sizes)))
    if (!summed || getKeepdims()) shape.push_back(summed ? Size(1) : size);
  return only({data.element(), shape});
}

OpFoldResult CastOp::fold(FoldAdaptor) {
  return getInput().getType() == getType() ? getInput() : nullptr;
}

void MatMulOp::lower(BlockLowering &block) {
  SizeList left = block.shape(getA()), right = block.shape(getB());
  size_t batchRank = std::max<size_t>(right.size(), 2) - 2;
  block.call<hip::DenseOp>({{"batch", block.count(ArrayRef(left).take_front(batchRank))},
                            {"rows", block.count(ArrayRef(left).drop_front(batchRank).drop_back())},
                            {"k", block.index(right[batchRank])},
                            {"n", block.count(ArrayRef(right).drop_front(batchRank + 1))},
                            {"left", getA()},
                            {"right", getB()},
                            {"output", getY()}});
}

void SoftmaxOp::lower(BlockLowering &block) {
  alongAxis(block, hip::AxisFunction::Softmax, block.split(block.shape(getInput()), getAxis()),
            getInput(), getOutput());
}

/// One call for each run of adjacent axes. Between several, floats are float32.
void ReduceSumOp::lower(BlockLowering &block) {
  SmallVector<bool> summed = getSummedAxes(block);
  bool *first = llvm::find(summed, true);
  if (first == summed.end()) return block.view(getReduced(), getData());
  SizeList shape = block.shape(getData());
  Value tensor = getData();
  Type element = getType().getElementType();
  bool widens =
      (element.isF16() || element.isBF16()) && !std::is_sorted(first, summed.end(), std::greater());
  if (widens) tensor = block.castFlat(tensor, block.product(shape), block.builder.getF32Type());
  for (bool *run = first; run != summed.end();) {
    bool *end = std::find(run, summed.end(), false), *next = std::find(end, summed.end(), true);
    std::array<Value, 3> sizes = block.split(shape, run - summed.begin(), end - run);
    std::fill_n(&shape[run - summed.begin()], end - run, 1);
    Value output = next == summed.end() && !widens
                       ? Value(getReduced())
                       : block.scratch(shapedType(tensor).getElementType(), block.product(shape));
    tensor = alongAxis(block, hip::AxisFunction::Sum, sizes, tensor, output);
    run = next;
  }
  if (widens) block.view(getReduced(), block.castFlat(tensor, block.product(shape), element));
}

} // namespace onnx_to_hip::onnx
