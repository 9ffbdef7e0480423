#include "ProgramBuilder.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace onnx_to_hip {
namespace {

// Packed structs have no alignment of their own, but C reads them as structs of 64-bit members.
constexpr unsigned kAlignment = 8;

LLVM::GlobalOp createGlobal(OpBuilder &builder, ModuleOp module, Location loc, StringRef symbol,
                            Type type, Attribute value, unsigned alignment) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(module.getBody());
  return LLVM::GlobalOp::create(builder, loc, type, /*isConstant=*/true, LLVM::Linkage::Internal,
                                symbol, value, alignment);
}

} // namespace

Type ProgramBuilder::pointerType() { return builder.getType<LLVM::LLVMPointerType>(); }

Value ProgramBuilder::integer(int64_t value, size_t bytes) {
  return LLVM::ConstantOp::create(builder, loc, builder.getIntegerType(bytes * 8), value);
}

Value ProgramBuilder::real(const APFloat &value) {
  return LLVM::ConstantOp::create(builder, loc, builder.getF32Type(), value);
}

Value ProgramBuilder::null() { return LLVM::ZeroOp::create(builder, loc, pointerType()); }

Value ProgramBuilder::addressOf(StringRef symbol) {
  return LLVM::AddressOfOp::create(builder, loc, pointerType(), symbol);
}

Value ProgramBuilder::string(StringRef text) {
  FlatSymbolRefAttr &symbol = state.strings[text];
  if (!symbol) {
    std::string name = "string." + std::to_string(state.strings.size() - 1);
    Type type = LLVM::LLVMArrayType::get(builder.getI8Type(), text.size() + 1);
    Attribute terminated = builder.getStringAttr(text.str() + '\0');
    symbol =
        SymbolRefAttr::get(createGlobal(builder, state.module, loc, name, type, terminated, 1));
  }
  return addressOf(symbol.getValue());
}

Value ProgramBuilder::aggregate(Type type, ArrayRef<Value> elements) {
  Value result = LLVM::ZeroOp::create(builder, loc, type);
  // Constants go in first, so that the export folds them into one.
  for (bool constants : {true, false})
    for (auto [index, element] : llvm::enumerate(elements))
      if (element && element.getDefiningOp()->hasTrait<OpTrait::ConstantLike>() == constants)
        result = LLVM::InsertValueOp::create(builder, loc, result, element,
                                             ArrayRef<int64_t>(static_cast<int64_t>(index)));
  return result;
}

Value ProgramBuilder::array(Type element, ArrayRef<Value> elements) {
  return aggregate(LLVM::LLVMArrayType::get(element, elements.size()), elements);
}

void ProgramBuilder::defineBytes(StringRef symbol, ElementsAttr bytes) {
  Type type = LLVM::LLVMArrayType::get(builder.getI8Type(), bytes.getNumElements());
  createGlobal(builder, state.module, loc, symbol, type, bytes, kAlignment);
}

void ProgramBuilder::defineGlobal(StringRef symbol, function_ref<Value()> initialize) {
  // The type is known only once the value is built.
  LLVM::GlobalOp global =
      createGlobal(builder, state.module, loc, symbol, builder.getI8Type(), {}, kAlignment);
  OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(&global.getInitializerRegion());
  Value value = initialize();
  LLVM::ReturnOp::create(builder, loc, value);
  global.setGlobalType(value.getType());
}

Value ProgramBuilder::frame() { return builder.getBlock()->getParent()->getArgument(0); }

Value ProgramBuilder::load(Type type, Value base, size_t offset) {
  Value address = LLVM::GEPOp::create(builder, loc, pointerType(), builder.getI8Type(), base,
                                      ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(offset)});
  return LLVM::LoadOp::create(builder, loc, type, address);
}

Value ProgramBuilder::stackSlot(Type type) {
  return LLVM::AllocaOp::create(builder, loc, pointerType(), type, integer(1, sizeof(int32_t)),
                                kAlignment);
}

Value ProgramBuilder::onStack(Value value) {
  Value slot = stackSlot(value.getType());
  LLVM::StoreOp::create(builder, loc, value, slot, kAlignment);
  return slot;
}

void ProgramBuilder::call(StringRef function, ValueRange arguments) {
  auto type =
      LLVM::LLVMFunctionType::get(builder.getI32Type(), llvm::to_vector(arguments.getTypes()));
  FlatSymbolRefAttr &callee = state.runtimeFunctions[function];
  if (!callee) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToEnd(state.module.getBody());
    callee = SymbolRefAttr::get(LLVM::LLVMFuncOp::create(builder, loc, function, type));
  }
  LLVM::CallOp::create(builder, loc, type, callee, arguments);
}

Value CStruct::build() {
  llvm::sort(members, [](const auto &a, const auto &b) { return a.first.offset < b.first.offset; });
  SmallVector<Type> types;
  SmallVector<Value> elements;
  Type byte = IntegerType::get(builder.pointerType().getContext(), 8);
  size_t end = 0;
  auto padTo = [&](size_t offset) {
    if (offset == end) return;
    types.push_back(LLVM::LLVMArrayType::get(byte, offset - end));
    elements.emplace_back();
  };
  for (auto [field, value] : members) {
    padTo(field.offset);
    types.push_back(value.getType());
    elements.push_back(value);
    end = field.offset + field.size;
  }
  padTo(size);
  return builder.aggregate(
      LLVM::LLVMStructType::getLiteral(byte.getContext(), types, /*isPacked=*/true), elements);
}

} // namespace onnx_to_hip
