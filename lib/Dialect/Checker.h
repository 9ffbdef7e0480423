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
  int64_t rank() const { return shapedType(value).getRank(); }
  mlir::Type element() const { return shapedType(value).getElementType(); }
};

/// The tensors of one quantized matrix.
struct FcOperands {
  Operand weights, scales, zeroPoints, bias, globalScales;

  bool isGiven() const {
    return weights.value || scales.value || zeroPoints.value || bias.value || globalScales.value;
  }
};

constexpr rt_type kFloatTypes[] = {RT_TYPE_FLOAT16, RT_TYPE_BFLOAT16, RT_TYPE_FLOAT32};
constexpr rt_type kIndexTypes[] = {RT_TYPE_INT32, RT_TYPE_INT64};
constexpr rt_type kNumberTypes[] = {RT_TYPE_FLOAT16, RT_TYPE_BFLOAT16, RT_TYPE_FLOAT32,
                                    RT_TYPE_INT32, RT_TYPE_INT64};
constexpr rt_type kValueTypes[] = {RT_TYPE_FLOAT16, RT_TYPE_BFLOAT16, RT_TYPE_FLOAT32,
                                   RT_TYPE_INT32,   RT_TYPE_INT64,    RT_TYPE_BOOL};
constexpr rt_type kTensorTypes[] = {RT_TYPE_FLOAT16,      RT_TYPE_BFLOAT16,   RT_TYPE_FLOAT32,
                                    RT_TYPE_FLOAT8E4M3FN, RT_TYPE_FLOAT8E8M0, RT_TYPE_UINT8,
                                    RT_TYPE_INT32,        RT_TYPE_INT64,      RT_TYPE_BOOL};
constexpr llvm::StringLiteral kIntegerWeights = "the weights are integers";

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
  void oneOf(const llvm::Twine &name, llvm::StringRef value,
             llvm::ArrayRef<llvm::StringRef> allowed);
  void multipleOf(const llvm::Twine &name, int64_t value, int64_t step, const llvm::Twine &because);
  void blockSize(const llvm::Twine &name, int64_t value);
  void notNegative(const llvm::Twine &name, const llvm::APFloat &value);

  void present(const Operand &operand);
  void absent(const Operand &operand, const llvm::Twine &because);

  // An absent operand passes all of the checks below.
  void type(const Operand &operand, llvm::ArrayRef<rt_type> allowed);
  void sameType(const Operand &operand, const Operand &model);
  void rank(const Operand &operand, int64_t least, int64_t most);
  void staticShape(const Operand &operand);
  void shape(const Operand &operand, llvm::ArrayRef<Shape> allowed);
  /// Like shape, but a dynamic dimension on either side matches anything.
  void compatibleShape(const Operand &operand, llvm::ArrayRef<int64_t> expected);
  void elementCount(const Operand &operand, int64_t expected);
  /// The operand holds rows of `width` elements, and no more of them than one call can take.
  void rowsOf(const Operand &operand, int64_t width);

  // What the two dialects share, in OperatorChecks.cpp. `because` says why the format is what it
  // is.
  void bits(const llvm::Twine &name, const QuantizedMatrix &format, llvm::StringRef because);
  /// Which tensors the format has, and their types. The matrix's sizes are not read.
  void fcTypes(const FcOperands &fc, const QuantizedMatrix &format, llvm::StringRef because);
  /// The limits of libruntime.
  void matrix(llvm::StringRef name, const QuantizedMatrix &matrix);
  /// The matrix is made of that order's whole tiles.
  void rearrangeable(llvm::StringRef name, const QuantizedMatrix &matrix, const StoredOrder &order);
  /// Only the loader rearranges, and it sees only constants.
  void loadedAsConstant(const Operand &weights, const StoredOrder &order);
  void swiglu(const llvm::APFloat &alpha, const llvm::APFloat &beta, const llvm::APFloat &limit);
  void routing(const Operand &input, const Operand &logits, mlir::Value routerWeights,
               const QuantizedMatrix &fc1, llvm::StringRef topKName, int64_t topK,
               bool sparseMixer);

private:
  bool skips(const Operand &operand) const { return hasFailed || !operand.value; }

  mlir::Operation *op;
  bool hasFailed = false;
};

} // namespace onnx_to_hip

#endif
