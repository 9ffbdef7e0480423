#include "ModelFile.h"

#include "Diagnostics.h"
#include "onnx-to-hip/Dialect/Limits.h"
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"
#include "onnx-to-hip/Driver/MlirText.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
namespace fs = std::filesystem;

namespace onnx_to_hip {
namespace {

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

} // namespace

OwningOpRef<ModuleOp> loadModel(MLIRContext &context, const CompileOptions &options,
                                std::set<fs::path> &dataFiles, Outline *outline) {
  Location loc = UnknownLoc::get(&context);
  bool isMlir = StringRef(options.model.native()).ends_with_insensitive(".mlir");
  std::unique_ptr<llvm::MemoryBuffer> file = readFile(options.model, isMlir, loc);
  if (!file) return nullptr;
  StringRef bytes = file->getBuffer();
  if (isMlir && failed(report(mlirText(bytes).moveInto(bytes), loc))) return nullptr;
  if (isMlir && bytes.trim().empty()) {
    emitError(loc, "the file is empty; expected one func.func");
    return nullptr;
  }

  if (!isMlir || isOnnxMlir(bytes)) {
    OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
    stateWeightsLayout(*module, options.weightsLayout);
    if (failed(isMlir ? importOnnxMlir(bytes, options.model, options.cut, *module, outline)
                      : importOnnx(bytes, options.model, options.cut, *module, dataFiles, outline)))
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
  if (!module || failed(checkNesting(*module, bytes.size()))) return nullptr;
  stateWeightsLayout(*module, options.weightsLayout);
  return module;
}

} // namespace onnx_to_hip
