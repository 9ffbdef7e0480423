#include "onnx-to-hip/Driver/Compile.h"

#include "Files.h"
#include "NativeCode.h"
#include "onnx-to-hip/Conversion/Passes.h"
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
namespace fs = std::filesystem;

namespace onnx_to_hip {
namespace {

StringRef severityName(DiagnosticSeverity severity) {
  if (severity == DiagnosticSeverity::Error) return "error";
  return severity == DiagnosticSeverity::Warning ? "warning" : "note";
}

/// "MODEL: NODE: error: ...", or "MODEL:LINE:COLUMN: error: ..." for MLIR without node names.
void print(Diagnostic &diagnostic, const fs::path &model) {
  raw_ostream &out = llvm::errs() << model.string();
  Location loc = diagnostic.getLocation();
  if (auto named = loc->findInstanceOf<NameLoc>())
    out << ": " << named.getName().strref();
  else if (auto place = loc->findInstanceOf<FileLineColLoc>(); place && place.getLine() > 0)
    out << ":" << place.getLine() << ":" << place.getColumn();
  out << ": " << severityName(diagnostic.getSeverity()) << ": " << diagnostic << "\n";
}

void stateWeightsLayout(ModuleOp module, WeightsLayout layout) {
  if (layout == WeightsLayout::Unstated) return;
  module->setAttr(
      onnx::kWeightsLayoutAttr,
      StringAttr::get(module.getContext(), layout == WeightsLayout::Raw ? "raw" : "cuda"));
}

/// The module is not verified yet. Null after an error.
OwningOpRef<ModuleOp> load(MLIRContext &context, const CompileOptions &options,
                           std::set<fs::path> &dataFiles) {
  Location loc = UnknownLoc::get(&context);
  auto file = llvm::MemoryBuffer::getFile(options.model.string());
  if (!file) {
    emitError(loc, "cannot read the file: " + file.getError().message());
    return nullptr;
  }
  StringRef bytes = (*file)->getBuffer();
  bool isMlir = options.model.extension() == ".mlir";
  if (isMlir) bytes.consume_front("\xEF\xBB\xBF"); // A byte-order mark.

  if (!isMlir || isOnnxMlir(bytes)) {
    OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
    stateWeightsLayout(*module, options.weightsLayout);
    if (failed(isMlir ? importOnnxMlir(bytes, options.model, options.cut, *module)
                      : importOnnx(bytes, options.model, options.cut, *module, dataFiles)))
      return nullptr;
    return module;
  }

  if (!options.cut.inputs.empty() || !options.cut.outputs.empty()) {
    emitError(loc, "--input and --output apply only to ONNX files and to onnx-mlir's MLIR");
    return nullptr;
  }
  // The verifier needs the weights layout first.
  ParserConfig config(&context, /*verifyAfterParse=*/false);
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(bytes, config, options.model.string());
  if (module) stateWeightsLayout(*module, options.weightsLayout);
  return module;
}

LogicalResult lower(ModuleOp module, const CompileOptions &options) {
  PassManager passes(module.getContext());
  if (options.emit >= Stage::Hip) passes.addPass(createConvertOnnxToHip());
  if (options.emit >= Stage::LLVM) {
    makeDataFilesRelative(module, options.output);
    passes.addPass(createConvertHipToLLVM({options.symbol}));
  }
  return passes.run(module);
}

} // namespace

LogicalResult compile(const CompileOptions &options) {
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    print(diagnostic, options.model);
    return success();
  });
  Location loc = UnknownLoc::get(&context);

  std::set<fs::path> sources{options.model};
  OwningOpRef<ModuleOp> module = load(context, options, sources);
  if (!module || failed(verify(*module)) ||
      failed(checkDataFiles(*module, options.model, sources)) ||
      failed(checkOutput(options.output, sources, loc)) || failed(lower(*module, options)))
    return failure();

  if (options.emit < Stage::LLVM) {
    // Locations hold the nodes' names.
    auto print = [&](raw_ostream &out) { module->print(out, OpPrintingFlags().enableDebugInfo()); };
    return writeOutput(options.output, print, loc);
  }
  std::unique_ptr<llvm::MemoryBuffer> code = emitNativeCode(*module, options);
  if (!code) return failure();
  return writeOutput(options.output, [&](raw_ostream &out) { out << code->getBuffer(); }, loc);
}

} // namespace onnx_to_hip
