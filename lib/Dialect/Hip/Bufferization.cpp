#include "onnx-to-hip/Dialect/Hip/HipOps.h"

#include "mlir/Dialect/Arith/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Bufferization/IR/BufferViewFlowOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Bufferization/Transforms/FuncBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

using namespace mlir;
using namespace mlir::bufferization;

namespace onnx_to_hip::hip {
namespace {

FailureOr<SmallVector<Value>> withBuffers(Operation *op, RewriterBase &rewriter,
                                          const BufferizationOptions &options,
                                          BufferizationState &state) {
  SmallVector<Value> operands = op->getOperands();
  for (Value &operand : operands) {
    if (!isa<TensorType>(operand.getType())) continue;
    FailureOr<Value> buffer = getBuffer(rewriter, operand, options, state);
    if (failed(buffer)) return failure();
    operand = *buffer;
  }
  return operands;
}

template <typename Op>
struct OperatorModel : DstBufferizableOpInterfaceExternalModel<OperatorModel<Op>, Op> {
  bool bufferizesToMemoryRead(Operation *op, OpOperand &operand, const AnalysisState &) const {
    return !cast<DestinationStyleOpInterface>(op).isDpsInit(&operand);
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options, BufferizationState &state) const {
    FailureOr<SmallVector<Value>> operands = withBuffers(op, rewriter, options, state);
    if (failed(operands)) return failure();
    auto bufferized = cast<DestinationStyleOpInterface>(clone(rewriter, op, {}, *operands));
    replaceOpWithBufferizedValues(rewriter, op, bufferized.getDpsInits());
    return success();
  }
};

MemRefType denseMemRef(ShapedType type) {
  return MemRefType::get(type.getShape(), type.getElementType());
}

/// For an op whose result is the memory of one of its tensors.
template <typename Op>
struct AliasModel : BufferizableOpInterface::ExternalModel<AliasModel<Op>, Op> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &, const AnalysisState &) const {
    return false;
  }

  bool bufferizesToMemoryWrite(Operation *, OpOperand &, const AnalysisState &) const {
    return false;
  }

  AliasingValueList getAliasingValues(Operation *op, OpOperand &, const AnalysisState &) const {
    return {{op->getResult(0), BufferRelation::Unknown, /*isDefinite=*/isa<ViewOp>(op)}};
  }

  FailureOr<BufferLikeType> getBufferType(Operation *op, Value, const BufferizationOptions &,
                                          const BufferizationState &, SmallVector<Value> &) const {
    return cast<BufferLikeType>(denseMemRef(cast<Op>(op).getType()));
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options, BufferizationState &state) const {
    FailureOr<SmallVector<Value>> operands = withBuffers(op, rewriter, options, state);
    if (failed(operands)) return failure();
    Type memref = denseMemRef(cast<Op>(op).getType());
    replaceOpWithBufferizedValues(rewriter, op,
                                  clone(rewriter, op, memref, *operands)->getResults());
    return success();
  }
};

struct ShortcutFlow : BufferViewFlowOpInterface::ExternalModel<ShortcutFlow, ShortcutOp> {
  void populateDependencies(Operation *op, const RegisterDependenciesFn &depends) const {
    depends(cast<ShortcutOp>(op).getSource(), op->getResult(0));
    depends(cast<ShortcutOp>(op).getCopy(), op->getResult(0));
  }
};

struct ConstantModel : BufferizableOpInterface::ExternalModel<ConstantModel, ConstantOp> {
  bool isWritable(Operation *, Value, const AnalysisState &) const { return false; }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter, const BufferizationOptions &,
                          BufferizationState &) const {
    Type memref = denseMemRef(cast<ConstantOp>(op).getType());
    replaceOpWithBufferizedValues(rewriter, op, clone(rewriter, op, memref, {})->getResults());
    return success();
  }
};

template <typename Op>
void attachIfOperator(MLIRContext &context) {
  if constexpr (Op::template hasTrait<DestinationStyleOpInterface::Trait>())
    Op::template attachInterface<OperatorModel<Op>>(context);
}

template <typename... Ops>
void attachToOperators(MLIRContext &context) {
  (attachIfOperator<Ops>(context), ...);
}

} // namespace

void registerBufferization(DialectRegistry &registry) {
  arith::registerBufferizableOpInterfaceExternalModels(registry);
  func_ext::registerBufferizableOpInterfaceExternalModels(registry);
  tensor::registerBufferizableOpInterfaceExternalModels(registry);
  registry.addExtension(+[](MLIRContext *context, HipDialect *) {
    ConstantOp::attachInterface<ConstantModel>(*context);
    ViewOp::attachInterface<AliasModel<ViewOp>>(*context);
    ShortcutOp::attachInterface<AliasModel<ShortcutOp>, ShortcutFlow>(*context);
    attachToOperators<
#define GET_OP_LIST
#include "onnx-to-hip/Dialect/Hip/HipOps.cpp.inc"
        >(*context);
  });
}

} // namespace onnx_to_hip::hip
