#include "Inference.h"

#include "base/floats.h"
#include "base/types.h"
#include "onnx-to-hip/model.h"

#include "llvm/Support/Endian.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

std::optional<SizeList> constantContents(ConstantOp constant) {
  if (!constant.getValueAttr()) return std::nullopt;
  std::string bytes = packedBytes(constant.getValueAttr());
  size_t width = constant.getType().getElementTypeBitWidth() / 8;
  SizeList contents;
  for (size_t at = 0; at < bytes.size(); at += width)
    contents.push_back(width == sizeof(int32_t)
                           ? static_cast<int32_t>(llvm::support::endian::read32le(&bytes[at]))
                           : static_cast<int64_t>(llvm::support::endian::read64le(&bytes[at])));
  return contents;
}

Type typeOf(const Result &result, MLIRContext *context) {
  if (!result.element) return NoneType::get(context);
  auto toStatic = [](Size size) { return size.known.value_or(ShapedType::kDynamic); };
  return RankedTensorType::get(llvm::map_to_vector(result.shape, toStatic), result.element);
}

void checkSize(Checker &check, RankedTensorType type) {
  if (type.getRank() > RT_MAX_RANK || !staticBytes(type))
    check.report("the result has shape " + shapeText(type.getShape()),
                 "at most " + Twine(RT_MAX_RANK) + " axes, and a size that does not overflow");
}

} // namespace

bool fitsOnHost(Type tensor) {
  auto type = dyn_cast<RankedTensorType>(tensor);
  return type && llvm::is_contained(kIndexTypes, runtimeType(type.getElementType())) &&
         type.getRank() <= 1 && type.hasStaticShape() && type.getNumElements() <= RT_MAX_RANK;
}

FailureOr<SmallVector<Type>> Sizes::infer(Operation *op) {
  Inference check(op, *this);
  Results results = cast<Operator>(op).infer(check);
  if (failed(results) || check.failed()) return failure();
  results->resize(op->getNumResults());

  SmallVector<Type> types;
  for (auto [value, result] : llvm::zip_equal(op->getResults(), *results)) {
    types.push_back(typeOf(result, op->getContext()));
    if (auto tensor = dyn_cast<RankedTensorType>(types.back())) checkSize(check, tensor);
    if (result.contents && result.element.isInteger(32))
      for (Size &element : *result.contents)
        if (element.known) element.known = static_cast<int32_t>(*element.known);
    inferred[value] = std::move(result);
  }
  if (check.failed()) return failure();
  return types;
}

Size Sizes::dimension(Value tensor, int64_t axis) {
  if (ShapedType type = shapedType(tensor); !type.isDynamicDim(axis)) return type.getDimSize(axis);
  auto known = inferred.find(tensor);
  return known != inferred.end() ? known->second.shape[axis] : measureAtRunTime(tensor, axis);
}

SizeList Sizes::shape(Value tensor) {
  SizeList sizes;
  for (int64_t axis = 0; axis < shapedType(tensor).getRank(); ++axis)
    sizes.push_back(dimension(tensor, axis));
  return sizes;
}

std::optional<SizeList> Sizes::contents(Value tensor) {
  if (!fitsOnHost(tensor.getType())) return std::nullopt;
  if (auto constant = tensor.getDefiningOp<ConstantOp>()) return constantContents(constant);
  if (!inferred.contains(tensor)) inferProducers(tensor);
  return inferred.lookup(tensor).contents;
}

/// Infers what computes a small tensor, oldest first. It keeps its own stack, as a graph can be
/// deep. Meanwhile each tensor counts as the device's, which ends a cycle in unverified IR.
void Sizes::inferProducers(Value tensor) {
  auto isPending = [&](Value value) {
    return fitsOnHost(value.getType()) && value.getDefiningOp<Operator>() &&
           inferred.try_emplace(value).second;
  };
  if (!isPending(tensor)) return;
  for (SmallVector<Operation *> open{tensor.getDefiningOp()}; !open.empty();) {
    OperandRange operands = open.back()->getOperands();
    if (auto next = llvm::find_if(operands, isPending); next != operands.end())
      open.push_back((*next).getDefiningOp());
    else if (failed(infer(open.pop_back_val())))
      return;
  }
}

