#include "onnx-to-hip/Driver/Compile.h"

#include "DataFiles.h"
#include "NativeCode.h"
#include "onnx-to-hip/Conversion/Passes.h"
#include "onnx-to-hip/Dialect/Limits.h"
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"
#include "onnx-to-hip/Driver/MlirText.h"
#include "onnx-to-hip/Driver/Output.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
namespace fs = std::filesystem;

namespace onnx_to_hip {
namespace {

StringRef severityName(DiagnosticSeverity severity) {
  if (severity == DiagnosticSeverity::Error) return "error";
  return severity == DiagnosticSeverity::Warning ? "warning" : "note";
}

/// A name must not start a line of its own, or command the terminal.
std::string withoutControls(StringRef text) {
  std::string shown;
  for (char c : text)
    shown += llvm::isASCII(c) && !llvm::isPrint(c) ? "\\x" + llvm::toHex(StringRef(&c, 1))
                                                   : std::string(1, c);
  return shown;
}

/// "MODEL: NODE: error: ...", or "MODEL:LINE:COLUMN: error: ..." for MLIR without node names.
void print(Diagnostic &diagnostic, const fs::path &model) {
  raw_ostream &out = llvm::errs() << withoutControls(model.string());
  Location loc = diagnostic.getLocation();
  if (auto named = loc->findInstanceOf<NameLoc>())
    out << ": " << withoutControls(named.getName());
  else if (auto place = loc->findInstanceOf<FileLineColLoc>(); place && place.getLine() > 0)
    out << ":" << place.getLine() << ":" << place.getColumn();
  // A remark holds options to paste into a shell, which must stay exact.
  bool isExact = diagnostic.getSeverity() == DiagnosticSeverity::Remark;
  out << ": " << severityName(diagnostic.getSeverity()) << ": "
      << (isExact ? diagnostic.str() : withoutControls(diagnostic.str())) << "\n";
}

LogicalResult report(llvm::Error error, Location loc) {
  return error ? emitError(loc, toString(std::move(error))) : success();
}

/// Null after an error.
std::unique_ptr<llvm::MemoryBuffer> readFile(const fs::path &path, bool isMlir, Location loc) {
  auto refuse = [&](const Twine &reason) {
    emitError(loc, "cannot read the file: " + reason);
    return nullptr;
  };
  llvm::Expected<int64_t> size = regularFileSize(path);
  if (!size) return refuse(toString(size.takeError()));
  if (failed(checkAtMost(loc, "the file's size in bytes", *size,
                         isMlir ? kMaxMlirBytes : kMaxOnnxBytes)))
    return nullptr;
  // Mapping it would turn a file that shrinks meanwhile into SIGBUS.
  auto file = llvm::MemoryBuffer::getFile(path.string(), /*IsText=*/false,
                                          /*RequiresNullTerminator=*/true, /*IsVolatile=*/true);
  return file ? std::move(*file) : refuse(file.getError().message());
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
  bool isMlir = StringRef(options.model.native()).ends_with_insensitive(".mlir");
  std::unique_ptr<llvm::MemoryBuffer> file = readFile(options.model, isMlir, loc);
  if (!file) return nullptr;
  StringRef bytes = file->getBuffer();
  if (isMlir && failed(report(mlirText(bytes).moveInto(bytes), loc))) return nullptr;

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
      failed(report(checkOutput(options.output, sources), loc)) || failed(lower(*module, options)))
    return failure();

  if (options.emit < Stage::LLVM) {
    // Locations hold the nodes' names.
    auto print = [&](raw_ostream &out) { module->print(out, OpPrintingFlags().enableDebugInfo()); };
    return report(writeOutput(options.output, print), loc);
  }
  std::unique_ptr<llvm::MemoryBuffer> code = emitNativeCode(*module, options);
  if (!code) return failure();
  auto copy = [&](raw_ostream &out) { out << code->getBuffer(); };
  return report(writeOutput(options.output, copy), loc);
}

} // namespace onnx_to_hip
