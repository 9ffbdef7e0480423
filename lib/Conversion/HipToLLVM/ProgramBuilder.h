// Builds the C data and calls of the compiled-model format in the LLVM dialect.
#ifndef ONNX_TO_HIP_LIB_CONVERSION_HIPTOLLVM_PROGRAMBUILDER_H
#define ONNX_TO_HIP_LIB_CONVERSION_HIPTOLLVM_PROGRAMBUILDER_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

#include <cstddef>

namespace onnx_to_hip {

/// Our own symbols have a dot in their names, so that they cannot clash with --symbol.
constexpr llvm::StringLiteral kRunFunction = "program.run", kStepFunction = "step.run";

struct Field {
  size_t offset, size;

  Field within(Field outer) const { return {outer.offset + offset, size}; }
  Field element(size_t index, size_t bytes) const { return {offset + index * bytes, bytes}; }
};

/// Where a member lies in one of libruntime's structs. Models are compiled for the host, so this
/// compiler's layout is theirs too.
#define RT_FIELD(type, member) (Field{offsetof(type, member), sizeof(decltype(type::member))})

/// What all ops of one module share.
struct ProgramState {
  explicit ProgramState(mlir::ModuleOp module) : module(module) {}

  mlir::ModuleOp module;
  llvm::StringMap<mlir::FlatSymbolRefAttr> strings, runtimeFunctions;
  /// Each hip.constant's index in rt_program.constants.
  llvm::DenseMap<mlir::Operation *, int64_t> constantIndices;
};

class ProgramBuilder {
public:
  ProgramBuilder(mlir::OpBuilder &builder, mlir::Location loc, ProgramState &state)
      : builder(builder), loc(loc), state(state) {}

  mlir::Type pointerType();
  mlir::Value integer(int64_t value, size_t bytes);
  mlir::Value real(const llvm::APFloat &value);
  mlir::Value null();
  mlir::Value addressOf(llvm::StringRef symbol);
  mlir::Value string(llvm::StringRef text);
  mlir::Value array(mlir::Type element, llvm::ArrayRef<mlir::Value> elements);
  /// A null element is zero.
  mlir::Value aggregate(mlir::Type type, llvm::ArrayRef<mlir::Value> elements);

  /// Defines a global that holds `bytes`.
  void defineBytes(llvm::StringRef symbol, mlir::ElementsAttr bytes);
  /// Defines a global that holds the value which `initialize` builds.
  void defineGlobal(llvm::StringRef symbol, llvm::function_ref<mlir::Value()> initialize);

  // The rest is for code inside the run function.
  mlir::Value frame();
  mlir::Value load(mlir::Type type, mlir::Value base, size_t offset);
  mlir::Value stackSlot(mlir::Type type);
  mlir::Value onStack(mlir::Value value);
  /// Calls a function of libruntime. Its status is checked later, by returnOnFailure.
  void call(llvm::StringRef function, mlir::ValueRange arguments);

private:
  mlir::OpBuilder &builder;
  mlir::Location loc;
  ProgramState &state;
};

/// One value of a C struct. What is not set is zero.
class CStruct {
public:
  CStruct(ProgramBuilder &builder, size_t size) : builder(builder), size(size) {}

  CStruct &set(Field field, mlir::Value value) {
    members.emplace_back(field, value);
    return *this;
  }
  CStruct &set(Field field, int64_t value) {
    return set(field, builder.integer(value, field.size));
  }
  mlir::Value build();

private:
  ProgramBuilder &builder;
  size_t size;
  llvm::SmallVector<std::pair<Field, mlir::Value>> members;
};

} // namespace onnx_to_hip

#endif