Size Sizes::compute(Step step, Size left, Size right) {
  if (step == Step::Min || step == Step::Max) {
    if (left.isSurely(right)) return left;
    if (!left.known || !right.known) return computeAtRunTime(step, left, right);
    return (*left.known < *right.known) == (step == Step::Min) ? left : right;
  }
  bool scales = step == Step::Mul || step == Step::Div;
  if (right.isSurely(scales ? 1 : 0)) return left;
  if ((step == Step::Add && left.isSurely(0)) || (step == Step::Mul && left.isSurely(1)))
    return right;
  if (!left.known || !right.known) return computeAtRunTime(step, left, right);
  auto a = static_cast<uint64_t>(*left.known), b = static_cast<uint64_t>(*right.known);
  if (scales) return step == Step::Mul ? static_cast<int64_t>(a * b) : *left.known / *right.known;
  return static_cast<int64_t>(step == Step::Add ? a + b : a - b);
}

Size Sizes::product(ArrayRef<Size> factors) {
  // With the known factors last, equal products come out as one value.
  Size known = 1, unknown = 1;
  for (Size factor : factors) {
    Size &part = factor.known ? known : unknown;
    part = compute(Step::Mul, part, factor);
  }
  return known.isSurely(0) ? known : compute(Step::Mul, unknown, known);
}

Size Sizes::replace(Size size, int64_t special, Size replacement) {
  if (size.known) return size.isSurely(special) ? replacement : size;
  if (replacement.isSurely(size) || replacement.isSurely(special)) return size;
  return replaceAtRunTime(size, special, replacement);
}

std::optional<SmallVector<double>> smallValues(ElementsAttr value) {
  if (!value || value.getNumElements() > RT_MAX_RANK) return std::nullopt;
  rt_type type = runtimeType(value.getElementType());
  if (!llvm::is_contained(kValueTypes, type)) return std::nullopt;
  std::array<uint64_t, RT_MAX_RANK> aligned{};
  llvm::copy(packedBytes(value), reinterpret_cast<char *>(aligned.data()));
  SmallVector<double> values;
  for (int64_t i = 0; i < value.getNumElements(); ++i)
    values.push_back(rt_is_float(type)
                         ? rt_load_float(aligned.data(), type, i)
                         : static_cast<double>(rt_load_integer(aligned.data(), type, i)));
  return values;
}

std::optional<SmallVector<double>> smallValues(Value tensor) {
  auto constant = tensor ? tensor.getDefiningOp<ConstantOp>() : nullptr;
  return constant ? smallValues(constant.getValueAttr()) : std::nullopt;
}

std::optional<double> onlyValue(Value tensor) {
  std::optional<SmallVector<double>> values = smallValues(tensor);
  return values && values->size() == 1 ? std::optional(values->front()) : std::nullopt;
}

std::string describe(const Operand &operand) {
  std::string name = tensorName(operand.value);
  return name == operand.name ? name : operand.name + " (" + name + ")";
}

Operand Inference::required(StringRef name, Value value, ArrayRef<rt_type> types) {
  Operand operand{name.str(), value};
  present(operand);
  type(operand, types);
  rank(operand, 0, RT_MAX_RANK);
  return operand;
}

Operand Inference::requiredLike(StringRef name, Value value, const Operand &model) {
  present({name.str(), value});
  return optionalLike(name, value, model);
}

Operand Inference::optionalLike(StringRef name, Value value, const Operand &model) {
  Operand operand{name.str(), value};
  sameType(operand, model);
  rank(operand, 0, RT_MAX_RANK);
  return operand;
}

void Inference::unsupported(StringRef name, Value value) {
  absent({name.str(), value}, "it is not supported");
}

int64_t Inference::axis(const Twine &name, int64_t stated, int64_t rank) {
  if (rank == 0) report(name + " is " + Twine(stated) + " for a scalar", "a tensor with that axis");
  inRange(name, stated, -rank, rank - 1);
  if (failed()) return 0;
  return stated < 0 ? stated + rank : stated;
}

Shape Inference::constants(const Operand &operand) {
  Shape values;
  for (Size stated : operand.value ? hostContents(operand) : SizeList()) {
    if (!stated.known) report(describe(operand) + " depends on a dynamic size", "a constant");
    values.push_back(stated.known.value_or(0));
  }
  return values;
}

