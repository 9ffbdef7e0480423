// Elementwise functions, sums and products of unquantized tensors.
#include "Inference.h"

#include "onnx-to-hip/model.h"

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

Results inferBinary(Inference &check, Step step, Value left, Value right) {
  Operand a = check.required("A", left, kNumberTypes), b = check.requiredLike("B", right, a);
  if (check.failed()) return failure();
  Result result{a.element(), broadcast(check, {a, b})};
  std::optional<SizeList> as = check.sizes.contents(left), bs = check.sizes.contents(right);
  if (check.failed() || !as || !bs) return only(result);

  result.contents.emplace();
  for (size_t i = 0; i < (as->size() == 1 ? bs : as)->size(); ++i) {
    Size x = (*as)[i % as->size()], y = (*bs)[i % bs->size()];
    checkOverflow(check, step, x, y, a.element());
    result.contents->push_back(check.sizes.compute(step, x, y));
  }
  return only(result);
}

} // namespace

Results AddOp::infer(Inference &check) { return inferBinary(check, Step::Add, getA(), getB()); }
Results SubOp::infer(Inference &check) { return inferBinary(check, Step::Sub, getA(), getB()); }
Results MulOp::infer(Inference &check) { return inferBinary(check, Step::Mul, getA(), getB()); }

Results GatedAddOp::infer(Inference &check) {
  Operand x = check.required("X", getX(), kFloatTypes), y = check.requiredLike("Y", getY(), x);
  Operand gate = check.requiredLike("gate", getGate(), x);
  check.unsupported("gate_weight", getGateWeight());
  if (check.failed()) return failure();
  return only({x.element(), broadcast(check, {x, y, gate})});
}

Results SigmoidOp::infer(Inference &check) {
  Operand x = check.required("X", getX(), kFloatTypes);
  if (check.failed()) return failure();
  return only({x.element(), check.sizes.shape(x.value)});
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

} // namespace onnx_to_hip::onnx
