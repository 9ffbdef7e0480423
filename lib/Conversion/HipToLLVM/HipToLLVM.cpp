#include "Lowering.h"

#include "onnx-to-hip/Conversion/Passes.h"
#include "onnx-to-hip/Dialect/Hip/HipOps.h"
#include "onnx-to-hip/Dialect/Limits.h"
#include "onnx-to-hip/runtime.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotModuleBufferize.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/DialectConversion.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace onnx_to_hip {

#define GEN_PASS_DEF_CONVERTHIPTOLLVM
#include "onnx-to-hip/Passes.h.inc"

namespace {

/// Both passes leave alone a function that has been through them.
OpPassManager memoryPipeline() {
  bufferization::OneShotBufferizePassOptions options;
  options.bufferizeFunctionBoundaries = true;
  options.functionBoundaryTypeConversion = bufferization::LayoutMapOption::IdentityLayoutMap;
  OpPassManager pipeline(ModuleOp::getOperationName());
  pipeline.addPass(bufferization::createOneShotBufferizePass(options));
  pipeline.addNestedPass<func::FuncOp>(createPlanMemory());
  return pipeline;
}

/// CSE merges empty tensors, whose writers would then share one buffer.
void separateEmptyTensors(func::FuncOp function) {
  function.walk([](DestinationStyleOpInterface writer) {
    for (OpOperand &output : writer.getDpsInitsMutable())
      if (auto empty = output.get().getDefiningOp<tensor::EmptyOp>()) {
        output.set(OpBuilder(writer).clone(*empty)->getResult(0));
        if (empty->use_empty()) empty.erase();
      }
  });
}

/// Whether each op writes only into empty tensors of its own, as in all that we lower ourselves.
bool writesOnlyFreshTensors(func::FuncOp function) {
  auto isFresh = [](Value tensor) {
    return tensor.getDefiningOp<tensor::EmptyOp>() && tensor.hasOneUse();
  };
  return function.getBody().hasOneBlock() && llvm::all_of(function.front(), [&](Operation &op) {
           auto writer = dyn_cast<DestinationStyleOpInterface>(op);
           return op.getNumRegions() == 0 &&
                  (!writer || llvm::all_of(writer.getDpsInits(), isFresh));
         });
}

/// The search for conflicts takes time with the square of a tensor's uses, and such IR has none.
LogicalResult bufferizeIfFreeOfConflicts(ModuleOp module) {
  if (!llvm::all_of(module.getOps<func::FuncOp>(), writesOnlyFreshTensors)) return success();
  bufferization::OneShotBufferizationOptions options;
  options.bufferizeFunctionBoundaries = true;
  options.setFunctionBoundaryTypeConversion(bufferization::LayoutMapOption::IdentityLayoutMap);
  bufferization::BufferizationState state;
  return bufferization::bufferizeModuleOp(module, options, state);
}

bool isUsableSymbol(StringRef symbol) {
  auto isWordCharacter = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  bool isRuntimes =
      symbol.starts_with("rt_") || symbol.starts_with("wrap_") || symbol == "hip_matmul_nbits";
  return !symbol.empty() && !llvm::isDigit(symbol.front()) &&
         llvm::all_of(symbol, isWordCharacter) && !isRuntimes;
}

/// A stack slot serves one call, and is read at once if that call fills it. So calls can share
/// them, and the stack does not grow with the model.
void shareStackSlots(Block &entry) {
  DenseMap<std::pair<Type, int>, Value> shared;
  DenseMap<Type, int> takenByThisCall;
  for (Operation &op : llvm::make_early_inc_range(entry)) {
    if (isa<LLVM::CallOp>(op)) takenByThisCall.clear();
    auto slot = dyn_cast<LLVM::AllocaOp>(op);
    if (!slot) continue;
    Type type = slot.getElemType();
    auto [known, isNew] = shared.try_emplace({type, takenByThisCall[type]++}, slot);
    if (isNew) continue;
    slot.replaceAllUsesWith(known->second);
    slot.erase();
  }
}

/// Makes the first call that fails end the run. Splitting the one block from its end, and outside
/// the conversion, moves each op only once.
void returnOnFailure(LLVM::LLVMFuncOp run) {
  Block &entry = run.front();
  auto calls = llvm::to_vector(entry.getOps<LLVM::CallOp>());
  // Outside the entry block they would grow the stack at run time.
  for (auto slot : llvm::to_vector(entry.getOps<LLVM::AllocaOp>())) {
    slot->moveBefore(&entry.front());
    slot.getArraySize().getDefiningOp()->moveBefore(slot);
  }

  auto builder = OpBuilder::atBlockBegin(&entry);
  Type status = builder.getI32Type();
  Value ok = LLVM::ConstantOp::create(builder, run.getLoc(), status, RT_OK);
  Block *exit = builder.createBlock(&run.getBody(), run.getBody().end(), status, run.getLoc());
  LLVM::ReturnOp::create(builder, run.getLoc(), exit->getArgument(0));

  for (LLVM::CallOp call : llvm::reverse(calls)) {
    Block *rest = entry.splitBlock(call->getNextNode());
    builder.setInsertionPointToEnd(&entry);
    Value isOk =
        LLVM::ICmpOp::create(builder, call.getLoc(), LLVM::ICmpPredicate::eq, call.getResult(), ok);
    LLVM::CondBrOp::create(builder, call.getLoc(), isOk, rest, exit, call.getResult());
  }
}

class ConvertHipToLLVM final : public impl::ConvertHipToLLVMBase<ConvertHipToLLVM> {
public:
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<hip::HipDialect, LLVM::LLVMDialect>();
    memoryPipeline().getDependentDialects(registry);
  }

