#include "onnx-to-hip/Driver/Inspect.h"

#include "Diagnostics.h"
#include "LayerText.h"
#include "ModelFile.h"
#include "Summary.h"
#include "onnx-to-hip/Conversion/Passes.h"
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"
#include "onnx-to-hip/Dialect/Tensors.h"
#include "onnx-to-hip/Driver/DataFiles.h"
#include "onnx-to-hip/Driver/Output.h"
#include "types.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace onnx_to_hip {
namespace {

LogicalResult runPass(ModuleOp module, std::unique_ptr<Pass> pass) {
  PassManager passes(module.getContext());
  passes.addPass(std::move(pass));
  return passes.run(module);
}

/// The compiled model's view of a port, with the symbols that the model gives its dynamic sizes.
Port inferredPort(std::string name, Type type, const Port *declared) {
  Port port{std::move(name)};
  if (declared) port.type = declared->type;
  auto tensor = dyn_cast<ShapedType>(type);
  if (!tensor || !tensor.hasRank()) return port;
  if (rt_type element = runtimeType(tensor.getElementType())) port.type = rt_type_name(element);
  std::vector<std::string> dimensions(tensor.getRank(), "?");
  if (declared && declared->dimensions && declared->dimensions->size() == dimensions.size())
    dimensions = *declared->dimensions;
  for (auto [text, size] : llvm::zip(dimensions, tensor.getShape()))
    if (ShapedType::isStatic(size))
      text = std::to_string(size);
    else if (llvm::all_of(text, llvm::isDigit))
      text = "?";
  port.dimensions = std::move(dimensions);
  return port;
}

std::vector<Port> inferredPorts(TypeRange types, ArrayAttr attributes, StringRef kind,
                                ArrayRef<Port> declared) {
  std::vector<Port> ports;
  for (auto [index, type] : llvm::enumerate(types)) {
    Attribute name =
        attributes ? cast<DictionaryAttr>(attributes[index]).get(kTensorNameAttr) : nullptr;
    ports.push_back(inferredPort(portName(name, kind, index), type,
                                 index < declared.size() ? &declared[index] : nullptr));
  }
  return ports;
}

/// Goes through a compile up to the LLVM dialect, and notes what it finds on the way.
class Attempt {
public:
  Attempt(const CompileOptions &options, bool guessesOrder) : guessesOrder(guessesOrder) {
    DialectRegistry registry;
    registerDialects(registry);
    MLIRContext context(registry, MLIRContext::Threading::DISABLED);
    llvm::raw_string_ostream stream(diagnostics);
    printDiagnostics(context, options.model, stream);
    compiles = succeeded(compile(context, options));
  }

  Summary summary;
  std::string diagnostics;
  bool compiles = false;
  int understoodQMoEs = 0;

private:
  LogicalResult compile(MLIRContext &context, CompileOptions options) {
    if (guessesOrder) options.weightsLayout = WeightsLayout::Raw;
    Outline outline;
    std::set<std::filesystem::path> files;
    OwningOpRef<ModuleOp> module = loadModel(context, options, files, &outline);
    summary.inputs = outline.inputs;
    summary.outputs = outline.outputs;
    for (LoneQMoE &layer : outline.layers) noteLoneLayer(context, layer);
    if (!module || failed(verify(*module))) return failure();

    // A model whose data files are still to be fetched can be described in full.
    bool hasData = succeeded(checkDataFiles(*module, options.model, files));
    if (failed(lowerToHip(*module))) return failure();
    noteWholeModel(*module);
    return hasData ? runPass(*module, createConvertHipToLLVM({options.symbol})) : failure();
  }

  LogicalResult lowerToHip(ModuleOp module) {
    module.walk([&](onnx::QMoEOp op) {
      if (guessesOrder && op.getWeightsPrepacked() == -1) guessedNodes.insert(op.getLoc());
    });
    return runPass(module, createConvertOnnxToHip());
  }

  void noteQMoEs(ModuleOp module, bool assumesType) {
    module.walk([&](hip::QMoEOp op) {
      Doubts doubts{assumesType, guessedNodes.contains(op.getLoc())};
      summary.qmoes.push_back({nodeName(op).str(), describeLayer(op, doubts)});
      ++understoodQMoEs;
    });
  }

  void noteLoneLayer(MLIRContext &context, LoneQMoE &layer) {
    ScopedDiagnosticHandler keepError(&context, [&](Diagnostic &diagnostic) {
      if (diagnostic.getSeverity() == DiagnosticSeverity::Error) layer.error = diagnostic.str();
    });
    if (layer.module && succeeded(verify(*layer.module)) && succeeded(lowerToHip(*layer.module)))
      noteQMoEs(*layer.module, layer.assumesType);
    else
      summary.qmoes.push_back({layer.name, {"error: " + layer.error}});
  }

  void noteWholeModel(ModuleOp module) {
    for (auto function : module.getOps<func::FuncOp>()) {
      summary.inputs = inferredPorts(function.getArgumentTypes(), function.getArgAttrsAttr(),
                                     "input", summary.inputs);
      summary.outputs = inferredPorts(function.getResultTypes(), function.getResAttrsAttr(),
                                      "output", summary.outputs);
    }
    noteQMoEs(module, /*assumesType=*/false);
    module.walk([&](hip::MatMulNBitsOp op) {
      summary.matmuls.push_back({nodeName(op).str(), describeLayer(op)});
    });
    uint64_t bytes = 0;
    module.walk([&](hip::ConstantOp op) {
      bytes = llvm::SaturatingAdd<uint64_t>(bytes, staticBytes(op.getType()).value_or(0));
    });
    summary.weightBytes = bytes;
  }

  bool guessesOrder;
  /// Those that do not state their order themselves.
  DenseSet<Location> guessedNodes;
};

} // namespace

LogicalResult inspect(const CompileOptions &options) {
  Attempt attempt(options, /*guessesOrder=*/false);
  if (!attempt.summary.weightBytes && options.weightsLayout == WeightsLayout::Unstated) {
    // The order of the codes has no bearing on the rest of a layer's description.
    Attempt guess(options, /*guessesOrder=*/true);
    if (guess.understoodQMoEs > attempt.understoodQMoEs) attempt.summary = std::move(guess.summary);
  }
  llvm::Error error = writeOutput("-", [&](raw_ostream &out) {
    printSummary(out, attempt.summary);
    out << (attempt.compiles ? "The model compiles.\n" : "The model does not compile.\n");
  });
  llvm::errs() << attempt.diagnostics;
  if (!error) return success(attempt.compiles);
  llvm::errs() << "onnx-to-hip: error: " << toString(std::move(error)) << "\n";
  return failure();
}

} // namespace onnx_to_hip
