#ifndef ONNX_TO_HIP_LIB_DIALECT_ONNX_INFERENCE_H
#define ONNX_TO_HIP_LIB_DIALECT_ONNX_INFERENCE_H

#include "Dialect/Checker.h"
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"

namespace onnx_to_hip::onnx {

using Step = Sizes::Step;

/// What an operator's `infer` works with. A check of sizes fails now if they are known, and is
/// otherwise left to the run.
class Inference : public Checker {
public:
  Inference(mlir::Operation *op, Sizes &sizes) : Checker(op), sizes(sizes) {}

  Operand required(llvm::StringRef name, mlir::Value value, llvm::ArrayRef<rt_type> types);
  Operand requiredLike(llvm::StringRef name, mlir::Value value, const Operand &model);
  Operand optionalLike(llvm::StringRef name, mlir::Value value, const Operand &model);
  void unsupported(llvm::StringRef name, mlir::Value value);

  /// The axis counted from the front.
  int64_t axis(const llvm::Twine &name, int64_t stated, int64_t rank);
  /// For each axis, whether it is among those stated.
  llvm::SmallVector<bool> axes(llvm::StringRef name, llvm::ArrayRef<int64_t> stated, int64_t rank);
  llvm::SmallVector<bool> axes(const Operand &operand, int64_t rank) {
    return axes(operand.name, constants(operand), rank);
  }
  /// The integers of an optional operand, which must be known now.
  Shape constants(const Operand &operand);
  /// After a failure, 1.
  int64_t staticSize(const Operand &operand, int64_t axis);
  SizeList hostContents(const Operand &operand);

  void equal(const llvm::Twine &what, Size found, Size expected);
  void atMost(const llvm::Twine &what, Size found, Size most);
  void notNegativeSize(const llvm::Twine &what, Size found);
  /// As in NumPy. Dynamic sizes that do not fit are left to rt_op_map, or to `stretches`.
  SizeList broadcast(llvm::ArrayRef<Operand> operands);
  SizeList broadcast(SizeList shape, const llvm::Twine &whose, llvm::ArrayRef<Size> own);
  /// The own sizes broadcast to the shape, and leave it as it is.
  void stretches(const llvm::Twine &name, llvm::ArrayRef<Size> own, llvm::ArrayRef<Size> shape);
  void dimension(const Operand &operand, int64_t axis, Size expected);
  /// An absent operand passes.
  void dimensions(const Operand &operand, llvm::ArrayRef<Size> expected);
  /// The product of all dimensions but the last, which must be `width`.
  Size countRows(const Operand &operand, int64_t width);

  Sizes &sizes;
};

/// The elements of an embedded constant that has just a few.
std::optional<llvm::SmallVector<double>> smallValues(mlir::ElementsAttr value);
std::optional<llvm::SmallVector<double>> smallValues(mlir::Value tensor);
std::optional<double> onlyValue(mlir::Value tensor);

/// Such as "A (hidden_states)".
std::string describe(const Operand &operand);

inline Results only(Result result) { return llvm::SmallVector<Result, 1>{std::move(result)}; }

} // namespace onnx_to_hip::onnx

#endif
