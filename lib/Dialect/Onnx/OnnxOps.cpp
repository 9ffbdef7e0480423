#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"

#include "../Checker.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace onnx_to_hip::onnx {
namespace {

LogicalResult verifyOperator(Operator op) {
  Checker check(op);
  // An attribute that we do not know could change the result.
  for (NamedAttribute attribute : op->getDiscardableAttrs())
    return check.refuse("attribute '" + attribute.getName().strref() + "' is unknown",
                        "only the attributes of the operator's schema");

  FailureOr<SmallVector<Type>> types = op.inferResultTypes();
  if (failed(types)) return failure();
  for (auto [declared, inferred] : llvm::zip_equal(op->getResultTypes(), *types))
    if (declared != inferred)
      return check.refuse("the result is " + typeName(declared), typeName(inferred));
  return success();
}

} // namespace

LogicalResult ConstantOp::verify() {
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
