// Names, sizes and types of tensors, as libruntime and the user see them.
#ifndef ONNX_TO_HIP_DIALECT_TENSORS_H
#define ONNX_TO_HIP_DIALECT_TENSORS_H

#include "onnx-to-hip/runtime.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"

#include <optional>

namespace onnx_to_hip {

/// The attribute that names a function's argument or result.
constexpr llvm::StringLiteral kTensorNameAttr = "onnx.name";

/// The value of that attribute, or a name such as "input0" if it is absent.
std::string portName(mlir::Attribute stated, llvm::StringRef kind, unsigned index);

/// The name of the node that an op came from, or else the op's own.
llvm::StringRef nodeName(mlir::Operation *op);

/// The name of an input or a constant. Any other tensor is called after the node that computes it.
std::string tensorName(mlir::Value tensor);

/// The product of the static dimensions and `factor`, or nothing if it overflows.
std::optional<int64_t> staticProduct(llvm::ArrayRef<int64_t> shape, int64_t factor = 1);

/// The size of a tensor whose dynamic dimensions are all 1, or nothing if it overflows.
std::optional<int64_t> staticBytes(mlir::ShapedType type);

/// RT_TYPE_NONE for a type that libruntime does not know.
rt_type runtimeType(mlir::Type element);

/// The number or bool that ONNX and rt_type both number so, or null.
mlir::Type elementTypeOf(int64_t type, mlir::MLIRContext *context);

/// int4 or uint4, of which a byte holds two.
inline bool isNibble(mlir::Type element) { return element.isInteger(4); }

/// The bytes of dense or resource elements. A splat has those of one element only.
llvm::ArrayRef<char> storedBytes(mlir::ElementsAttr value);

/// The elements as ONNX stores them: a splat is expanded, and nibbles are packed.
std::string packedBytes(mlir::ElementsAttr value);

/// What rt_fc.zp_elem_size is for this operand, which may be absent.
int64_t zeroPointElemSize(mlir::Value zeroPoints);

inline mlir::ShapedType shapedType(mlir::Value value) {
  return llvm::cast<mlir::ShapedType>(value.getType());
}

/// The type of a tensor's elements, or RT_TYPE_NONE if it is absent.
inline rt_type runtimeTypeOf(mlir::Value tensor) {
  return tensor ? runtimeType(shapedType(tensor).getElementType()) : RT_TYPE_NONE;
}

/// What the verifiers of onnx.Constant and hip.constant share.
llvm::LogicalResult verifyConstant(mlir::Operation *op, mlir::ElementsAttr value,
                                   mlir::StringAttr file, int64_t offset);

} // namespace onnx_to_hip

#endif
