// The integers that stay on the host: tensors' sizes, and the small tensors made from them.
#ifndef ONNX_TO_HIP_DIALECT_ONNX_SIZES_H
#define ONNX_TO_HIP_DIALECT_ONNX_SIZES_H

#include "mlir/IR/Value.h"

#include <optional>

namespace onnx_to_hip::onnx {

class Inference;

/// A number that is known now, or else at run time.
struct Size {
  Size() = default;
  Size(int64_t known) : known(known) {}
  explicit Size(mlir::Value value) : value(value) {}

  bool isSurely(Size other) const {
    return known ? known == other.known : value && value == other.value;
  }

  std::optional<int64_t> known;
  /// The `index` that holds it at run time. Only the lowering has one.
  mlir::Value value;
};

using SizeList = llvm::SmallVector<Size, 4>;

/// One result of an operator. Without an element type it is not computed.
struct Result {
  mlir::Type element;
  SizeList shape;
  /// Its elements, if the host can compute them.
  std::optional<SizeList> contents = std::nullopt;
};

using Results = llvm::FailureOr<llvm::SmallVector<Result, 1>>;

/// Whether tensors of this type can stay on the host: integer scalars and vectors that could be a
/// shape.
bool fitsOnHost(mlir::Type tensor);

/// Computes with what is known now, and forgets the rest. The lowering overrides the virtual
/// functions, to compute the rest at run time.
class Sizes {
public:
  enum class Step : uint8_t { Add, Sub, Mul, Div, Min, Max };

  virtual ~Sizes() = default;

  /// Checks an Operator and gives its result types, or reports the first thing that is wrong.
  llvm::FailureOr<llvm::SmallVector<mlir::Type>> infer(mlir::Operation *op);

  Size dimension(mlir::Value tensor, int64_t axis);
  SizeList shape(mlir::Value tensor);
  /// Nothing for a tensor that only the device has.
  std::optional<SizeList> contents(mlir::Value tensor);

  /// Wraps around like int64. Div truncates, and its divisor must be above 0.
  Size compute(Step step, Size left, Size right);
  Size product(llvm::ArrayRef<Size> factors);
  /// `size`, unless it is `special`.
  Size replace(Size size, int64_t special, Size replacement);

  /// Makes a run fail with "<node>: <what> is <found>, expected <expected>" unless they are equal.
  virtual void requireAtRunTime(const llvm::Twine & /*what*/, Size /*found*/, Size /*expected*/) {}
  /// Makes a run fail unless the exact result of an Add, Sub or Mul fits that many signed bits.
  virtual void requireFitAtRunTime(const llvm::Twine & /*what*/, Step, Size /*left*/,
                                   Size /*right*/, unsigned /*bits*/) {}

  /// The only element of a graph input if the run has it on the host, and else the fallback.
  virtual Size hint(mlir::BlockArgument /*input*/, Size /*fallback*/) { return {}; }

protected:
  void remember(mlir::Value tensor, Result result) { inferred[tensor] = std::move(result); }
  virtual Size measureAtRunTime(mlir::Value /*tensor*/, int64_t /*axis*/) { return {}; }
  virtual Size computeAtRunTime(Step, Size /*left*/, Size /*right*/) { return {}; }
  virtual Size replaceAtRunTime(Size, int64_t /*special*/, Size /*replacement*/) { return {}; }

private:
  void inferProducers(mlir::Value tensor);

  llvm::DenseMap<mlir::Value, Result> inferred;
};

} // namespace onnx_to_hip::onnx

#endif
