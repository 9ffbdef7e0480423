#ifndef ONNX_TO_HIP_LIB_DIALECT_CHECKER_H
#define ONNX_TO_HIP_LIB_DIALECT_CHECKER_H

#include "onnx-to-hip/Dialect/QuantizedMatrix.h"
#include "onnx-to-hip/Dialect/Tensors.h"

#include <string>

namespace onnx_to_hip {

using Shape = llvm::SmallVector<int64_t, 4>;

/// An operand with the name that messages give it. The value is null if it is absent.
struct Operand {
  std::string name;
  mlir::Value value;

  llvm::ArrayRef<int64_t> shape() const { return shapedType(value).getShape(); }
};

/// ONNX's name for an element type, such as "float16".
std::string typeName(mlir::Type element);
std::string shapeText(llvm::ArrayRef<int64_t> shape);

/// Words every verifier error as "<operator>: <what was found>; expected <something else>".
///
/// Only the first failure is reported, and later checks do nothing. So a verifier is a plain list
/// of checks, which asks failed() before it computes with what was checked.
class Checker {
public:
  explicit Checker(mlir::Operation *op) : op(op) {}

  bool failed() const { return hasFailed; }
  llvm::LogicalResult result() const { return llvm::failure(hasFailed); }

  void report(const llvm::Twine &found, const llvm::Twine &expected);
  /// Reports, for a caller that returns at once.
  llvm::LogicalResult refuse(const llvm::Twine &found, const llvm::Twine &expected) {
    report(found, expected);
    return llvm::failure();
  }

  void inRange(const llvm::Twine &name, int64_t value, int64_t least, int64_t most);
  void oneOf(const llvm::Twine &name, int64_t value, llvm::ArrayRef<int64_t> allowed);
  void equals(const llvm::Twine &name, llvm::StringRef value, llvm::StringRef allowed);
  void blockSize(const llvm::Twine &name, int64_t value);
  /// The limits of libruntime.
  void matrix(llvm::StringRef name, const QuantizedMatrix &matrix);

  void present(const Operand &operand);
  void absent(const Operand &operand, llvm::StringRef feature);

  // An absent operand passes all of the checks below.
  void type(const Operand &operand, llvm::ArrayRef<rt_type> allowed);
  void rank(const Operand &operand, int64_t least, int64_t most);
  void staticShape(const Operand &operand);
  void shape(const Operand &operand, llvm::ArrayRef<Shape> allowed);
  /// Like shape, but a dynamic dimension on either side matches anything.
  void compatibleShape(const Operand &operand, llvm::ArrayRef<int64_t> expected);
  void elementCount(const Operand &operand, int64_t expected);
  /// The operand holds rows of `width` elements, and no more of them than one call can take.
  void rowsOf(const Operand &operand, int64_t width);

  // What onnx.QMoE and hip.qmoe share.
  void swiglu(const llvm::APFloat &alpha, const llvm::APFloat &beta, const llvm::APFloat &limit);
  void routing(const Operand &input, const Operand &logits, const QuantizedMatrix &fc1,
               llvm::StringRef topKName, int64_t topK);

private:
  bool skips(const Operand &operand) const { return hasFailed || !operand.value; }

  mlir::Operation *op;
  bool hasFailed = false;
};

} // namespace onnx_to_hip

#endif
