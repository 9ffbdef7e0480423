#include "onnx-to-hip/Dialect/Tensors.h"

#include "Checker.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/Operation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace onnx_to_hip {

std::string portName(Attribute stated, StringRef kind, unsigned index) {
  auto name = dyn_cast_if_present<StringAttr>(stated);
  return name ? name.str() : (kind + Twine(index)).str();
}

StringRef nodeName(Operation *op) {
  if (auto named = op->getLoc()->findInstanceOf<NameLoc>()) return named.getName();
  return op->getName().getStringRef();
}

std::string tensorName(Value tensor) {
  if (Operation *producer = tensor.getDefiningOp()) {
    auto name = producer->getAttrOfType<StringAttr>("tensor_name");
    return name ? name.str() : "the output of " + nodeName(producer).str();
  }
  auto argument = cast<BlockArgument>(tensor);
  auto function = dyn_cast<FunctionOpInterface>(argument.getOwner()->getParentOp());
  unsigned index = argument.getArgNumber();
  bool isInput = function && argument.getOwner()->isEntryBlock();
  return portName(isInput ? function.getArgAttr(index, kTensorNameAttr) : nullptr, "input", index);
}

std::optional<int64_t> staticProduct(ArrayRef<int64_t> shape, int64_t factor) {
  std::optional<int64_t> product = factor;
  for (int64_t size : shape)
    if (product && ShapedType::isStatic(size) && size != 0)
      product = llvm::checkedMul(*product, size);
  // An empty axis does not excuse the others, whose product an operator may need.
  return product && llvm::is_contained(shape, 0) ? 0 : product;
}

std::optional<int64_t> staticBytes(ShapedType type) {
  if (isNibble(type.getElementType())) {
    std::optional<int64_t> count = staticProduct(type.getShape());
    return count ? *count / 2 + *count % 2 : count;
  }
  return staticProduct(type.getShape(), llvm::divideCeil(type.getElementTypeBitWidth(), 8));
}

rt_type runtimeType(Type element) {
  if (element.isF32()) return RT_TYPE_FLOAT32;
  if (element.isF16()) return RT_TYPE_FLOAT16;
  if (element.isBF16()) return RT_TYPE_BFLOAT16;
  if (isa<Float8E4M3FNType>(element)) return RT_TYPE_FLOAT8E4M3FN;
  if (isa<Float8E8M0FNUType>(element)) return RT_TYPE_FLOAT8E8M0;
  if (element.isSignlessInteger(1)) return RT_TYPE_BOOL;
  if (element.isUnsignedInteger(8)) return RT_TYPE_UINT8;
  if (element.isSignlessInteger(32)) return RT_TYPE_INT32;
  if (element.isSignlessInteger(64)) return RT_TYPE_INT64;
  return RT_TYPE_NONE;
}

Type elementTypeOf(int64_t type, MLIRContext *context) {
  Builder builder(context);
  const Type types[] = {builder.getF32Type(), builder.getF16Type(), builder.getBF16Type(),
                        builder.getI32Type(), builder.getI64Type(), builder.getI1Type()};
  const Type *found = llvm::find_if(types, [&](Type each) { return runtimeType(each) == type; });
  return found == std::end(types) ? nullptr : *found;
}

ArrayRef<char> storedBytes(ElementsAttr value) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(value);
  return resource ? resource.getData() : cast<DenseElementsAttr>(value).getRawData();
}

std::string packedBytes(ElementsAttr value) {
  ArrayRef<char> stored = storedBytes(value);
  if (isa<DenseResourceElementsAttr>(value)) return {stored.begin(), stored.end()};
  std::string bytes(staticBytes(value.getShapedType()).value_or(0), 0);
  if (value.getElementType().isInteger(1)) {
    llvm::copy(cast<DenseElementsAttr>(value).getValues<bool>(), bytes.begin());
  } else if (isNibble(value.getElementType())) {
    // Dense elements give each nibble a byte.
    for (int64_t i = 0, count = value.getNumElements(); i < count; ++i)
      bytes[i / 2] |= (stored[i % stored.size()] & 0xF) << i % 2 * 4;
  } else {
    for (auto next = bytes.begin(); next != bytes.end();) next = llvm::copy(stored, next);
  }
  return bytes;
}

int64_t zeroPointElemSize(Value zeroPoints) {
  return zeroPoints ? shapedType(zeroPoints).getElementTypeBitWidth() / 8 : 0;
}

LogicalResult verifyConstant(Operation *op, ElementsAttr value, StringAttr file, int64_t offset) {
  Checker check(op);
  ShapedType type = shapedType(op->getResult(0));
  Type element = type.getElementType();
  // Only the onnx dialect has nibbles. The lowering turns them into bytes.
  bool holdsNibbles = isNibble(element) && op->getName().getDialectNamespace() == "onnx";
  if (!holdsNibbles && !runtimeType(element) &&
      (!element.isIntOrFloat() || element.getIntOrFloatBitWidth() % 8 != 0))
    return check.refuse("the element type is " + typeName(element), "a number of whole bytes");
  std::optional<int64_t> bytes = staticBytes(type);
  if (!bytes) return check.refuse("the size in bytes overflows", "a smaller shape");
  if (!value == !file)
    return check.refuse(value ? "value and file are both given" : "value and file are both missing",
                        "one of them");
  if (file) {
    check.inRange("offset", offset, 0, INT64_MAX - *bytes);
    return check.result();
  }

  if (!isa<DenseElementsAttr, DenseResourceElementsAttr>(value) ||
      value.getType() != RankedTensorType::get(type.getShape(), element))
    return check.refuse("value does not fit the result", "dense elements of the result's type");
  // Code reaches the rest of its binary by 32-bit offsets.
  check.inRange("the size of the embedded value in bytes", *bytes, 0, INT32_MAX);
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    check.oneOf("the size of the resource in bytes",
                static_cast<int64_t>(resource.getData().size()), {*bytes});
  return check.result();
}

} // namespace onnx_to_hip
