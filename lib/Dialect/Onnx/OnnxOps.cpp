#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"

#include "Dialect/Checker.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

LogicalResult checkOperator(Operator op, Sizes &sizes) {
  Checker check(op);
  // An attribute that we do not know could change the result.
  for (NamedAttribute attribute : op->getDiscardableAttrs())
    return check.refuse("attribute '" + attribute.getName().strref() + "' is unknown",
                        "only the attributes of the operator's schema");

  FailureOr<SmallVector<Type>> types = sizes.infer(op);
  if (failed(types)) return failure();
  for (auto [result, inferred] : llvm::zip_equal(op->getResults(), *types)) {
    if (result.getType() != inferred && !(isa<NoneType>(result.getType()) && result.use_empty()))
      return check.refuse("the result is " + typeName(result.getType()), typeName(inferred));
    if (isa<NoneType>(inferred) && !result.use_empty()) return refuseUncomputed(result);
  }
  return success();
}

/// A block's last operator verifies them all, so that they share what is inferred. Each on its own
/// would follow its shape arithmetic back to the start, in quadratic time.
LogicalResult verifyOperator(Operator op) {
  Sizes sizes;
  if (!op->getBlock()) return checkOperator(op, sizes);
  for (Operation *next = op->getNextNode(); next; next = next->getNextNode())
    if (isa<Operator>(next)) return success();
  for (Operator each : op->getBlock()->getOps<Operator>())
    if (failed(checkOperator(each, sizes))) return failure();
  return success();
}

} // namespace

LogicalResult refuseUncomputed(OpResult output) {
  auto op = cast<Operator>(output.getOwner());
  return Checker(op).refuse("the output " + op.getSchema().outputs[output.getResultNumber()] +
                                " is used",
                            "no use, as it is not supported");
}

LogicalResult ConstantOp::verify() {
  if (isNibble(getType().getElementType()) &&
      !llvm::all_of((*this)->getUsers(), llvm::IsaPred<GatherBlockQuantizedOp, DequantizeLinearOp>))
    return Checker(*this).refuse(
        "the elements have 4 bits",
        "whole bytes, or no user but GatherBlockQuantized and DequantizeLinear");
  return verifyConstant(*this, getValueAttr(), getFileAttr(), getOffset());
}

void OnnxDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.cpp.inc"
      >();
}

} // namespace onnx_to_hip::onnx

#include "onnx-to-hip/Dialect/Onnx/OnnxDialect.cpp.inc"
#include "onnx-to-hip/Dialect/Onnx/OnnxInterfaces.cpp.inc"
#define GET_OP_CLASSES
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.cpp.inc"
