#include "Checker.h"

#include "base/types.h"
#include "onnx-to-hip/limits.h"
#include "onnx-to-hip/model.h"

#include "mlir/IR/Operation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace onnx_to_hip {
namespace {

template <typename Range, typename Print>
std::string alternatives(const Range &range, Print print) {
  return llvm::join(llvm::map_range(range, print), " or ");
}

std::string foundShape(const Operand &operand) {
  return operand.name + " has shape " + shapeText(operand.shape());
}

} // namespace

std::string typeName(Type element) {
  if (rt_type type = runtimeType(element)) return rt_type_name(type);
  std::string name;
  llvm::raw_string_ostream(name) << element;
  return name;
}

std::string shapeText(ArrayRef<int64_t> shape) {
  auto dimension = [](int64_t size) {
    return ShapedType::isDynamic(size) ? "?" : std::to_string(size);
  };
  return "[" + llvm::join(llvm::map_range(shape, dimension), ", ") + "]";
}

void Checker::report(const Twine &found, const Twine &expected) {
  if (!hasFailed)
    emitError(op->getLoc(), op->getName().stripDialect() + ": " + found + "; expected " + expected);
  hasFailed = true;
}

void Checker::inRange(const Twine &name, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most)
    report(name + " is " + Twine(value), Twine(least) + " to " + Twine(most));
}

void Checker::oneOf(const Twine &name, int64_t value, ArrayRef<int64_t> allowed) {
  if (!llvm::is_contained(allowed, value))
    report(name + " is " + Twine(value), alternatives(allowed, llvm::itostr));
}

void Checker::oneOf(const Twine &name, StringRef value, ArrayRef<StringRef> allowed) {
  auto quote = [](StringRef text) { return "'" + text.str() + "'"; };
  if (!llvm::is_contained(allowed, value))
    report(name + " is " + quote(value), alternatives(allowed, quote));
}

void Checker::multipleOf(const Twine &name, int64_t value, int64_t step, const Twine &because) {
  if (value % step != 0)
    report(name + " is " + Twine(value), "a multiple of " + Twine(step) + ", as " + because);
}

void Checker::blockSize(const Twine &name, int64_t value) {
  if (value < RT_SMALLEST_BLOCK || value > RT_MAX_MATRIX_SIDE || !llvm::isPowerOf2_64(value))
    report(name + " is " + Twine(value),
           "a power of two from " + Twine(RT_SMALLEST_BLOCK) + " to " + Twine(RT_MAX_MATRIX_SIDE));
}

void Checker::notNegative(const Twine &name, const APFloat &value) {
  SmallString<16> text;
  value.toString(text);
  if (!value.isFinite() || value.convertToFloat() < 0)
    report(name + " is " + text, "a finite number from 0");
}

void Checker::present(const Operand &operand) {
  if (!operand.value) report(operand.name + " is missing", "a tensor");
}

void Checker::absent(const Operand &operand, const Twine &because) {
  if (operand.value) report(operand.name + " is given", "none, as " + because);
}

void Checker::type(const Operand &operand, ArrayRef<rt_type> allowed) {
  if (skips(operand)) return;
  Type element = shapedType(operand.value).getElementType();
  if (!llvm::is_contained(allowed, runtimeType(element)))
    report(operand.name + " has type " + typeName(element),
           alternatives(allowed, [](rt_type type) -> StringRef { return rt_type_name(type); }));
}

void Checker::sameType(const Operand &operand, const Operand &model) {
  if (!skips(operand) && operand.element() != model.element())
    report(operand.name + " has type " + typeName(operand.element()),
           typeName(model.element()) + ", the type of " + model.name);
}

void Checker::rank(const Operand &operand, int64_t least, int64_t most) {
  if (skips(operand)) return;
  int64_t rank = shapedType(operand.value).getRank();
  if (rank < least || rank > most)
    report(foundShape(operand),
           "rank " + Twine(least) + (least == most ? "" : " to " + std::to_string(most)));
}

void Checker::staticShape(const Operand &operand) {
  if (!skips(operand) && ShapedType::isDynamicShape(operand.shape()))
    report(foundShape(operand), "no symbolic dimension");
}

void Checker::shape(const Operand &operand, ArrayRef<Shape> allowed) {
  if (skips(operand) || llvm::is_contained(allowed, Shape(operand.shape()))) return;
  bool isSymbolic = ShapedType::isDynamicShape(operand.shape());
  report(foundShape(operand),
         alternatives(allowed, shapeText) + (isSymbolic ? ", with no symbolic dimension" : ""));
}

void Checker::compatibleShape(const Operand &operand, ArrayRef<int64_t> expected) {
  if (!skips(operand) && mlir::failed(verifyCompatibleShape(operand.shape(), expected)))
    report(foundShape(operand), shapeText(expected));
}

void Checker::elementCount(const Operand &operand, int64_t expected) {
  staticShape(operand);
  if (!skips(operand) && staticProduct(operand.shape()) != expected)
    report(foundShape(operand), Twine(expected) + " elements");
}

void Checker::rowsOf(const Operand &operand, int64_t width) {
  rank(operand, 1, RT_MAX_RANK);
  if (skips(operand)) return;
  Shape expected(operand.shape());
  expected.back() = width;
  compatibleShape(operand, expected);
  if (staticProduct(operand.shape().drop_back()).value_or(INT64_MAX) > RT_MAX_ROWS)
    report(foundShape(operand), "at most " + Twine(RT_MAX_ROWS) + " rows");
}

} // namespace onnx_to_hip
