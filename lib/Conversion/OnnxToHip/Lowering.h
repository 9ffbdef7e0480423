#ifndef ONNX_TO_HIP_LIB_CONVERSION_ONNXTOHIP_LOWERING_H
#define ONNX_TO_HIP_LIB_CONVERSION_ONNXTOHIP_LOWERING_H

#include "onnx-to-hip/Dialect/Hip/HipOps.h"
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"

#include "mlir/IR/Builders.h"

namespace onnx_to_hip {

/// Lowers the nodes of one block, in order. They stay until the end, because later nodes read their
/// shapes and contents. Each piece of host arithmetic and each check is built once.
class BlockLowering final : public onnx::Sizes {
public:
  explicit BlockLowering(mlir::Block &block)
      : builder(block.getParentOp()->getContext()), block(block) {}

  llvm::LogicalResult run();

  /// Not counting the reads of its dimensions that the lowering has added.
  bool hasOneUse(mlir::Value tensor) const;

  mlir::Value index(onnx::Size size);
  /// The hip dialect's tensor for a node's operand. One that the host computes is copied over at
  /// its first use. Null stays null.
  mlir::Value onDevice(mlir::Value tensor);
  /// The size of each dimension that is dynamic in the tensor's type.
  llvm::SmallVector<mlir::Value> dynamicSizes(mlir::Value tensor);
  /// An empty tensor for a node's result.
  mlir::Value destination(mlir::Value result);
  /// An empty tensor for a step on the way to it.
  mlir::Value scratch(mlir::Type element, onnx::Size count);
  void define(mlir::Value result, mlir::Value tensor) { deviceTensors[result] = tensor; }
  /// A constant that the loader rearranges or checks becomes a hip.constant of its own, so that its
  /// other users still see the stored bytes. Users that ask for the same thing share one.
  mlir::Value loaded(hip::ConstantOp stored, llvm::function_ref<void(hip::ConstantOp)> describe);

  template <typename Op, typename... Arguments>
  Op create(Arguments &&...arguments) {
    return Op::create(builder, node->getLoc(), std::forward<Arguments>(arguments)...);
  }

  mlir::OpBuilder builder;

private:
  void requireAtRunTime(const llvm::Twine &what, onnx::Size found, onnx::Size expected) override;
  void requireFitAtRunTime(const llvm::Twine &what, Step step, onnx::Size left, onnx::Size right,
                           unsigned bits) override;
  onnx::Size measureAtRunTime(mlir::Value tensor, int64_t axis) override;
  onnx::Size computeAtRunTime(Step step, onnx::Size left, onnx::Size right) override;
  onnx::Size replaceAtRunTime(onnx::Size size, int64_t special, onnx::Size replacement) override;
  mlir::Value lowerConstant(onnx::ConstantOp op);
  mlir::Value buildStep(Step step, mlir::Value left, mlir::Value right);

  mlir::Block &block;
  mlir::Operation *node = nullptr;
  llvm::DenseMap<mlir::Value, mlir::Value> deviceTensors;
  llvm::DenseMap<std::pair<mlir::Operation *, mlir::Attribute>, mlir::Value> loadedConstants;
  llvm::DenseMap<mlir::Attribute, mlir::Value> numbers;
  llvm::DenseMap<std::pair<mlir::Value, int64_t>, mlir::Value> dimensions;
  llvm::DenseMap<std::tuple<Step, mlir::Value, mlir::Value>, mlir::Value> steps;
  llvm::DenseMap<std::tuple<mlir::Value, mlir::Value, mlir::Value>, mlir::Value> replacements;
  llvm::DenseSet<std::pair<mlir::Value, mlir::Value>> requiredEqual;
  llvm::DenseSet<std::tuple<Step, mlir::Value, mlir::Value, unsigned>> requiredToFit;
};

/// Builds the calls for a node that runs on the device, and defines its results.
void lowerOperator(mlir::Operation *node, BlockLowering &lowering);

/// In a lowered block, gives each mask whose sums become seqlens_k to the first attention that
/// takes them, which then checks it.
void haveMasksChecked(mlir::Block &block);

/// Clears `keeps_cache` in a lowered block whose results a decoder's wider mask would change.
void withdrawCachesIfMaskWidthMatters(mlir::Block &block);

} // namespace onnx_to_hip

#endif
