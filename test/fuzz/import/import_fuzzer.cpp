// Takes the bytes of an ONNX file down to the LLVM dialect. Every failure must come with a message,
// and what the import accepts must verify.
#include "onnx-to-hip/Conversion/Passes.h"
#include "onnx-to-hip/Import/Import.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace onnx_to_hip;

namespace {

struct Compiler {
  Compiler() {
    DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.printOpOnDiagnostic(false);
    context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) {
      if (diagnostic.getSeverity() == DiagnosticSeverity::Error) error = diagnostic.str();
    });
  }

  LogicalResult compile(StringRef bytes) {
    OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
    std::set<std::filesystem::path> dataFiles;
    if (failed(importOnnx(bytes, "model.onnx", {}, *module, dataFiles)) || failed(verify(*module)))
      return failure();
    PassManager passes(&context);
    passes.addPass(createConvertOnnxToHip());
    passes.addPass(createFuse());
    passes.addPass(createConvertHipToLLVM());
    return passes.run(*module);
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  std::string error;
};

/// MLIR's own verifiers and drivers speak of ops. Such a message means that we built bad IR.
bool isInternal(StringRef error) {
  for (StringRef start : {"'hip.", "'arith.", "'tensor.", "'memref.", "'llvm.", "'func."})
    if (error.starts_with(start) && error.contains("' op ")) return true;
  return error.starts_with("failed to legalize") || error.starts_with("operand #");
}

} // namespace

// libMLIR and libprotobuf are not instrumented, and share allocators and containers with our code.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const char *__asan_default_options() {
  return "allow_user_poisoning=0:detect_container_overflow=0";
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  // A context is slow to make, but never frees a type or a constant.
  constexpr int kRunsOfOneContext = 200;
  static std::optional<Compiler> compiler;
  static int runs = 0;
  if (runs++ % kRunsOfOneContext == 0) compiler.emplace();

  compiler->error.clear();
  bool compiled = succeeded(compiler->compile({reinterpret_cast<const char *>(data), size}));
  if (compiled != compiler->error.empty() || isInternal(compiler->error)) {
    llvm::errs() << (compiled ? "compiled" : "failed") << " with '" << compiler->error << "'\n";
    std::abort();
  }
  return 0;
}
