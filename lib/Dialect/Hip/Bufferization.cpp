#include "onnx-to-hip/Dialect/Hip/HipOps.h"

#include "mlir/Dialect/Arith/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Bufferization/Transforms/FuncBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

using namespace mlir;
using namespace mlir::bufferization;

namespace onnx_to_hip::hip {
namespace {

template <typename Op>
struct OperatorModel : DstBufferizableOpInterfaceExternalModel<OperatorModel<Op>, Op> {
  bool bufferizesToMemoryRead(Operation *op, OpOperand &operand, const AnalysisState &) const {
    return !cast<DestinationStyleOpInterface>(op).isDpsInit(&operand);
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options, BufferizationState &state) const {
    SmallVector<Value> operands = op->getOperands();
    for (Value &operand : operands) {
      if (!isa<TensorType>(operand.getType())) continue;
      FailureOr<Value> buffer = getBuffer(rewriter, operand, options, state);
      if (failed(buffer)) return failure();
      operand = *buffer;
    }
    auto bufferized = cast<DestinationStyleOpInterface>(clone(rewriter, op, {}, operands));
    replaceOpWithBufferizedValues(rewriter, op, bufferized.getDpsInits());
    return success();
  }
};

struct ConstantModel : BufferizableOpInterface::ExternalModel<ConstantModel, ConstantOp> {
  bool isWritable(Operation *, Value, const AnalysisState &) const { return false; }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter, const BufferizationOptions &,
                          BufferizationState &) const {
    ShapedType type = cast<ConstantOp>(op).getType();
    Type memref = MemRefType::get(type.getShape(), type.getElementType());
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
    attachToOperators<
#define GET_OP_LIST
#include "onnx-to-hip/Dialect/Hip/HipOps.cpp.inc"
        >(*context);
  });
}

} // namespace onnx_to_hip::hip