SmallVector<bool> Inference::axes(StringRef name, ArrayRef<int64_t> stated, int64_t rank) {
  SmallVector<bool> named(rank);
  for (int64_t each : stated) {
    int64_t index = axis("an element of " + name, each, rank);
    if (failed()) break;
    if (std::exchange(named[index], true))
      report(name + " names axis " + Twine(index) + " twice", "each axis once");
  }
  return named;
}

int64_t Inference::staticSize(const Operand &operand, int64_t axis) {
  if (failed()) return 1;
  if (ShapedType::isStatic(operand.shape()[axis])) return operand.shape()[axis];
  report(operand.name + " has shape " + shapeText(operand.shape()),
         "a static dimension " + Twine(axis));
  return 1;
}

void Inference::atMost(const Twine &what, Size found, Size most) {
  if (!failed() && found.known && most.known && *found.known > *most.known)
    report(what + " is " + Twine(*found.known), "at most " + Twine(*most.known));
  equal(what, found, sizes.compute(Step::Min, found, most));
}

void Inference::notNegativeSize(const Twine &what, Size found) {
  equal(what + ", which cannot be negative,", found, sizes.compute(Step::Max, found, 0));
}

SizeList Inference::broadcast(SizeList shape, const Twine &whose, ArrayRef<Size> own) {
  if (own.size() > shape.size()) shape.insert(shape.begin(), own.size() - shape.size(), 1);
  for (auto [size, other] : llvm::zip(llvm::reverse(shape), llvm::reverse(own))) {
    if (!other.known) {
      size = sizes.replace(size, 1, other);
    } else if (!other.isSurely(1)) {
      if (size.known && !size.isSurely(1) && !size.isSurely(other))
        report(whose, "one that broadcasts with a size of " + Twine(*size.known) + " in place of " +
                          Twine(*other.known));
      size = other;
    }
  }
  return shape;
}

SizeList Inference::broadcast(ArrayRef<Operand> operands) {
  SizeList shape;
  for (const Operand &operand : operands)
    if (operand.value)
      shape = broadcast(shape, operand.name + " has shape " + shapeText(operand.shape()),
                        sizes.shape(operand.value));
  return shape;
}

void Inference::stretches(const Twine &name, ArrayRef<Size> own, ArrayRef<Size> shape) {
  if (own.size() > shape.size())
    return report(name + " has rank " + Twine(own.size()), "at most " + Twine(shape.size()));
  for (auto [axis, size, whole] : llvm::enumerate(own, shape.take_back(own.size())))
    equal("dimension " + Twine(axis) + " of " + name + ", unless 1,", sizes.replace(size, 1, whole),
          whole);
}

SizeList Inference::hostContents(const Operand &operand) {
  present(operand);
  type(operand, kIndexTypes);
  rank(operand, 0, 1);
  if (failed()) return {};
  std::optional<SizeList> contents = sizes.contents(operand.value);
  if (!contents)
    report(describe(operand) + " is known only on the device",
           "at most " + Twine(RT_MAX_RANK) + " integers that come from constants and shapes");
  return contents.value_or(SizeList());
}

void Inference::equal(const Twine &what, Size found, Size expected) {
  if (failed() || found.isSurely(expected)) return;
  if (found.known && expected.known)
    return report(what + " is " + Twine(*found.known), Twine(*expected.known));
  sizes.requireAtRunTime(what, found, expected);
}

void Inference::dimension(const Operand &operand, int64_t axis, Size expected) {
  if (failed()) return;
  std::string which =
      axis == operand.rank() - 1 ? "the last dimension" : "dimension " + std::to_string(axis);
  equal(which + " of " + describe(operand), sizes.dimension(operand.value, axis), expected);
}

void Inference::dimensions(const Operand &operand, ArrayRef<Size> expected) {
  if (!operand.value) return;
  auto count = static_cast<int64_t>(expected.size());
  rank(operand, count, count);
  for (int64_t axis = 0; axis < count; ++axis) dimension(operand, axis, expected[axis]);
}

Size Inference::countRows(const Operand &operand, int64_t width) {
  dimension(operand, operand.rank() - 1, width);
  return sizes.product(ArrayRef(sizes.shape(operand.value)).drop_back());
}

} // namespace onnx_to_hip::onnx