  void runOnOperation() override {
    if (failed(convert(getOperation()))) signalPassFailure();
  }

private:
  LogicalResult convert(ModuleOp module) {
    if (!isUsableSymbol(symbol))
      return emitError(module.getLoc(), "the symbol is '" + symbol +
                                            "'; expected a C identifier that is not libruntime's");
    Block &body = *module.getBody();
    auto step = !body.empty() && body.back().hasAttrOfType<IntegerAttr>(hip::kStepAttr)
                    ? dyn_cast<func::FuncOp>(body.back())
                    : nullptr;
    auto function =
        llvm::hasNItems(body, step ? 2 : 1) ? dyn_cast<func::FuncOp>(body.front()) : nullptr;
    if (!function || function->hasAttr(hip::kStepAttr))
      return emitError(module.getLoc(),
                       "expected a module of exactly one func.func, and perhaps its step");

    OpPassManager pipeline = memoryPipeline();
    if (failed(checkLimits(module))) return failure();
    llvm::for_each(module.getOps<func::FuncOp>(), separateEmptyTensors);
    if (failed(bufferizeIfFreeOfConflicts(module)) || failed(runPipeline(pipeline, module)))
      return failure();
    ProgramState state(module);
    if (failed(buildProgramTables(function, step, symbol, state))) return failure();

    LLVMTypeConverter converter(&getContext());
    converter.addConversion(
        [](MemRefType type) { return LLVM::LLVMPointerType::get(type.getContext()); });
    RewritePatternSet patterns(&getContext());
    arith::populateArithToLLVMConversionPatterns(converter, patterns);
    populateHipToLLVMPatterns(converter, patterns, state);
    ConversionTarget target(getContext());
    target.addLegalDialect<LLVM::LLVMDialect>();
    target.addLegalOp<ModuleOp>();
    if (failed(applyFullConversion(module, target, std::move(patterns)))) return failure();

    for (StringRef name : {kRunFunction, kStepFunction})
      if (auto run = module.lookupSymbol<LLVM::LLVMFuncOp>(name)) {
        shareStackSlots(run.front());
        returnOnFailure(run);
      }
    return success();
  }
};

} // namespace
} // namespace onnx_to_hip
