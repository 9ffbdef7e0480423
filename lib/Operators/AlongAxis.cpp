// The operators that work on whole lines of a tensor.
#include "BlockLowering.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

Shape statedAxes(Inference &check, ReduceSumOp op) {
  return check.constants({"axes", op.getAxes()});
}

Shape statedAxes(Inference &check, ReduceMaxOp op) {
  if (!op.getAxesAttr()) return check.constants({"axes", op.getAxesInput()});
  check.absent({"axes", op.getAxesInput()}, "there is an attribute of that name");
  return Shape(op.getAxesAttr().asArrayRef());
}

template <typename Op>
SmallVector<bool> reducedAxes(Inference &check, Op op) {
  SmallVector<bool> reduced =
      check.axes("axes", statedAxes(check, op), shapedType(op.getData()).getRank());
  if (!llvm::is_contained(reduced, true) && !op.getNoopWithEmptyAxes()) llvm::fill(reduced, true);
  return reduced;
}

template <typename Op>
Results inferReduction(Inference &check, Op op, ArrayRef<rt_type> types) {
  Operand data = check.required("data", op.getData(), types);
  check.oneOf("keepdims", op.getKeepdims(), {0, 1});
  check.oneOf("noop_with_empty_axes", op.getNoopWithEmptyAxes(), {0, 1});
  if (check.failed()) return failure();
  SizeList shape;
  for (auto [size, reduced] : llvm::zip(check.sizes.shape(data.value), reducedAxes(check, op)))
    if (!reduced || op.getKeepdims()) shape.push_back(reduced ? Size(1) : size);
  return only({data.element(), shape});
}

/// One call for each run of adjacent axes. Between several sums, floats are float32.
template <typename Op>
void lowerReduction(BlockLowering &block, Op op, hip::AxisFunction function) {
  Inference check(op, block);
  SmallVector<bool> reduced = reducedAxes(check, op);
  bool *first = llvm::find(reduced, true);
  Value tensor = op.getData();
  if (first == reduced.end()) return block.view(op.getReduced(), tensor);
  SizeList shape = block.shape(tensor);
  Type element = shapedType(tensor).getElementType();
  bool widens = function == hip::AxisFunction::Sum && (element.isF16() || element.isBF16()) &&
                !std::is_sorted(first, reduced.end(), std::greater());
  if (widens) tensor = block.cast(tensor, block.builder.getF32Type());
  for (bool *run = first; run != reduced.end();) {
    bool *end = std::find(run, reduced.end(), false), *next = std::find(end, reduced.end(), true);
    std::array<Value, 3> sizes = block.split(shape, run - reduced.begin(), end - run);
    std::fill_n(&shape[run - reduced.begin()], end - run, 1);
    Value output = next == reduced.end() && !widens
                       ? Value(op.getReduced())
                       : block.empty(shapedType(tensor).getElementType(), shape);
    tensor = block.alongAxis(function, sizes, tensor, output);
    run = next;
  }
  if (widens) block.view(op.getReduced(), block.cast(tensor, element));
}

Results inferSameShape(Inference &check, const Operand &input, int64_t axis) {
  if (check.failed()) return failure();
  check.axis("axis", axis, input.rank());
  return only({input.element(), check.sizes.shape(input.value)});
}

} // namespace

Results ReduceSumOp::infer(Inference &check) { return inferReduction(check, *this, kNumberTypes); }
Results ReduceMaxOp::infer(Inference &check) { return inferReduction(check, *this, kValueTypes); }

Results SoftmaxOp::infer(Inference &check) {
  return inferSameShape(check, check.required("input", getInput(), kFloatTypes), getAxis());
}

Results LpNormalizationOp::infer(Inference &check) {
  check.oneOf("p", getP(), {1, 2});
  return inferSameShape(check, check.required("input", getInput(), kFloatTypes), getAxis());
}

Results CumSumOp::infer(Inference &check) {
  Operand input = check.required("x", getX(), kNumberTypes),
          axis = check.required("axis", getAxis(), kIndexTypes);
  check.oneOf("exclusive", getExclusive(), {0, 1});
  check.oneOf("reverse", getReverse(), {0, 1});
  check.elementCount(axis, 1);
  Shape stated = check.constants(axis);
  return inferSameShape(check, input, check.failed() ? 0 : stated.front());
}

Results TopKOp::infer(Inference &check) {
  Operand input = check.required("X", getX(), kNumberTypes), k{"K", getK()};
  check.oneOf("largest", getLargest(), {0, 1});
  check.oneOf("sorted", getSorted(), {0, 1});
  check.elementCount(k, 1);
  SizeList count = check.hostContents(k);
  int64_t axis = check.failed() ? 0 : check.axis("axis", getAxis(), input.rank());
  if (check.failed()) return failure();
  SizeList shape = check.sizes.shape(input.value);
  check.notNegativeSize("K", count.front());
  check.atMost("K", count.front(), shape[axis]);
  shape[axis] = count.front();
  return SmallVector<Result, 1>{{input.element(), shape},
                                {IntegerType::get(getContext(), 64), shape}};
}

Results BestGroupsOp::infer(Inference &check) {
  Operand scores = check.required("scores", getScores(), kFloatTypes);
  check.rank(scores, 2, 2);
  check.inRange("own_groups", getOwnGroups(), 1, check.staticSize(scores, 1));
  if (check.failed()) return failure();
  check.multipleOf("the number of experts", scores.shape()[1], getOwnGroups(),
                   "that is own_groups");
  return only({scores.element(), check.sizes.shape(scores.value)});
}

void ReduceSumOp::lower(BlockLowering &block) {
  lowerReduction(block, *this, hip::AxisFunction::Sum);
}
void ReduceMaxOp::lower(BlockLowering &block) {
  lowerReduction(block, *this, hip::AxisFunction::Max);
}

void SoftmaxOp::lower(BlockLowering &block) {
  block.alongAxis(hip::AxisFunction::Softmax, block.split(block.shape(getInput()), getAxis()),
                  getInput(), getOutput());
}

void LpNormalizationOp::lower(BlockLowering &block) {
  block.alongAxis(getP() == 1 ? hip::AxisFunction::L1Normalize : hip::AxisFunction::L2Normalize,
                  block.split(block.shape(getInput()), getAxis()), getInput(), getOutput());
}

void CumSumOp::lower(BlockLowering &block) {
  int64_t axis = Inference(*this, block).constants({"axis", getAxis()}).front();
  block.alongAxis(hip::AxisFunction::RunningSum, block.split(block.shape(getX()), axis), getX(),
                  getY(), {{"exclusive", getExclusive() == 1}, {"reverse", getReverse() == 1}});
}

void TopKOp::lower(BlockLowering &block) {
  auto [outer, length, inner] = block.split(block.shape(getX()), getAxis());
  block.call<hip::TopKOp>({{"outer", outer},
                           {"length", length},
                           {"inner", inner},
                           {"k", block.split(block.shape(getValues()), getAxis())[1]},
                           {"input", getX()},
                           {"output", getValues()},
                           {"indices", getIndices()},
                           {"takes_smallest", getLargest() == 0}});
}

void BestGroupsOp::lower(BlockLowering &block) {
  block.call<hip::BestGroupsOp>({{"rows", block.countRows(getScores())},
                                 {"groups", getOwnGroups()},
                                 {"group_size", getType().getDimSize(1) / getOwnGroups()},
                                 {"kept", getOwnKept()},
                                 {"input", getScores()},
                                 {"output", getLimited()}});
}

} // namespace onnx_to_hip::onnx
