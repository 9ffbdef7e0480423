#ifndef ONNX_TO_HIP_DIALECT_HIP_HIPOPS_H
#define ONNX_TO_HIP_DIALECT_HIP_HIPOPS_H

#include "onnx-to-hip/Dialect/QuantizedMatrix.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

#include "onnx-to-hip/Dialect/Hip/HipEnums.h.inc"

namespace onnx_to_hip::hip {

/// On an attention: each past is an input and each present an output, and nothing else uses them or
/// their sizes, but for attentions that borrow them. They are then listed in `rt_program.caches`.
/// On a convolution or a recurrence: its past is an input and its present an output, for `states`.
constexpr llvm::StringLiteral kKeepsCacheAttr = "keeps_cache";

/// On a decoder's step function: the most positions that the model's tables have.
constexpr llvm::StringLiteral kStepAttr = "hip.step";
/// On each input of that function: a StepRole's name, and for pages and their table a window.
constexpr llvm::StringLiteral kRoleAttr = "hip.role", kWindowAttr = "hip.window";

/// Each past and present of a call that has that attribute.
llvm::SmallVector<std::pair<mlir::Value, mlir::Value>> carriedTensors(mlir::Operation *op);

/// An operand that is null is the result of the step before.
struct MapStep {
  MapFunction function;
  mlir::Type inputType, outputType;
  llvm::SmallVector<mlir::Value, 3> operands;
};

/// An operator reads its inputs and writes its outputs. On tensors it has no effect.
void addEffectsOnMemRefs(mlir::Operation *op,
                         llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance> &effects);

/// The part of an op that becomes one rt_fc. An absent tensor is null.
struct Fc {
  QuantizedMatrix matrix;
  int64_t zpElemSize;
  mlir::Value weights, scales, zeroPoints, bias, globalScales, blockIndex;
};

/// Lets one-shot bufferization handle this dialect, and the upstream ops that surround it.
void registerBufferization(mlir::DialectRegistry &registry);

} // namespace onnx_to_hip::hip

#include "onnx-to-hip/Dialect/Hip/HipDialect.h.inc"
#define GET_OP_CLASSES
#include "onnx-to-hip/Dialect/Hip/HipOps.h.inc"

#endif
