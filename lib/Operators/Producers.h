// Looking back from a tensor at the nodes that compute it.
#ifndef ONNX_TO_HIP_LIB_OPERATORS_PRODUCERS_H
#define ONNX_TO_HIP_LIB_OPERATORS_PRODUCERS_H

#include "Dialect/Onnx/Inference.h"

namespace onnx_to_hip::onnx {

/// Null if the tensor is absent, or comes from something else.
template <typename Op>
Op producer(mlir::Value tensor, unsigned result = 0) {
  auto op = tensor ? tensor.getDefiningOp<Op>() : nullptr;
  return op && op->getResult(result) == tensor ? op : nullptr;
}

/// The first input of such a producer, or null.
template <typename Op>
mlir::Value inputOf(mlir::Value tensor) {
  auto op = producer<Op>(tensor);
  return op ? op->getOperand(0) : nullptr;
}

/// The tensor, or what it is made from by any number of such nodes.
template <typename... Ops>
mlir::Value behind(mlir::Value tensor) {
  while (tensor && llvm::isa_and_present<Ops...>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

inline bool isAxis(std::optional<double> axis, int64_t expected, mlir::Value tensor) {
  return axis == expected || axis == expected - shapedType(tensor).getRank();
}

inline bool isLastAxis(std::optional<double> axis, mlir::Value tensor) {
  return isAxis(axis, shapedType(tensor).getRank() - 1, tensor);
}

/// The tensor whose rows are split into just these three, of these widths, or null.
inline mlir::Value packedSource(std::array<mlir::Value, 3> parts, std::array<int64_t, 3> widths) {
  auto split = producer<SplitOp>(behind<ReshapeOp>(parts[0]));
  if (!split || split.getNumResults() != 3 || !isLastAxis(split.getAxis(), split.getInput()))
    return nullptr;
  for (auto [part, result, width] : llvm::zip(parts, split.getResults(), widths))
    if (behind<ReshapeOp>(part) != result || shapedType(result).getShape().back() != width)
      return nullptr;
  return split.getInput();
}

inline bool isReturned(mlir::Value tensor) {
  return llvm::any_of(tensor.getUsers(), [](mlir::Operation *user) {
    return user->hasTrait<mlir::OpTrait::IsTerminator>();
  });
}

} // namespace onnx_to_hip::onnx

#endif
