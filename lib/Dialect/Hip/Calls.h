// The rows of calls.def, by which their ops are verified and lowered.
#ifndef ONNX_TO_HIP_LIB_DIALECT_HIP_CALLS_H
#define ONNX_TO_HIP_LIB_DIALECT_HIP_CALLS_H

#include "onnx-to-hip/Dialect/Hip/HipOps.h"
#include "tables/calls.h"

namespace onnx_to_hip::hip {

struct CallField {
  enum Kind : uint8_t {
    Input,
    Output,
    Int32s,
    Type,
    Size,
    Sizes,
    Count,
    Int64,
    Int32,
    Flag,
    Enum,
    Float,
    NonzeroFloat,
    Name,
    Reserved,
    OptionalInput = Input,
    OptionalOutput = Output,
    OptionalInt32s = Int32s,
    OptionalSize = Size
  };

  Kind kind;
  llvm::StringRef name, argument;
  size_t offset, bytes;
};

/// One op, by its fields' names.
struct Call {
  llvm::StringRef symbol;
  size_t bytes;
  llvm::SmallVector<CallField> fields;
  llvm::StringMap<mlir::ValueRange> operands = {};

  /// Null if it is absent.
  mlir::Value operand(llvm::StringRef name) const {
    mlir::ValueRange values = operands.lookup(name);
    return values.empty() ? nullptr : values.front();
  }

  template <typename Op>
  Call &&with(Op op) && {
    for (auto [index, name] : llvm::enumerate(Op::kOperandNames))
      operands[name] = op.getODSOperands(index);
    return std::move(*this);
  }
};

#define F(kind, name, ...)                                                                         \
  {CallField::kind, #name, #__VA_ARGS__, offsetof(Args, name), sizeof(Args::name)},
#define CALL(name, Stem, label, bytes, traffic, fields)                                            \
  inline Call callOf(Stem##Op op) {                                                                \
    using Args = rt_##name##_args;                                                                 \
    return Call{"rt_op_" #name, sizeof(Args), {fields}}.with(op);                                  \
  }
#include "tables/calls.def"

} // namespace onnx_to_hip::hip

#endif
